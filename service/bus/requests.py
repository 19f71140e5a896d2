"""What the roles ask of each other on `bus.requests`, and the form of each answer."""

import hashlib
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import TypeAdapter

from oddframe.models.core.types import Polygon
from oddframe.service.bus.base import Request
from oddframe.service.bus.messages import LiveObject, Message

PictureSize = Literal["small", "large"]
VideoSize = tuple[int, int]

# How often the API repeats its video requests, and ingest reads them.
VIDEO_POLL_S = 0.25
NOTHING_SEEN = "the camera sent no video at that time, or the service was restarted"
# A worker that can answer a `SentenceRequest` keeps its backbone's fingerprint posted here.
SENTENCE_BACKBONE = "search:reader"
# The same for things. It is empty while the model is missing.
THING_READER = "search:things"
# The queue of parcels that answer a `LiveRequest`. Video that has paused for longer is not live.
LIVE_PARTS = "live"
LIVE_SILENCE_S = 3.0

_PICTURE_HEADER = TypeAdapter(tuple[float, tuple[LiveObject, ...] | None])


class VideoRequest(Request):
    """The API's request to ingest for video from `start_s` to `end_s`, in Unix time.

    With `last_seen` it is as long as that, but ends with the last frame before `end_s`.
    Both times, and the answer's, ignore any step of the clock since it read `stamp_s`.
    A part that is to be joined to others must have their `size`. `masks` add to ingest's.
    """

    topic = "video"
    # They outlive an API that is restarting, so that ingest holds on to their video.
    lifetime_s = answer_lifetime_s = 300.0

    key: str
    camera: str
    start_s: float
    end_s: float
    stamp_s: float | None = None
    size: VideoSize | None = None
    last_seen: bool = False
    masks: tuple[Polygon, ...] = ()

    def subject(self) -> str:
        return self.key


class VideoAnswer(Message):
    """What a video covers and hides, or else the `failure` that says why there is none.

    `last`: ingest is stopping, and has not seen the end of what was asked for.
    """

    version: Literal[1] = 1
    start_s: float = 0.0
    end_s: float = 0.0
    masks: tuple[Polygon, ...] = ()
    size: VideoSize | None = None
    last: bool = False
    failure: str = ""

    def pack(self, mp4: bytes = b"") -> bytes:
        return self.model_dump_json().encode() + b"\n" + mp4

    @classmethod
    def unpack(cls, data: bytes) -> tuple[Self, bytes]:
        header, _, mp4 = data.partition(b"\n")
        try:
            return cls.model_validate_json(header), mp4
        except ValueError:
            return cls(failure="the service runs in more than one version"), b""


class PictureRequest(Request):
    """The API's request to inference for a camera's live picture, answered anew for each frame.

    Frames from before `void_until_s`, in Unix time, show another source and are to be dropped.
    A request with no `size` asks for only that.
    """

    topic = "picture"
    lifetime_s = 4.0
    answer_lifetime_s = 20.0

    camera: str
    size: PictureSize | None = None
    void_until_s: float = 0.0

    def subject(self) -> str:
        return f"{self.size}:{self.camera}"


@dataclass(frozen=True, slots=True)
class PictureAnswer:
    """A live picture, the Unix time of its frame, and its `objects` unless nobody looked."""

    captured_s: float
    jpeg: bytes
    objects: tuple[LiveObject, ...] | None = None

    def pack(self) -> bytes:
        return _PICTURE_HEADER.dump_json((self.captured_s, self.objects)) + b"\n" + self.jpeg

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        header, _, jpeg = data.partition(b"\n")
        captured_s, objects = _PICTURE_HEADER.validate_json(header)
        return cls(captured_s, jpeg, objects)


class SentenceRequest(Request):
    """The API's request to inference for a sentence's vector, as little-endian float32.

    `backbone` is a fingerprint: only a worker that has it can answer.
    """

    topic = "sentence"
    lifetime_s = 4.0
    answer_lifetime_s = 20.0

    backbone: str
    sentence: str

    def subject(self) -> str:
        return f"{self.backbone}:{hashlib.sha256(self.sentence.encode()).hexdigest()}"


class CheckpointRequest(Request):
    """Inference's request to the API for a deployed checkpoint, as a zipped `CheckpointBundle`."""

    topic = "checkpoint"
    lifetime_s = 10.0
    answer_lifetime_s = 30.0

    digest: str

    def subject(self) -> str:
        return self.digest


class LiveRequest(Request):
    """The API's request to ingest for a camera's live video. `LivePart`s answer it, as parcels.

    Another `stream` starts again from the latest keyframe. `masks` add to ingest's.
    """

    topic = "live"
    lifetime_s = answer_lifetime_s = 3.0

    stream: str
    camera: str
    camera_key: str
    pictures: bool
    masks: tuple[Polygon, ...]

    def subject(self) -> str:
        return self.stream


class LivePart(Message):
    """The header of a stream's part, which `number` counts from 0.

    A `start` opens an MP4 of `codec`, to be shown at `size`. Each `key` or `delta` after it holds
    that MP4's next fragments, and playing can begin at a `key`. A `picture` is a JPEG.
    """

    stream: str
    number: int
    kind: Literal["start", "key", "delta", "picture"]
    codec: str | None = None
    size: VideoSize | None = None

    def pack(self, data: bytes) -> bytes:
        return self.model_dump_json().encode() + b"\n" + data

    @classmethod
    def unpack(cls, parcel: bytes) -> tuple[Self, bytes]:
        header, _, data = parcel.partition(b"\n")
        return cls.model_validate_json(header), data
