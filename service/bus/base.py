"""The one interface between the roles. Every method is safe to call from any thread."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from oddframe.models.settings import Polygon
from oddframe.models.video.clip import Clip
from oddframe.service.bus.tenure import Tenure, Worker
from oddframe.service.config.camera import Camera
from oddframe.service.control import Control
from oddframe.service.messages import AlertEvent, InferenceReport, IngestReport, ScoreItem
from oddframe.service.runtime.loop import OutageError

Controller = Literal["api", "inference"]

CLIPS_PER_CAMERA = 4
CLIP_LIFETIME_S = 10.0
MAX_WAITING_SCORES = 50_000
MAX_WAITING_EVENTS = 1_000
MAX_COMMITTED_KEYS = 10_000
EVENTS_PER_TAKE = 100
MAX_WAITING_PARCELS = 4_096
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
    """`captured_at_s` is the Unix time at which ingest received the clip's last frame.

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


class Bus(Protocol):
    def tenure(self, role: Worker) -> Tenure:
        """From now on, that role's writes count only for the cameras that this tenure holds."""

    def state_exchange(self) -> StateExchange | None:
        """None if there is no other process to exchange with."""

    def put_cameras(self, cameras: Sequence[Camera]) -> None:
        """Replace the API's list. The API repeats this, which restores an emptied Redis."""

    def cameras(self) -> list[Camera] | None:
        """The API's list, or None if there is none: a worker then keeps what it has."""

    def put_ingest_cameras(self, cameras: Sequence[Camera]) -> None:
        """The cameras of ingest's own config. Like a report, this lasts `REPORT_LIFETIME_S`."""

    def ingest_cameras(self) -> list[Camera] | None:
        """Those lists of all replicas as one, or None if there is none just now."""

    def silent_cameras(self) -> set[str]:
        """Those that `ingest_cameras` last left out only because their replica has gone silent."""

    def put_controls(self, role: Controller, controls: Mapping[str, Control]) -> None:
        """Replace what this role lays over the cameras, by id. It repeats this too."""

    def controls(self, role: Controller) -> dict[str, Control] | None:
        """Those, or None if there are none: a worker then keeps what it has."""

    def post(self, key: str, value: bytes, lifetime_s: float) -> None:
        """Leave a value for another role: a request, a picture, a file. It replaces the last."""

    def is_posted(self, key: str) -> bool: ...

    def read(self, keys: Sequence[str]) -> list[bytes | None]:
        """What is posted under each key, whole."""

    def unpost(self, key: str) -> None: ...

    def put_parcels(self, tray: str, parcels: Sequence[bytes]) -> int:
        """Queue small things that may be lost. Returns how many old ones were dropped."""

    def take_parcels(self, tray: str) -> list[bytes]:
        """All that wait, in order. It does not wait for any."""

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

    def put_reports(self, reports: Sequence[IngestReport | InferenceReport]) -> None:
        """Workers report every `REPORT_EVERY_S`; a report lasts `REPORT_LIFETIME_S`."""

    def reports(self) -> list[IngestReport | InferenceReport]: ...

    def close(self) -> None: ...
