"""The wall: every camera at a glance, from what the API holds in memory."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

from oddframe.models.core.alert_kinds import ALERT_KINDS
from oddframe.service.alerts.health import HealthTracker, live_detectors
from oddframe.service.bus.messages import Alert
from oddframe.service.cameras.registry import CameraEntry, CameraRegistry
from oddframe.service.history.pictures import LivePictures
from oddframe.service.history.schemas import BriefAlert, Tile, WallView
from oddframe.service.history.traces import STEP_S, RecentScores, unusualness
from oddframe.service.store.alerts import AlertStore

# A verdict can silence an open alert, and adds nothing to the alert log.
_ALERTS_KEPT_S = 2.0


class WallTiles:
    """Builds the wall's reply."""

    def __init__(
        self,
        cameras: CameraRegistry,
        health: HealthTracker,
        alerts: AlertStore,
        traces: RecentScores,
        pictures: LivePictures,
    ) -> None:
        self._cameras = cameras
        self._health = health
        self._alerts = alerts
        self._traces = traces
        self._pictures = pictures
        self._open: dict[str, BriefAlert] = {}
        self._reread_at = 0.0

    def hear_alerts(self) -> None:
        self._reread_at = 0.0

    def view(self, sees: Callable[[str], bool], *, admin: bool) -> WallView:
        cameras, alerts = self._cameras, self._open_alerts()
        entries = filter(None, map(cameras.find, filter(sees, cameras.ids())))
        tiles = [self._tile(entry, alerts.get(entry.id), admin) for entry in entries]
        now = datetime.fromtimestamp(self._health.timing.unix(), UTC)
        gone = [id for id, record in cameras.records().items() if record.removed and sees(id)]
        removed = {id: cameras.name(id) for id in gone}
        tiles.sort(key=_place)
        return WallView(now=now, trace_step_s=STEP_S, items=tiles, removed=removed)

    def _tile(self, entry: CameraEntry, alert: BriefAlert | None, admin: bool) -> Tile:
        condition = self._health.condition(entry.id)
        scores = [unusualness(item) for item in condition.scores if not item.shadow]
        stages = live_detectors(condition.inference)
        learning = [s.progress for s in stages if s.status == "learning"]
        return Tile(
            id=entry.id,
            name=entry.record.name,
            status=condition.status,
            detail=condition.detail if admin else condition.plain_detail,
            tamper=condition.tamper,
            scores_stale=not scores,
            picture_stale=self._pictures.is_stale(entry.id, condition),
            learning=min(learning, default=None),
            not_running=[s.name for s in stages if s.status in ("loading", "unavailable")],
            alert=alert,
            unusual=max(scores, default=None),
            trace=self._traces.of(entry.id),
        )

    def _open_alerts(self) -> dict[str, BriefAlert]:
        if time.monotonic() >= self._reread_at:
            # Set first, so that news which comes during the read is not missed.
            self._reread_at = time.monotonic() + _ALERTS_KEPT_S
            rows = self._alerts.open_with_review()
            found = [(camera, brief(body, review)) for camera, body, review in rows]
            self._open = dict(sorted(found, key=lambda each: _urgency(each[1])))
        return self._open


def brief(body: str, review: str) -> BriefAlert:
    return BriefAlert(
        **dict(Alert.model_validate_json(body)),
        suppressed=review == "suppressed",
        false_alarm=review == "false_alarm",
    )


def _urgency(alert: BriefAlert | None) -> int:
    if alert is None or alert.suppressed or alert.false_alarm:
        return 0
    return ALERT_KINDS[alert.kind].urgency


def _place(tile: Tile) -> tuple[int, float]:
    fault = ALERT_KINDS["offline"].urgency if tile.status == "offline" else 0
    if tile.tamper:
        fault = ALERT_KINDS["tamper"].urgency
    return -max(_urgency(tile.alert), fault), -(tile.unusual or 0.0)
