"""One camera's tamper monitor, and one incident for each episode that it finds."""

from dataclasses import replace

from oddframe.models.detectors.base import State
from oddframe.models.features.motion import Motion
from oddframe.models.incidents import Change, Incident
from oddframe.models.memory import TAMPER_STATE, Memory
from oddframe.models.settings import Polygon
from oddframe.models.tamper.monitor import TamperMonitor, Verdict
from oddframe.models.video.clip import Clip, Span
from oddframe.models.zones import Cells

TAMPER = "tamper"


class Tampering:
    """An episode outlasts a gap: a camera that comes back still covered is the same alert."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._monitor, self._masks = memory.recall(TAMPER_STATE, TamperMonitor)
        self._open: Incident | None = None
        self._count = 0
        self._changes: list[Change] = []

    @property
    def problem(self) -> str | None:
        return self._open.label if self._open else None

    def push(
        self, clip: Clip, motion: Motion, masks: tuple[Polygon, ...], hidden: Cells | None
    ) -> Verdict:
        # Other masks make another picture. But a covered lens must not become the reference.
        if (view := repr(sorted(masks))) != self._masks and not self._open:
            self._monitor, self._masks = TamperMonitor(None), view
        verdict = self._monitor.push(clip, motion, hidden)
        self._follow(verdict, clip.span)
        return verdict

    def flush(self) -> None:
        self._monitor.flush()

    def shift(self, by_s: float) -> None:
        self._monitor.shift(by_s)
        self._open = self._open and self._open.shifted(by_s)

    def close(self) -> None:
        if self._open:
            self._changes.append(Change("closed", self._open, False))
            self._open = None

    def take_changes(self) -> list[Change]:
        changes, self._changes = self._changes, []
        return changes

    def state(self) -> State:
        return self._memory.stamped(self._monitor.state(), view=self._masks)

    def _follow(self, verdict: Verdict, span: Span) -> None:
        if verdict.problem is None:
            self.close()
        elif self._open is None:
            self._open = Incident(
                number=self._count,
                kind="tamper",
                detector=TAMPER,
                detectors=(TAMPER,),
                label=verdict.problem,
                reason=verdict.reason,
                start_s=min(verdict.since_s, span.end_s),
                opened_s=span.end_s,
                end_s=span.end_s,
                peak=1.0,
                peak_s=span.end_s,
                threshold=1.0,
                boxes=(),
            )
            self._count += 1
            self._changes.append(Change("opened", self._open, True))
        else:
            self._open = replace(self._open, end_s=span.end_s)
            if verdict.problem != self._open.label:
                self._open = replace(
                    self._open, label=verdict.problem, reason=verdict.reason, peak_s=span.end_s
                )
                self._changes.append(Change("updated", self._open, True))
