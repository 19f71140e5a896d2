"""The wall: every camera at a glance, from what the API holds in memory."""

import time
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from threading import Lock

from pydantic import BaseModel, Field

from oddframe.models.core.alert_kinds import ALERT_KINDS, AlertKindName
from oddframe.service.alerts.arming import ArmingControl, ArmingView
from oddframe.service.alerts.health import HealthTracker, WatchdogTiming, live_detectors
from oddframe.service.bus.base import Bus
from oddframe.service.bus.messages import Alert, CameraStatus, ScoreItem
from oddframe.service.cameras.registry import CameraEntry, CameraRegistry
from oddframe.service.config.settings import Settings
from oddframe.service.history.live import LiveStreams
from oddframe.service.history.pictures import LivePictures
from oddframe.service.history.preview import Previews
from oddframe.service.history.probe import ConnectionTester
from oddframe.service.runtime.loop import Loop
from oddframe.service.store.cameras import CameraStore
from oddframe.service.store.database import Database
from oddframe.service.store.timeline import read_open_alerts

STEP_S = 5.0
STEPS = 60
# Scores come a moment after their video. A step that waits for its first is no gap.
_LAG_S = 4.0
# A verdict can silence an open alert, and adds nothing to the alert log.
_ALERTS_KEPT_S = 2.0
_TIDY_EVERY_S = 60.0


def unusualness(item: ScoreItem) -> float:
    """1 or more exactly when the score would open an alert."""
    ratio = round(item.score / max(item.threshold, 1e-3), 2)
    return ratio if item.score >= item.threshold and not item.learning else min(ratio, 0.99)


