"""The one interface between the roles. Every method is safe to call from any thread."""

import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol, TypeVar

from oddframe.models.core.types import Polygon
from oddframe.models.video.clip import Clip
from oddframe.service.bus.leases import CameraLeases, WorkerRole
from oddframe.service.bus.messages import AlertEvent, Message, Report, ScoreItem
from oddframe.service.config.camera import Camera
from oddframe.service.runtime.loop import OutageError

CLIPS_PER_CAMERA = 4
CLIP_LIFETIME_S = 10.0
MAX_WAITING_SCORES = 50_000
MAX_WAITING_EVENTS = 1_000
MAX_COMMITTED_KEYS = 10_000
EVENTS_PER_TAKE = 100
MAX_WAITING_PARCELS = 4_096
MAX_REQUESTS = 4_096
REPORT_EVERY_S = 1.0
REPORT_LIFETIME_S = 10.0
STATE_LIFETIME_S = 150


class BusError(OutageError):
    """The bus cannot be reached just now. Any method may raise it; try again."""


class NotOwnerError(BusError):
    """The write was refused: this process does not hold the camera's lock just now."""


class StateExchange(Protocol):
    """Files of learned state on their way between disks. A file's age counts its clips."""

    def ages(self) -> dict[str, int]: ...

    def put(self, name: str, age: int, file: bytes, owned_camera: str | None) -> None:
        """It replaces only one of a lower age. An owner's is fenced like its other writes."""

    def get(self, name: str) -> bytes | None:
        """None if it has expired. Its age is then forgotten, so that a holder puts it again."""


@dataclass(frozen=True, slots=True)
class CameraClip:
    """A clip on its way from ingest to inference.

    `captured_at_s` is the Unix time at which ingest received its last frame.
    `masks` are those that ingest has blacked out, so that inference knows to the clip.
    `queued_at` is when it began to wait, by this process's `time.monotonic`. `unread_s` is how
    far its reader was behind the camera. Only the bus of one process carries that.
    """

    camera: str
    clip: Clip
    captured_at_s: float
    masks: tuple[Polygon, ...] = ()
    queued_at: float = field(default_factory=time.monotonic, compare=False)
    unread_s: float = field(default=0.0, compare=False)


class Streams(Protocol):
    """The bounded queues from ingest to inference to the API, and the workers' reports."""

    def put_clip(self, item: CameraClip) -> int:
        """Queue a clip without waiting for a reader. Returns how many old ones were dropped."""

    def take_clips(self, cameras: Collection[str], timeout_s: float) -> list[CameraClip]:
        """The oldest waiting clip of each camera that has one.

        A clip that has waited for over `CLIP_LIFETIME_S` is discarded instead.
        """

    def discarded_clips(self) -> dict[str, int]:
        """How many clips `take_clips` found too old or unreadable since this was last called."""

    def put_scores(self, scores: Sequence[ScoreItem]) -> int:
        """Queue scores for the record, and publish them. Returns how many were dropped."""

    def take_scores(self, timeout_s: float) -> list[ScoreItem]: ...

    def put_event(self, event: AlertEvent) -> None:
        """Offer an event. The sender keeps it, and offers it again, until it is committed.

        Offering one that is still waiting does nothing. A full queue raises `BusError`.
        Unless the event is `late`, a sender that lacks the camera's lock gets `NotOwnerError`.
        """

    def take_events(self, timeout_s: float) -> list[AlertEvent]:
        """Waiting events, in order. They repeat until they are committed."""

    def commit_events(self, events: Sequence[AlertEvent]) -> None:
        """Acknowledge events that are now in the record."""

    def committed(self, keys: Collection[str]) -> set[str]:
        """Which of these event keys the API has committed."""

    def announce(self, event_json: str) -> None:
        """Publish a recorded event on the public channel."""

    def put_reports(self, reports: Sequence[Report]) -> None:
        """Workers report every `REPORT_EVERY_S`; a report lasts `REPORT_LIFETIME_S`."""

    def reports(self) -> list[Report]: ...

    def put_parcels(self, queue: str, parcels: Sequence[bytes]) -> int:
        """Queue small things that may be lost. Returns how many old ones were dropped."""

    def take_parcels(self, queue: str) -> list[bytes]:
        """All that wait, in order. It does not wait for any."""


