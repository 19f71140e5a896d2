"""What travels between the roles. Times are UTC."""

from datetime import datetime
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from oddframe.models.core.alert_kinds import ALERT_KINDS, AlertKind, AlertKindName
from oddframe.models.core.types import Box, ObjectClass
from oddframe.models.perception.similarity import SIGNATURE_VERSION, Descriptor
from oddframe.service.config.camera import Assignment

CameraStatus = Literal["connecting", "online", "degraded", "offline", "recorded"]

SEARCH_CLIPS = "search:clips"
# Things on their way to the model that embeds them, and the name of its space in the index.
SEARCH_VIEWS = "search:views"
THING_SPACE = "siglip2-base-1"
# Posted by an API that keeps nothing, so that no picture is made or sent for it.
UNWANTED = "search:unwanted"

MAX_DIMENSIONS = 4096
PATH_BYTES = 128
MAX_THUMBNAIL_BYTES = 256 << 10
# For each alert: eight things through the longest video, in about 300 kB of the database.
MAX_TRACK_POINTS = 12_000
_LATEST_US = 1 << 56


class Message(BaseModel):
    """The base of all that the bus carries: frozen, with bytes in base64."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class ScoreItem(Message):
    """One detector's score for one span of one camera. One in `shadow` opens no alert.

    `overloaded`: some of the recent clips of its camera were kept from a network.
    """

    camera: str
    detector: str
    start: datetime
    end: datetime
    score: float
    threshold: float
    skipped: bool
    learning: bool = False
    shadow: bool = False
    overloaded: bool = False
    label: str = ""
    reason: str = ""
    boxes: tuple[tuple[float, float, float, float], ...] = ()


class AlertObject(Message):
    """A thing that an alert is about, as it was at the alert's peak."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    kind: ObjectClass = Field(validation_alias="class", serialization_alias="class")
    track: int = Field(description="Its number on this camera. Numbers start again at a restart.")
    box: Box = Field(description="Left, top, right and bottom, as shares of the picture.")
    fixed: bool = Field(
        default=False, description="A rule has not seen it move, so a false alarm silences it."
    )


class LiveObject(Message):
    """A thing that a camera is following."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    kind: ObjectClass = Field(validation_alias="class", serialization_alias="class")
    track: int
    confidence: float
    box: Box = Field(description="Left, top, right and bottom, as shares of the picture.")


class TrackPoint(NamedTuple):
    """Where one of an alert's things was. One with no `kind` has no lasting `track` either."""

    time_ms: int
    track: int
    kind: ObjectClass | None
    box: Box


class Alert(Message):
    """One incident as it stands. `revision` rises by one with each event, from 0."""

    id: str
    camera: str
    kind: AlertKindName
    state: Literal["open", "closed"]
    revision: int
    start: datetime
    end: datetime | None = None
    label: str
    reason: str = ""
    detector: str | None = None
    detectors: tuple[str, ...] = ()
    peak: float | None = None
    threshold: float | None = None
    boxes: tuple[tuple[float, float, float, float], ...] = ()
    subject: str = Field(
        default="", description="Tells apart a camera's alerts of one kind that are open together."
    )
    objects: tuple[AlertObject, ...] = Field(
        default=(), description="What it saw. Empty if the object detector named nothing in it."
    )
    unchecked: bool = Field(
        default=False, description="The object detector was off, missing or shed at its peak."
    )
    entry_until: datetime | None = Field(
        default=None, description="The end of its entry delay. Disarming before then calls it off."
    )

    @property
    def traits(self) -> AlertKind:
        return ALERT_KINDS[self.kind]

    @property
    def incident_key(self) -> tuple[str, str, str]:
        """At most one alert is open for each, except while a camera changes its worker."""
        return self.camera, self.kind, self.subject


class Signature(Message):
    """What an anomaly has looked like so far. Only those of one `version` and `view` compare.

    `whole` is false if there was more to it than the descriptors in `glimpses` show.
    """

    model_config = ConfigDict(ser_json_inf_nan="constants")

    version: int = SIGNATURE_VERSION
    view: str
    glimpses: tuple[Descriptor, ...]
    whole: bool = True


