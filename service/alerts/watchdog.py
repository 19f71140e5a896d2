"""Listens to the workers' reports, and acts on what is missing from them."""

from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime

from oddframe.service.alerts.health import HealthTracker
from oddframe.service.alerts.offline import OfflineAlerts, closing
from oddframe.service.alerts.recorder import AlertRecorder
from oddframe.service.bus.base import Bus
from oddframe.service.bus.messages import InferenceReport
from oddframe.service.store.alerts import AlertStore

_ORPHANED = "closed because its inference worker stopped, so the true end is unknown"
# A machine that slept, or a process that was paused, saw nothing in that time.
_MAX_STEP_S = 2.0


class Watchdog:
    """Raises offline alerts, and closes the alerts that a dead worker left open.

    `listen` and `check` run in separate threads, so a bus that hangs delays no alert.
    """

    def __init__(
        self,
        bus: Bus,
        camera_ids: Callable[[], Collection[str]],
        health: HealthTracker,
        store: AlertStore,
        recorder: AlertRecorder,
    ) -> None:
        self._bus = bus
        self._camera_ids = camera_ids
        self._health = health
        self._store = store
        self._recorder = recorder
        self._timing = timing = health.timing
        self._offline = OfflineAlerts(store, recorder.record, timing)
        # By alert: since when no worker has listed it, and the doubt, which closes it at 1.
        self._unclaimed: dict[str, tuple[datetime, float]] = {}
        self._listened_at = self._checked_at = timing.monotonic()
        for camera in self._offline.cameras():
            health.restart(camera, "offline")

    def listen(self) -> None:
        try:
            reports = self._bus.streams.reports()
        except Exception:
            # Behind a broken bus an alert's worker may be well, and holding the real ending.
            self._unclaimed.clear()
            raise
        now = self._timing.monotonic()
        elapsed_s, self._listened_at = min(now - self._listened_at, _MAX_STEP_S), now
        self._health.hear_reports(reports)
        self.close_orphans([r for r in reports if isinstance(r, InferenceReport)], elapsed_s)

    def check(self) -> None:
        now = self._timing.monotonic()
        elapsed_s, self._checked_at = min(now - self._checked_at, _MAX_STEP_S), now
        self._offline.check(self._health.settle(self._camera_ids()), elapsed_s)

    def close_orphans(self, reports: Sequence[InferenceReport], elapsed_s: float) -> None:
        """A live worker lists each of its alerts in every report, until the closing is stored."""
        timing, continuity = self._timing, self._recorder.continuity
        now = datetime.fromtimestamp(timing.unix(), UTC)
        claimed = {alert_id for report in reports for alert_id in report.open_alerts}
        reported = {report.camera for report in reports}
        unclaimed, events = {}, []
        with continuity.lock:
            for alert in self._store.open():
                own = alert.traits.raised_by == "api"
                if own or alert.id in claimed or continuity.is_continued(alert.id, claimed):
                    continue
                since, doubt = self._unclaimed.get(alert.id, (now, 0.0))
                # Silence is weaker evidence than a report that leaves the alert out.
                patience_s = timing.unclaimed_s if alert.camera in reported else timing.unreported_s
                doubt += elapsed_s / patience_s
                unclaimed[alert.id] = (since, doubt)
                if doubt >= 1:
                    moved = alert.model_copy(update={"start": continuity.start_for(alert, since)})
                    events.append(closing(moved, since, _ORPHANED))
            self._unclaimed = unclaimed
            self._recorder.record(events)