class Request(Message):
    """Something that one role wants of another. Each subclass is a `topic` of `Requests`."""

    topic: ClassVar[str]
    lifetime_s: ClassVar[float]
    answer_lifetime_s: ClassVar[float]

    @abstractmethod
    def subject(self) -> str:
        """Requests with the same subject share one answer."""


R = TypeVar("R", bound=Request)


class Requests(ABC):
    """The channel on which one role asks another for something.

    An asker keeps repeating the whole list of what it wants, and whoever can answers those that
    have no answer. Lists and answers expire, and neither side relies on what it has sent. So
    either side, or Redis, may forget everything at any time, and only time is lost.

    An answer is a post: a value that stands under a key for a while. A role may also post a
    fact unasked.
    """

    def __init__(self) -> None:
        self._idle: set[tuple[str, str]] = set()

    def ask(self, kind: type[R], requests: Sequence[R], asker: str = "api") -> None:
        """Replace this asker's list. Those beyond `MAX_REQUESTS` wait for a later one."""
        if requests:
            self._idle.discard((kind.topic, asker))
        elif (kind.topic, asker) in self._idle:
            return
        lines = "\n".join(each.model_dump_json() for each in requests[:MAX_REQUESTS])
        self._put_list(kind.topic, asker, lines, kind.lifetime_s)
        if not requests:
            self._idle.add((kind.topic, asker))

    def asked(self, kind: type[R]) -> list[R] | None:
        """All askers' requests, answered or not. None if no list stands, not even an empty one."""
        try:
            lists = self._lists(kind.topic)
            lines = dict.fromkeys(line for each in lists for line in each.splitlines())
            return [kind.model_validate_json(line) for line in lines] if lists else None
        except ValueError:
            raise BusError(
                f"cannot read the {kind.topic} requests; run one version in every role"
            ) from None

    def unanswered(self, kind: type[R]) -> list[R]:
        return [each for each in self.asked(kind) or () if not self.is_answered(each)]

    def answer(self, request: Request, answer: bytes) -> None:
        """It replaces an earlier answer."""
        self.post(_answer_key(request), answer, request.answer_lifetime_s)

    def is_answered(self, request: Request) -> bool:
        return self.is_posted(_answer_key(request))

    def answers(self, requests: Sequence[Request]) -> list[bytes | None]:
        return self.read([_answer_key(each) for each in requests])

    def discard(self, request: Request) -> None:
        """Free its answer before that expires."""
        self.unpost(_answer_key(request))

    @abstractmethod
    def post(self, key: str, value: bytes, lifetime_s: float) -> None: ...

    @abstractmethod
    def is_posted(self, key: str) -> bool: ...

    @abstractmethod
    def read(self, keys: Sequence[str]) -> list[bytes | None]:
        """What is posted under each key, whole."""

    @abstractmethod
    def unpost(self, key: str) -> None: ...

    @abstractmethod
    def _put_list(self, topic: str, asker: str, lines: str, lifetime_s: float) -> None: ...

    @abstractmethod
    def _lists(self, topic: str) -> list[bytes]:
        """Each asker's list, unless it has expired."""


def _answer_key(request: Request) -> str:
    return f"{request.topic}:{request.subject()}"


class Bus(Protocol):
    """Everything that passes between the roles: streams, requests, leases and the camera list."""

    @property
    def streams(self) -> Streams: ...

    @property
    def requests(self) -> Requests: ...

    def leases(self, role: WorkerRole) -> CameraLeases:
        """From now on, that role's writes count only for the cameras that it holds by these."""

    def state_exchange(self) -> StateExchange | None:
        """None if there is no other process to exchange with."""

    def put_cameras(self, cameras: Sequence[Camera]) -> None:
        """Replace the API's list. The API repeats this, which restores an emptied Redis."""

    def cameras(self) -> list[Camera] | None:
        """The API's list, or None if there is none: a worker then keeps what it has."""

    def close(self) -> None: ...
