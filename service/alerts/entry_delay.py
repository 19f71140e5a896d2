"""Ends the entry delay of each held alert: it is called off, or else it may notify."""

from datetime import timedelta

from oddframe.service.alerts.review import Review
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.runtime.clock import CLOCK, Clock
from oddframe.service.runtime.loop import Loop
from oddframe.service.store.alerts import AlertStore

SETTLE_EVERY_S = 0.5
# An alert that begins further ahead was stamped by a wrong clock, and must not wait for that.
_SKEW = timedelta(seconds=30)


class EntryDelays(Loop):
    """It decides from what is stored, so a restart in the middle of a delay changes nothing."""

    def __init__(
        self, alerts: AlertStore, review: Review, cameras: CameraRegistry, clock: Clock = CLOCK
    ) -> None:
        super().__init__("end entry delays", self.settle, SETTLE_EVERY_S)
        self._alerts = alerts
        self._review = review
        self._cameras = cameras
        self._clock = clock

    def settle(self) -> None:
        for alert in self._alerts.held():
            now = self._clock.utc()
            until = alert.entry_until or now
            # A thing that loiters may have come, and its alert begun, before the camera was armed.
            entry = self._cameras.find(alert.camera)
            delay = timedelta(seconds=entry.camera.entry_delay_s if entry and entry.camera else 0)
            span_s = (
                min(now, each).timestamp() for each in (max(alert.start, until - delay), until)
            )
            if self._cameras.disarmed_between(alert.camera, *span_s):
                self._review.end_hold(alert.id, called_off=now)
            elif not alert.start - _SKEW < now < until:
                self._review.end_hold(alert.id, called_off=None)
