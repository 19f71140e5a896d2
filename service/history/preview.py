"""What another sensitivity would have done, had it been set a day ago."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from threading import Lock

from oddframe.models.alerting.peaks import DAY_S, PeakHistogram
from oddframe.models.alerting.thresholds import Thresholds
from oddframe.models.core.types import UNUSUAL, UNUSUAL_MOTION, State
from oddframe.models.detectors.base import ThresholdBounds
from oddframe.models.detectors.catalogue import BUILT_IN, find_detector
from oddframe.models.detectors.head import HEAD_BOUNDS
from oddframe.models.detectors.scene.detector import SCENE_SPEC
from oddframe.service.config.camera import Camera
from oddframe.service.history.replay import learned_from, replay
from oddframe.service.history.schemas import Preview, ReplayedAlert
from oddframe.service.runtime.request_limit import RequestLimit
from oddframe.service.store.database import Database
from oddframe.service.store.recording import Recording, count_raised, load_recording, stored_label

MAX_LISTED = 200
MAX_AT_ONCE = 4
# A threshold trusts its fit fully after a little over two days.
HISTORY_S = 3 * DAY_S
# The day begins on a multiple of this, so that moving a slider finds the history already read.
_GRID_S = 600


class Previews:
    """Replays a camera's last day of scores under other settings."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._turns = RequestLimit(MAX_AT_ONCE, "previews")
        # Replays hold the interpreter, so two at once would only slow the alerts down more.
        self._one_at_a_time = Lock()
        self._history = lru_cache(maxsize=16)(self._read_history)

    def of(self, camera: Camera, until: datetime) -> Preview:
        """`camera` has the settings to try."""
        self._turns.take()
        try:
            with self._one_at_a_time:
                return self._preview(camera, until)
        finally:
            self._turns.give_back()

    def _preview(self, camera: Camera, until: datetime) -> Preview:
        until_s = until.timestamp()
        since_s = (until_s - DAY_S) // _GRID_S * _GRID_S
        reset_s = camera.reset_at_s if camera.reset_at_s < until_s else 0.0
        # What came before a reset was scored by a detector that no longer exists.
        first_s = max(since_s, reset_s)
        tails, history_s = self._history(camera.id, max(since_s - HISTORY_S, reset_s), since_s)
        day = load_recording(self._database, camera.id, first_s, until_s)
        thresholds, initial = Thresholds(camera.false_alerts_per_day, camera.thresholds), {}
        for name in day.detectors:
            bounds, initial[name] = self._declared(camera.id, name, day)
            thresholds.add(name, bounds, PeakHistogram(tails.get(name)))
        incidents = replay(day, initial, thresholds, frozen=camera.learning == "frozen")
        coverage = min(1.0, day.usable_s() / (until_s - since_s))
        return Preview(
            since=_time(since_s),
            until=until,
            would_raise=len(incidents),
            raised=count_raised(self._database, camera.id, _time(first_s), until),
            coverage=coverage,
            history_s=history_s,
            thresholds={name: thresholds.in_force(name, own) for name, own in initial.items()},
            alerts=[
                ReplayedAlert(
                    start=_time(each.start_s),
                    end=_time(each.end_s),
                    detector=each.detector,
                    peak=each.peak,
                    threshold=each.threshold,
                )
                for each in incidents[:MAX_LISTED]
            ],
            caveats=list(_caveats(camera, day, coverage, history_s, reset=first_s > since_s)),
        )

    def _read_history(
        self, camera: str, since_s: float, until_s: float
    ) -> tuple[dict[str, State], float]:
        recording = load_recording(self._database, camera, since_s, until_s)
        return learned_from(recording), recording.usable_s()

    def _declared(self, camera: str, name: str, day: Recording) -> tuple[ThresholdBounds, float]:
        """A detector's bounds, and the threshold that it starts from."""
        if name in BUILT_IN:
            spec = find_detector(name, ())
            return spec.bounds, spec.threshold
        # Only inference has a checkpoint, so its stored scores must speak for it.
        if stored_label(self._database, camera, name) in (UNUSUAL_MOTION, UNUSUAL):
            return SCENE_SPEC.bounds, SCENE_SPEC.threshold
        return HEAD_BOUNDS, day.lowest_threshold(name)


def _caveats(
    camera: Camera, day: Recording, coverage: float, history_s: float, *, reset: bool
) -> Iterator[str]:
    if not coverage:
        yield "No score of this day could have alerted, so there is nothing to replay."
        return
    if reset:
        yield "Both counts begin at the camera's reset."
    if coverage < 0.95:
        yield f"Only {day.usable_s() / 3600:.2g} hours had scores that could alert."
    learned = [name for name in day.detectors if name not in camera.thresholds]
    if not learned:
        yield "Every threshold is fixed, so false alerts a day has no effect."
    elif history_s < 2 * DAY_S:
        yield (
            "The camera has under two days of earlier scores. A threshold can rise only after half "
            "an hour of them and fall only after a day, so the setting will do more later."
        )
    if learned and camera.learning == "frozen":
        yield "Learning is frozen, so the live thresholds may rest on other days than these."
    for name in learned:
        if name not in BUILT_IN:
            yield f"The threshold that {name} starts from is inferred from its stored scores."
    yield (
        "This is an estimate. It replays the scores as they were, with that day's zones and "
        "prompts, and counts alerts that a verdict would suppress."
    )


def _time(unix_s: float) -> datetime:
    return datetime.fromtimestamp(unix_s, UTC)