class AlertEvent(Message):
    """News that an alert was opened, updated or closed. Sending it twice does no harm.

    `continues`: the sender had just taken the camera over, so an alert that the last owner left
    open is this same incident. `late`: the sender raised it as the owner, and is that no longer.
    `left_at` is then when it last had news of the alert, if it had to leave that open.
    `camera_key` tells the camera from a later one with the same id.

    `points` are those since the alert's last event. If nothing else is new, they come in a repeat
    of that event, which `repeat` counts from 1, and which no client hears of.
    """

    type: Literal["opened", "updated", "closed"]
    alert: Alert
    snapshot_jpeg: bytes | None = None
    signature: Signature | None = None
    continues: bool = False
    late: bool = False
    left_at: datetime | None = None
    camera_key: str = ""
    points: tuple[TrackPoint, ...] = ()
    repeat: int = 0

    @property
    def key(self) -> str:
        return f"{self.alert.id}:{self.alert.revision}" + (f".{self.repeat}" if self.repeat else "")


class IngestReport(Message):
    """A camera as ingest sees it. `detail` says why it is not online, and holds no password.

    `awaiting_keyframe`: video arrives, but nothing decodes before a keyframe.
    `certificate` is the camera's TLS server, and the fingerprint that it has shown.
    """

    camera: str
    status: CameraStatus
    detail: str = ""
    width: int | None = None
    height: int | None = None
    codec: str | None = None
    awaiting_keyframe: bool = False
    certificate: tuple[str, str] | None = None


class DetectorReport(Message):
    """How one detector stands on one camera.

    `progress` is the share of learning done; `detail` says what is missing, and the remedy.
    """

    name: str
    status: Literal["loading", "learning", "running", "unavailable"]
    progress: float = 1.0
    detail: str = ""
    shadow: bool = False


class InferenceReport(Message):
    """A camera as inference sees it. `open_alerts` also lists those with events undelivered.

    `tamper` is the label of its open tamper alert. `backbone` is the loaded one's fingerprint.
    `deployed` repeats what it has heard.
    `overloaded`: some of its recent clips were kept from a network.
    `unwatched`: overload has stopped the reading of the camera.
    `rules_problem` says why its rules cannot run; `rules_loading`, that they soon should.
    """

    camera: str
    detectors: tuple[DetectorReport, ...]
    open_alerts: tuple[str, ...] = ()
    tamper: str | None = None
    backbone: str | None = None
    deployed: tuple[Assignment, ...] = ()
    overloaded: bool = False
    unwatched: bool = False
    rules_problem: str = ""
    rules_loading: bool = False


Report = IngestReport | InferenceReport


class SearchThing(Message):
    """What search knows of a thing, beyond what it knows of a clip.

    Its thumbnail shows the `window` of the picture at `seen_us`. `path` has a bit for each of
    32 by 32 cells, set where its feet have been. `baseline` is the `AppearanceModel`'s.
    """

    kind: ObjectClass
    seen_us: int = Field(ge=0, lt=_LATEST_US)
    window: Box
    path: bytes = Field(min_length=PATH_BYTES, max_length=PATH_BYTES)
    baseline: float = Field(default=0, ge=-1, le=1)


class SearchView(Message):
    """A clip, or a `thing`'s time in view. `box` is in shares of the whole picture."""

    format: Literal[1] = 1
    camera: str
    camera_key: str = ""
    start_us: int = Field(ge=0, lt=_LATEST_US)
    end_us: int = Field(ge=0, lt=_LATEST_US)
    box: Box
    thumbnail: bytes = Field(max_length=MAX_THUMBNAIL_BYTES)
    thing: SearchThing | None = None


class SearchClip(SearchView):
    """What search keeps of one.

    The embedding is `vector`, as int8, times `scale`. `backbone` is a fingerprint.
    `alarm` is how far the clip's highest score was over its threshold, or under it if negative.
    """

    backbone: str = Field(max_length=64)
    vector: bytes = Field(min_length=1, max_length=MAX_DIMENSIONS)
    scale: float = Field(ge=0, le=1)
    alarm: float = Field(ge=-1, le=1)


def quantised(embedding: NDArray[np.float32]) -> tuple[bytes, float]:
    """A quarter of the size. Each vector has its own scale, so none depends on another."""
    scale = float(np.abs(embedding).max()) / 127
    return np.round(embedding / (scale or 1)).astype(np.int8).tobytes(), scale
