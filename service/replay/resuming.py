"""Where a replay goes on, and which of the alerts that it then raises are stored already.

Tracks and open alerts are not saved. So a replay goes back far enough to find them
again, and learns nothing until it is where its state was saved. An alert that it raises a
second time is dropped, or takes the place of the stored one if the interruption cut that short.
"""

import math

from oddframe.models.video.clip import CLIP_S
from oddframe.service.bus.messages import Alert, AlertEvent
from oddframe.service.config.camera import Camera
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.cameras import ReplayRecord
from oddframe.service.store.database import Database
from oddframe.service.store.replays import alerts_until
from oddframe.service.store.retention import delete_alert
from oddframe.service.store.scores import SLACK_S
from oddframe.service.store.stored_alert import StoredAlert

_WARM_UP_S = 60.0
# An alert that has lasted longer keeps the end that the interruption gave it.
_MAX_REDONE_S = 3600.0
# One that ended this near to the interruption may have gone on, or lack the end of its video.
_UNFINISHED_S = 20.0
# The second time, clips may be cut elsewhere, and more has been learned.
_SAME_START_S = 10.0


class Resumption:
    """`since_s` is where to read from. `alerts` must all be closed."""

    def __init__(
        self, database: Database, alerts: AlertStore, camera: Camera, done: ReplayRecord
    ) -> None:
        self._database, self._alerts, self._done = database, alerts, done
        cut_short = alerts_until(database, camera.id, done.until_s - _UNFINISHED_S)
        starts_s = [each.start.timestamp() for each in cut_short]
        recent_s = [each for each in starts_s if each > done.until_s - _MAX_REDONE_S]
        longest_s = max((rule.for_s for rule in camera.rules.values()), default=0.0)
        back_s = done.learned_s - min([done.learned_s - longest_s, *recent_s]) + _WARM_UP_S
        # By whole clips, so that they are cut where they were.
        self.since_s = done.learned_s - math.ceil(back_s / CLIP_S) * CLIP_S - SLACK_S
        self._stored = alerts_until(database, camera.id, self.since_s)
        self._replaceable = {each.id for each in cut_short if not (each.history or each.protected)}
        # For each open alert, the id under which it is stored, or None if it is dropped.
        self._ids: dict[str, str | None] = {}

    def sift(self, event: AlertEvent, now_s: float) -> AlertEvent | None:
        """The event as it is to be stored. `now_s` is how far the video has come."""
        alert = event.alert
        if alert.id not in self._ids:
            if twin := next((each for each in self._stored if _is_same(each, alert)), None):
                self._ids[alert.id] = twin.id if self._gives_way(twin, alert) else None
            elif now_s < self._done.learned_s - _SAME_START_S:
                # This video has been judged already, and with all that came before it.
                self._ids[alert.id] = None
            else:
                self._ids[alert.id] = alert.id
        id = self._ids.pop(alert.id) if event.type == "closed" else self._ids[alert.id]
        if id is None:
            return None
        return event.model_copy(update={"alert": alert.model_copy(update={"id": id})})

    def _gives_way(self, twin: StoredAlert, alert: Alert) -> bool:
        whole = (alert.start - twin.start).total_seconds() < _SAME_START_S
        if not (whole and twin.id in self._replaceable):
            return False
        self._stored.remove(twin)
        media = self._alerts.snapshots.media
        self._database.write(lambda db: delete_alert(db, media, twin.number, twin.id))
        return True


def _is_same(stored: Alert, new: Alert) -> bool:
    near = (stored.start - new.start).total_seconds() < _SAME_START_S
    return (
        stored.incident_key == new.incident_key and near and new.start <= (stored.end or new.start)
    )
