"""One camera's, or one video's, way from a clip to scores and incidents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from oddframe.models.alerting import Alerting
from oddframe.models.detectors.base import Detector, Score, State
from oddframe.models.detectors.catalogue import find_detector
from oddframe.models.errors import UserError
from oddframe.models.features.motion import measure_motion
from oddframe.models.features.observation import Observation, confined
from oddframe.models.features.region import Gaze
from oddframe.models.incidents import Change
from oddframe.models.memory import TAMPER_STATE, Memory, tail_state
from oddframe.models.settings import WatchSettings
from oddframe.models.slot import DetectorStatus, Slot
from oddframe.models.tail import Tail
from oddframe.models.tampering import Tampering
from oddframe.models.thresholds import Thresholds
from oddframe.models.video.clip import Clip
from oddframe.models.zones import black_out, hidden_cells, watched_area, watched_cells

# At a start, another role's masks may not have come yet. Their lack must not wipe `scene`.
_ROLES_JOIN_S = 120.0


@dataclass(frozen=True, slots=True)
class Result:
    """Scores go with their detector's name. `skipped`: the clip was still, and not looked at."""

    scores: list[tuple[str, Score]]
    changes: list[Change]
    skipped: bool = False


class Watch:
    """Made by `Engine.watch`, fed by `Engine.process`, and used from one thread at a time."""

    def __init__(self, settings: WatchSettings, states: Mapping[str, State]) -> None:
        self.slots = [Slot(find_detector(name, settings.prompts)) for name in settings.detectors]
        names = [slot.entry.name for slot in self.slots]
        if len(set(names)) < len(names):
            raise UserError(f"Two of the detectors {', '.join(names)} share a name. Rename one.")
        self.settings = settings
        self.needs_backbone = any(slot.entry.build for slot in self.slots)
        self.gaze = Gaze()
        self._memory = Memory(states, settings.reset_at_s)
        self.rejected_states = self._memory.rejected
        self.tampering = Tampering(self._memory)
        self._thresholds = Thresholds(settings.false_alerts_per_day, settings.thresholds)
        for name, slot in zip(names, self.slots, strict=True):
            tail, _ = self._memory.recall(tail_state(name), Tail, slot.fingerprint)
            self._thresholds.add(name, slot.kind, tail)
        self._alerting = Alerting(self._thresholds)
        self._zones = settings.zones
        self._doubtful = self._elsewhere = self._waiting = self._configured = False
        self._began_s: float | None = None
        self._last_end_s = 0.0

    def configure(self, settings: WatchSettings) -> bool:
        """Take new settings, and leave open incidents open. False if they need a new watch."""
        old = self.settings
        if (settings.detectors, settings.prompts) != (old.detectors, old.prompts):
            return False
        if settings.reset_at_s > self._memory.reset_at_s:
            return False
        self.settings, self._configured = settings, True
        self._thresholds.configure(settings.false_alerts_per_day, settings.thresholds)
        return True

    def join(self, slot: Slot, detector: Detector[Any]) -> None:
        slot.join(detector, self._memory)

    def begin(self, clip: Clip) -> Observation:
        """What the detectors may see of a clip, and whether they may learn from it."""
        zones, frozen = self.settings.zones, self.settings.frozen
        gap = clip.index == 0 or abs(clip.span.start_s - self._last_end_s) > 1e-3
        if gap:
            self.tampering.flush()
        clip = black_out(clip, zones.masks)
        motion = measure_motion(clip)
        grid = motion.speed.shape[1:]
        hidden = hidden_cells(clip, zones.masks, *grid)
        verdict = self.tampering.push(clip, motion, zones.masks, hidden)
        doubtful = verdict.doubtful or verdict.problem is not None
        # Nothing from before a gap, from other zones or from a spoiled picture is context.
        if gap or zones != self._zones or (self._doubtful and not doubtful):
            self._drain()
        if not frozen:
            self._follow_view(watched_area(zones), clip.span.start_s, turned=verdict.relearn)
        self._elsewhere = verdict.elsewhere
        self._zones, self._doubtful, self._last_end_s = zones, doubtful, clip.span.end_s
        barred = self._alerting.incidents.bars_learning(clip.span.start_s)
        free = not (frozen or doubtful or self._waiting)
        seen = Observation(clip, motion, learn=free and not barred, alerted=free and barred)
        return confined(seen, watched_cells(zones, hidden, *grid))

    def finish(self, skipped: bool = False) -> Result:
        """Collect what the scorers have said since the last time."""
        # A clear picture of an unknown place stops only the detectors that have learned the place.
        strange = self._elsewhere or self._waiting
        said = [
            (
                slot.entry.name,
                replace(score, learning=True) if strange and slot.kind == "scene" else score,
            )
            for slot in self.slots
            for score in slot.take_scores()
        ]
        doubtful = self._doubtful and not self._elsewhere
        scores, changes = self._alerting.push(
            said, self._last_end_s, doubtful=doubtful, frozen=self.settings.frozen
        )
        return Result(scores, self.tampering.take_changes() + changes, skipped)

    def flush(self, *, last: bool = False) -> Result:
        """The video has stopped: close the anomaly, and keep what was learned.

        A tamper incident waits for the camera to come back, unless this was the `last` of it.
        """
        self._drain()
        self.tampering.flush()
        if last:
            self.tampering.close()
        result = self.finish()
        return replace(result, changes=result.changes + self._alerting.incidents.close())

    def states(self) -> dict[str, State]:
        states = {TAMPER_STATE: self.tampering.state()}
        for slot in self.slots:
            name = slot.entry.name
            tail = self._thresholds.tail(name).state()
            states[tail_state(name)] = self._memory.stamped(tail, slot.fingerprint)
            if state := slot.state(self._memory):
                states[name] = state
        return states

    def status(self) -> Sequence[DetectorStatus]:
        return [slot.status(frozen=self.settings.frozen) for slot in self.slots]

    def _follow_view(self, area: int, now_s: float, *, turned: bool) -> None:
        """To `scene`, all that moves in a part that it has never watched would be unusual."""
        self._began_s = now_s if self._began_s is None else self._began_s
        wider = any(slot.kind == "scene" and area & ~slot.area for slot in self.slots)
        early = now_s < self._began_s + _ROLES_JOIN_S and not self._configured
        self._waiting = wider and early and not turned
        if self._waiting:
            return
        for slot in self.slots:
            if turned or (slot.kind == "scene" and area & ~slot.area):
                slot.forget()
                self._thresholds.forget(slot.entry.name)
            slot.area = area

    def _drain(self) -> None:
        self.gaze = Gaze()
        for slot in self.slots:
            if slot.scorer:
                slot.pending += slot.scorer.flush()
