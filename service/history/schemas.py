"""What the console's camera routes take and give."""

from datetime import datetime

from pydantic import BaseModel, Field

from oddframe.models.core.alert_kinds import AlertKindName
from oddframe.service.bus.messages import CameraStatus


class BriefAlert(BaseModel):
    id: str
    kind: AlertKindName
    label: str
    start: datetime
    end: datetime | None
    peak: float | None
    suppressed: bool = Field(description="An earlier verdict silences it.")
    false_alarm: bool = Field(description="Its own verdict is that it is a false alarm.")


class Tile(BaseModel):
    id: str
    name: str | None
    status: CameraStatus
    detail: str = Field(
        description="Why it is not online, is tampered with or is not fully watched."
    )
    tamper: str | None
    scores_stale: bool = Field(description="No fresh score says how the camera stands now.")
    picture_stale: bool = Field(description="Any picture of it is not live.")
    learning: float | None = Field(description="The share done. Null if no detector is learning.")
    not_running: list[str] = Field(
        description="Detectors that are loading or unavailable, but for those in shadow. "
        "With any, the camera is at best partly watched."
    )
    alert: BriefAlert | None = Field(description="The open one; of several, the most pressing.")
    unusual: float | None = Field(
        description="The latest score over its threshold, of the detector nearest to alerting. "
        "An alert opens at 1. Null while `scores_stale`."
    )
    trace: list[float | None] = Field(
        description="The highest `unusual` of each step, oldest first. Null where none was scored."
    )


class WallView(BaseModel):
    now: datetime = Field(description="The server's time.")
    trace_step_s: float
    items: list[Tile] = Field(description="Every camera: open anomalies, faults, then `unusual`.")
    removed: dict[str, str] = Field(description="By id, the name of each removed camera.")


class Series(BaseModel):
    """One detector's scores: in each bucket the one nearest to alerting, or null if none was."""

    detector: str
    peak: list[float | None]
    threshold: list[float | None]
    muted: list[bool | None] = Field(description="It could not alert: learning, or in shadow.")
    coverage: list[float] = Field(description="The share of the bucket that was scored.")


class TimelineView(BaseModel):
    since: datetime
    until: datetime
    bucket_s: float
    series: list[Series]
    alerts: list[BriefAlert] = Field(description="Those that overlap the time, oldest first.")
    more_alerts: bool = Field(description="Only the newest are given; ask for less time.")


class ReplayedAlert(BaseModel):
    start: datetime
    end: datetime
    detector: str
    peak: float
    threshold: float


class Preview(BaseModel):
    since: datetime
    until: datetime
    would_raise: int = Field(description="Anomaly alerts with these settings.")
    raised: int = Field(description="Anomaly alerts that really began, suppressed ones too.")
    coverage: float = Field(description="The share of the time with scores that could alert.")
    history_s: float = Field(description="Scored time before `since` that thresholds learned from.")
    thresholds: dict[str, float] = Field(description="Each detector's, at the end of the replay.")
    alerts: list[ReplayedAlert] = Field(description="The first 200 of `would_raise`.")
    caveats: list[str] = Field(description="Sentences on how far to trust it.")


class ProbeResult(BaseModel):
    """A connection test's result. A camera that fails is still a 200, with `ok` false."""

    ok: bool
    url: str = Field(description="Without secrets.")
    problem: str = Field(default="", description="The cause and the remedy.")
    notes: list[str] = Field(default=[], description="Advice, whether or not it works.")
    codec: str | None = None
    width: int | None = None
    height: int | None = None
    fps: float | None = None
    first_frame_s: float | None = None
    picture: str | None = Field(default=None, description="A `data:image/jpeg;base64,` URL.")
