"""One camera's, or one video's, detectors and incidents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from oddframe.models.detectors.base import Detector, Score, Scorer, State
from oddframe.models.detectors.catalogue import Entry, find_detector
from oddframe.models.errors import UserError
from oddframe.models.features.region import Gaze
from oddframe.models.incidents import Change, IncidentTracker
from oddframe.models.settings import WatchSettings
from oddframe.models.video.clip import Clip


@dataclass(frozen=True, slots=True)
class Result:
    """Scores go with their detector's name. `skipped`: the clip was still, and not looked at."""

    scores: list[tuple[str, Score]]
    changes: list[Change]
    skipped: bool = False


@dataclass(frozen=True, slots=True)
class DetectorStatus:
    name: str
    status: Literal["loading", "learning", "running", "unavailable"]
    progress: float = 1.0
    detail: str = ""


@dataclass(slots=True, eq=False)
class Slot:
    """One detector of one watch. It has no scorer until what it needs is loaded."""

    entry: Entry
    detector: Detector[Any] | None = None
    scorer: Scorer[Any] | None = None
    problem: str = ""
    pending: list[Score] = field(default_factory=list)


class Watch:
    """Made by `Engine.watch`, fed by `Engine.process`, and used from one thread."""

    def __init__(self, settings: WatchSettings, states: Mapping[str, State]) -> None:
        self.slots = [Slot(find_detector(name, settings.prompts)) for name in settings.detectors]
        names = [slot.entry.name for slot in self.slots]
        if len(set(names)) < len(names):
            raise UserError(f"Two of the detectors {', '.join(names)} share a name. Rename one.")
        self.needs_backbone = any(slot.entry.build for slot in self.slots)
        self.rejected_states: dict[str, str] = {}
        self.gaze = Gaze()
        self._thresholds, self._states = settings.thresholds, dict(states)
        self._incidents = IncidentTracker()
        self._last_end_s = 0.0

    def join(self, slot: Slot, detector: Detector[Any]) -> None:
        state = self._states.pop(slot.entry.name, None)
        # Whoever replaces a checkpoint wants the new one, not what grew from the old.
        if state is not None and state.values.get("origin", "") != slot.entry.origin:
            state = None
        try:
            slot.scorer = detector.start(state)
        except UserError as error:
            slot.scorer = detector.start(None)
            self.rejected_states[slot.entry.name] = str(error)
        slot.detector, slot.problem = detector, ""

    def begin(self, clip: Clip) -> None:
        """Before a clip is observed: after a gap, nothing from before it is context."""
        if clip.index == 0 or abs(clip.span.start_s - self._last_end_s) > 1e-3:
            self._drain()
        self._last_end_s = clip.span.end_s

    def finish(self, skipped: bool = False) -> Result:
        """Collect what the scorers have said since the last time."""
        scores: list[tuple[str, Score]] = []
        for slot in self.slots:
            name, said, slot.pending = slot.entry.name, slot.pending, []
            if name in self._thresholds:
                said = [replace(score, threshold=self._thresholds[name]) for score in said]
            scores += [(name, score) for score in said]
        return Result(scores, self._incidents.push(scores, self._last_end_s), skipped)

    def flush(self) -> Result:
        """The video has ended: close the open incident, and keep what was learned."""
        self._drain()
        result = self.finish()
        return Result(result.scores, result.changes + self._incidents.close())

    def states(self) -> dict[str, State]:
        learned = ((slot.entry, slot.scorer.state()) for slot in self.slots if slot.scorer)
        return {
            entry.name: State(state.arrays, {**state.values, "origin": entry.origin})
            for entry, state in learned
            if state.arrays or state.values
        }

    def status(self) -> Sequence[DetectorStatus]:
        return [_status(slot) for slot in self.slots]

    def _drain(self) -> None:
        self.gaze = Gaze()
        for slot in self.slots:
            if slot.scorer:
                slot.pending += slot.scorer.flush()


def _status(slot: Slot) -> DetectorStatus:
    name = slot.entry.name
    if slot.scorer is None:
        return DetectorStatus(name, "unavailable" if slot.problem else "loading", 0.0, slot.problem)
    progress = slot.scorer.progress()
    return DetectorStatus(name, "learning" if progress < 1 else "running", progress)
