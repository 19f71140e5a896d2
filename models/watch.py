"""One camera's, or one video's, way from a clip to scores and incidents."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from oddframe.models.detectors.base import Detector, Score, State
from oddframe.models.detectors.catalogue import Find, find_detector
from oddframe.models.features.motion import measure_motion
from oddframe.models.features.observation import Observation, confined
from oddframe.models.features.region import Gaze
from oddframe.models.incidents import Change
from oddframe.models.memory import TAMPER_STATE, Memory
from oddframe.models.panel import Panel
from oddframe.models.settings import WatchSettings
from oddframe.models.slot import DetectorStatus, Slot
from oddframe.models.tampering import Tampering
from oddframe.models.video.clip import Clip, Span
from oddframe.models.zones import black_out, hidden_cells, watched_area, watched_cells

# At a start, another role's masks may not have come yet. Their lack must not wipe `scene`.
_ROLES_JOIN_S = 120.0
# Two days of them.
_REMEMBERED_DOUBTS = 100_000
# Spans that abut differ by rounding.
_SEAM_S = 1e-3


@dataclass(frozen=True, slots=True)
class Result:
    """Scores go with their detector's name. `skipped`: the clip was still, and not looked at.

    `seen` is what the detectors were shown, masks blacked out. A flush has none.
    """

    scores: list[tuple[str, Score]]
    changes: list[Change]
    skipped: bool = False
    seen: Observation | None = None


class Watch:
    """Made by `Engine.watch`, fed by `Engine.process`, and used from one thread at a time."""

    def __init__(
        self, settings: WatchSettings, states: Mapping[str, State], find: Find = find_detector
    ) -> None:
        self.settings = settings
        self.gaze = Gaze()
        self._memory = Memory(states, settings.reset_at_s)
        self.rejected_states = self._memory.rejected
        self.tampering = Tampering(self._memory)
        self._panel = Panel(settings, self._memory, find)
        self._zones = settings.zones
        self._doubtful = self._waiting = self._configured = False
        self._elsewhere = self._was_elsewhere = self._blurred = False
        self._began_s: float | None = None
        self._last_start_s = self._last_end_s = 0.0
        self._doubted: deque[Span] = deque(maxlen=_REMEMBERED_DOUBTS)

    @property
    def slots(self) -> list[Slot]:
        return self._panel.slots

    @property
    def needs_backbone(self) -> bool:
        return any(slot.entry.build for slot in self.slots)

    def configure(self, settings: WatchSettings) -> bool:
        """Take new settings, and leave open incidents open. False if they need a new watch."""
        old = self.settings
        if (settings.detectors, settings.shadow) != (old.detectors, old.shadow):
            return False
        if settings.prompts != old.prompts:
            return False
        if settings.reset_at_s > self._memory.reset_at_s:
            return False
        self.settings, self._configured = settings, True
        self._panel.configure(settings)
        return True

    def swap(self, settings: WatchSettings, states: Mapping[str, State]) -> dict[str, State]:
        """Take the detectors of `settings`. Those that stay, and open incidents, notice nothing.

        `states` are for the newcomers. Returns what those that leave have learned.
        """
        settings = replace(
            self.settings,
            detectors=settings.detectors,
            shadow=settings.shadow,
            expendable=settings.expendable,
            thresholds=settings.thresholds,
        )
        self._memory.add(states)
        learned = self._panel.seat(settings)
        self.settings = settings
        return learned

    def join(self, slot: Slot, detector: Detector[Any]) -> None:
        slot.join(detector, self._memory)

    def begin(self, clip: Clip) -> Observation:
        """What the detectors may see of a clip, and whether they may learn from it."""
        zones, frozen = self.settings.zones, self.settings.frozen
        gap = clip.index == 0 or abs(clip.span.start_s - self._last_end_s) > _SEAM_S
        if gap:
            self.tampering.flush()
        clip = black_out(clip, zones.masks)
        motion = measure_motion(clip)
        grid = motion.speed.shape[1:]
        hidden = hidden_cells(clip, zones.masks, *grid)
        verdict = self.tampering.push(clip, motion, zones.masks, hidden)
        doubtful = verdict.doubtful or verdict.problem is not None
        # Nothing from before a gap, from other zones or from a spoiled picture is context.
        clearer = (self._doubtful and not doubtful) or (verdict.blurred and not self._blurred)
        if gap or zones != self._zones or clearer:
            self._drain()
        elif doubtful and not self._doubtful:
            # A method that looks ahead would blame the last clear frames for the spoiled ones.
            for slot in self.slots:
                if slot.entry.costly:
                    slot.drain()
        if not frozen:
            self._follow_view(watched_area(zones), clip.span.start_s, turned=verdict.relearn)
        self._was_elsewhere, self._elsewhere = self._elsewhere, verdict.elsewhere
        self._zones, self._doubtful, self._last_end_s = zones, doubtful, clip.span.end_s
        self._last_start_s, self._blurred = clip.span.start_s, verdict.blurred
        if doubtful and not verdict.elsewhere:
            self._doubted.append(clip.span)
        incidents = self._panel.alerting.incidents
        free = not (frozen or doubtful or self._waiting)
        seen = Observation(
            clip,
            motion,
            learn=free and not incidents.bars_learning(clip.span.start_s),
            alerted=free and incidents.is_open,
            real_cues=self.settings.real_cues,
            blurred=verdict.blurred,
        )
        return confined(seen, watched_cells(zones, hidden, *grid))

    def shown_to(self, slot: Slot, seen: Observation) -> Observation:
        """One in shadow does not learn under the alert that it would have opened either."""
        if slot.shadow and slot.alerting.incidents.bars_learning(seen.clip.span.start_s):
            return replace(seen, learn=False, alerted=seen.learn or seen.alerted)
        return seen

    def finish(self, seen: Observation | None = None) -> Result:
        """Collect what the scorers have said since the last time."""
        alerting, now_s = self._panel.alerting, self._last_end_s
        frozen = self.settings.frozen or self._blurred
        said = [each for slot in self.slots if not slot.shadow for each in self._said(slot)]
        scores, changes = alerting.push(said, now_s, frozen=frozen)
        held = frozen or alerting.incidents.bars_learning(now_s)
        for slot in self.slots:
            if slot.shadow:
                scores += slot.alerting.push(self._said(slot), now_s, frozen=held)[0]
        skipped = seen is not None and seen.motion.still and seen.embedding is None
        return Result(scores, self.tampering.take_changes() + changes, skipped, seen)

    def flush(self, *, last: bool = False) -> Result:
        """The video has stopped: close the anomaly, and keep what was learned.

        A tamper incident waits for the camera to come back, unless this was the `last` of it.
        """
        self._drain()
        self.tampering.flush()
        if last:
            self.tampering.close()
        result = self.finish()
        for slot in self.slots:
            if slot.shadow:
                slot.alerting.incidents.close()
        return replace(result, changes=result.changes + self._panel.alerting.incidents.close())

    def shift(self, by_s: float) -> Result:
        """The clock has stepped since the last clip. Open incidents go on, in the new time.

        Returns the scores that were still owed in the old.
        """
        self._drain()
        result = self.finish()
        self.tampering.shift(by_s)
        for alerting in {slot.alerting for slot in self.slots}:
            alerting.incidents.shift(by_s)
        self._began_s = None if self._began_s is None else self._began_s + by_s
        self._last_start_s += by_s
        self._last_end_s += by_s
        self._doubted.clear()
        return result

    def states(self) -> dict[str, State]:
        return {TAMPER_STATE: self.tampering.state()} | self._panel.states(self.slots)

    def failures(self) -> dict[str, str]:
        return self._panel.failures()

    def status(self) -> Sequence[DetectorStatus]:
        return [slot.status(frozen=self.settings.frozen) for slot in self.slots]

    def _said(self, slot: Slot) -> list[tuple[str, Score]]:
        waits = self._waiting and _learns_area(slot)
        said = []
        for score in slot.take_scores():
            muted = score.learning or waits or self._doubts(slot, score.span.start_s)
            said.append((slot.entry.name, replace(score, learning=muted)))
        return said

    def _doubts(self, slot: Slot, at_s: float) -> bool:
        """A method that looks ahead scores late, and is judged by the picture that it scored."""
        late = at_s < self._last_start_s
        # A clear picture of an unknown place stops only the detectors that have learned the place.
        if slot.kind == "scene" and (self._was_elsewhere if late else self._elsewhere):
            return True
        if not late:
            # To a network that has learned the sharp picture, all of a blurred one is unusual.
            readable = self._elsewhere or (self._blurred and not slot.entry.costly)
            return self._doubtful and not readable
        latest = next((span for span in reversed(self._doubted) if span.start_s <= at_s), None)
        return latest is not None and at_s < latest.end_s - _SEAM_S

    def _follow_view(self, area: int, now_s: float, *, turned: bool) -> None:
        """To `scene`, all that moves in a part that it has never watched would be unusual."""
        self._began_s = now_s if self._began_s is None else self._began_s
        wider = [slot for slot in self.slots if _learns_area(slot) and area & ~slot.area]
        early = now_s < self._began_s + _ROLES_JOIN_S and not self._configured and not turned
        self._waiting = early and any(not slot.shadow for slot in wider)
        if self._waiting:
            return
        for slot in self.slots:
            if early and slot in wider:
                continue
            if turned or slot in wider:
                slot.forget()
                slot.alerting.thresholds.forget(slot.entry.name)
            slot.area = area

    def _drain(self) -> None:
        self.gaze = Gaze()
        for slot in self.slots:
            slot.drain()


def _learns_area(slot: Slot) -> bool:
    """A network has been trained on the whole picture, whatever part of it is watched."""
    return slot.kind == "scene" and not slot.entry.costly