class RecentScores:
    """Each camera's recent peak scores, by the monotonic clock, which nobody can set."""

    def __init__(self, timing: WatchdogTiming) -> None:
        self._timing = timing
        self._lock = Lock()
        self._peaks: dict[str, dict[int, float]] = {}

    def hear(self, scores: Sequence[ScoreItem]) -> None:
        unix_s, now_s = self._timing.unix(), self._timing.monotonic()
        with self._lock:
            for item in scores:
                step = int((now_s - max(0.0, unix_s - item.end.timestamp())) // STEP_S)
                peaks = self._peaks.setdefault(item.camera, {})
                peaks[step] = max(peaks.get(step, 0.0), unusualness(item))
                if len(peaks) > STEPS + 1:
                    del peaks[min(peaks)]

    def of(self, camera: str) -> list[float | None]:
        last = int((self._timing.monotonic() - _LAG_S) // STEP_S)
        with self._lock:
            peaks = self._peaks.get(camera, {})
            trace = [peaks.get(step) for step in range(last - STEPS + 1, last + 1)]
            if (early := peaks.get(last + 1)) is not None:
                trace[-1] = max(early, trace[-1] or 0.0)
        return trace

    def forget(self, camera: str) -> None:
        with self._lock:
            self._peaks.pop(camera, None)

    def keep_only(self, cameras: Collection[str]) -> None:
        with self._lock:
            self._peaks = {id: each for id, each in self._peaks.items() if id in cameras}


class BriefAlert(BaseModel):
    """An open alert, as far as the wall shows it."""

    id: str
    kind: AlertKindName
    label: str
    start: datetime
    end: datetime | None
    peak: float | None
    entry_until: datetime | None
    suppressed: bool = Field(description="An earlier verdict silences it.")
    false_alarm: bool = Field(description="Its own verdict is that it is a false alarm.")
    called_off: bool = Field(description="Its camera was disarmed in the entry delay.")


class Tile(BaseModel):
    """One camera on the wall."""

    id: str
    name: str | None
    group: str | None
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
    recorded: tuple[datetime, datetime] | None = Field(
        description="When the recordings that were replayed as this camera begin and end."
    )


class WallView(BaseModel):
    """Every camera at one moment."""

    now: datetime = Field(description="The server's time.")
    trace_step_s: float
    items: list[Tile] = Field(description="Every camera: open anomalies, faults, then `unusual`.")
    removed: dict[str, str] = Field(description="By id, the name of each removed camera.")
    arming: ArmingView


class Wall:
    """The data behind the console's wall and camera pages."""

    def __init__(
        self,
        settings: Settings,
        bus: Bus,
        database: Database,
        cameras: CameraRegistry,
        health: HealthTracker,
        arming: ArmingControl,
    ) -> None:
        self.pictures = LivePictures(bus, database, cameras, health)
        self.live = LiveStreams(bus, cameras, self.pictures)
        self.previews = Previews(database)
        self.prober = ConnectionTester(
            cameras, CameraStore(database), runs_ingest=settings.runs("ingest")
        )
        self._cameras = cameras
        self._health = health
        self._database = database
        self._arming = arming
        self._traces = traces = RecentScores(health.timing)
        self._open: dict[str, BriefAlert] = {}
        self._reread_at = 0.0
        health.on_scores = traces.hear
        tidying = Loop("drop old traces", lambda: traces.keep_only({*cameras.ids()}), _TIDY_EVERY_S)
        self.loops = [self.pictures.loop, self.live.loop, tidying]

    def forget(self, camera: str) -> None:
        """The camera is gone, or has another source."""
        self._traces.forget(camera)
        self.pictures.forget(camera)
        self.live.forget(camera)

    def hear_alerts(self) -> None:
        self._reread_at = 0.0

    def view(self, sees: Callable[[str], bool], *, admin: bool) -> WallView:
        cameras, alerts = self._cameras, self._open_alerts()
        entries = filter(None, map(cameras.find, filter(sees, cameras.ids())))
        tiles = [self._tile(entry, alerts.get(entry.id), admin) for entry in entries]
        now = _time(self._health.timing.unix())
        gone = [id for id, record in cameras.records().items() if record.removed and sees(id)]
        removed = {id: cameras.name(id) for id in gone}
        tiles.sort(key=_place)
        arming = self._arming.view(sees)
        return WallView(now=now, trace_step_s=STEP_S, items=tiles, removed=removed, arming=arming)

    def _tile(self, entry: CameraEntry, alert: BriefAlert | None, admin: bool) -> Tile:
        condition = self._health.condition(entry.id)
        scores = [unusualness(item) for item in condition.scores if not item.shadow]
        stages = live_detectors(condition.inference)
        learning = [s.progress for s in stages if s.status == "learning"]
        replayed = entry.record.replayed
        return Tile(
            id=entry.id,
            name=entry.record.name,
            group=entry.camera.group if entry.camera else None,
            status=condition.status,
            detail=condition.detail if admin else condition.plain_detail,
            tamper=condition.tamper,
            scores_stale=not scores,
            picture_stale=self.pictures.is_stale(entry.id, condition),
            learning=min(learning, default=None),
            not_running=[s.name for s in stages if s.status in ("loading", "unavailable")],
            alert=alert,
            unusual=max(scores, default=None),
            trace=self._traces.of(entry.id),
            recorded=(_time(replayed.since_s), _time(replayed.until_s)) if replayed else None,
        )

    def _open_alerts(self) -> dict[str, BriefAlert]:
        if time.monotonic() >= self._reread_at:
            # Set first, so that news which comes during the read is not missed.
            self._reread_at = time.monotonic() + _ALERTS_KEPT_S
            with self._database.read() as db:
                found = [(row[0], brief(*row[1:])) for row in read_open_alerts(db)]
            self._open = dict(sorted(found, key=lambda each: _urgency(each[1])))
        return self._open


def brief(body: str, review: str, called_off: str | None) -> BriefAlert:
    return BriefAlert(
        **dict(Alert.model_validate_json(body)),
        suppressed=review == "suppressed",
        false_alarm=review == "false_alarm",
        called_off=called_off is not None,
    )


def _time(unix_s: float) -> datetime:
    return datetime.fromtimestamp(unix_s, UTC)


def _urgency(alert: BriefAlert | None) -> int:
    if alert is None or alert.suppressed or alert.false_alarm or alert.called_off:
        return 0
    return ALERT_KINDS[alert.kind].urgency


def _place(tile: Tile) -> tuple[int, float]:
    fault = ALERT_KINDS["offline"].urgency if tile.status in ("offline", "degraded") else 0
    if tile.tamper:
        fault = ALERT_KINDS["tamper"].urgency
    return -max(_urgency(tile.alert), fault), -(tile.unusual or 0.0)
