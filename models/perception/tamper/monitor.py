"""Turns what each clip looks like into one camera's tamper episodes.

The last frame of each clip is compared with a running mean of the view, which learns nothing during
an episode. A turned camera's picture holds still or moves as a whole; one that does neither is a
crowd. Blind to: change that takes minutes, a replayed loop, and a camera covered from the start.
"""

from collections import Counter, deque
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.types import State
from oddframe.models.perception.motion import Motion
from oddframe.models.perception.tamper.freeze import FreezeCheck
from oddframe.models.perception.tamper.view import (
    KNOWN_CLIPS,
    TURN,
    ClipSummary,
    Plane,
    ReferenceView,
    ViewComparison,
    clarity,
    find_shift,
    likeness,
    summarise_clip,
)
from oddframe.models.video.clip import CLIP_FRAMES, CLIP_S, Clip

Problem = Literal["covered", "blurred", "frozen", "turned"]

# Five clips' ends span 6.4 s, which outlasts a passer-by, a lorry and a lens that hunts for focus.
CONFIRM_CLIPS = 5
# A camera that is turned back before it has held a new view for 13 s keeps what it had learned.
SETTLE_CLIPS = 8
# A camera that keeps moving has no view to lose, and must not be muted for ever: 30 s.
GIVE_UP_CLIPS = 19
# At a new address, one clip may be a passer-by close to the lens, or alike only by chance.
_TRIAL_CLIPS = 2
_ASLEEP_EVERY = 3
# Shares of a picture that are as they were a moment ago.
_MOSTLY, _PARTLY = 0.55, 0.3


@dataclass(frozen=True, slots=True)
class TamperStatus:
    """The tamper monitor's judgement of one clip.

    `problem` is set for as long as the alert should be open, and began at `since_s`.
    `doubtful`: the clip looks tampered with, whether or not that is confirmed yet.
    `elsewhere`: a doubtful clip is a clear and steady picture of another view. Only detectors
    that have learned the view need to pass over it.
    `blurred`: the lens is known to be blurred, and this clip shows nothing worse.
    `stalled`: the picture is clear, and has stopped or seems to have.
    `relearn` is true once, when a turned camera has settled on its new view.
    """

    problem: Problem | None = None
    since_s: float = 0.0
    reason: str = ""
    doubtful: bool = False
    relearn: bool = False
    elsewhere: bool = False
    blurred: bool = False
    stalled: bool = False


@dataclass(slots=True, eq=False)
class _Absence:
    """From the first clip that did not show the known view, until it is back or replaced."""

    since_s: float
    signs: deque[Problem]
    problem: Problem | None = None
    reason: str = ""
    turned_clips: int = 0
    steady_clips: int = 0
    busy_clips: int = 0


class TamperMonitor:
    """Judges whether one camera is covered, blurred, frozen or turned. Causal, and of fixed size.

    Raises `UserError` if the state is not a monitor's.
    """

    def __init__(self, state: State | None) -> None:
        empty = state is None or not (state.arrays or state.values)
        self._view = ReferenceView(None if empty else state)
        self._size = state.values.get("size") if state else None
        self._freeze = FreezeCheck()
        self._absence: _Absence | None = None
        self._edges: Plane | None = None
        self._stalled = False
        self._asleep_clips = 0
        self._status = TamperStatus()
        self.on_trial = False
        # A trial's clips, by whether they show another view.
        self._votes = Counter[bool]()

    def push(
        self, clip: Clip, motion: Motion, hidden: NDArray[np.bool_] | None = None
    ) -> TamperStatus:
        """`hidden` marks the cells of `motion`'s grid that lie under a privacy mask."""
        slots = [s for s in range(clip.context, CLIP_FRAMES) if s == 0 or motion.measured[s]]
        if not slots or (clip.offsets_s[-1] < -0.05 and len(slots) == 1):
            # No new frame has come, which is no evidence either way.
            return replace(self._status, relearn=False)
        if clip.asleep:
            self._asleep_clips += 1
            # It shows the view that was last judged, and only slow changes of light are to learn.
            idle = self._status == TamperStatus() and not (self.on_trial or self._freeze.running)
            if idle and self._view.known and self._asleep_clips % _ASLEEP_EVERY != 1:
                return self._status
            slots = slots[-1:]
        else:
            self._asleep_clips = 0
        summary = summarise_clip(clip, slots, hidden)
        self._status = self._judge(clip, summary)
        self._edges = summary.edges
        return self._status

    def flush(self) -> None:
        """At a gap. An episode goes on across it, or each dropped clip would restart the wait."""
        self._freeze.flush()

    def moved(self) -> None:
        """The camera has a new address, and is `on_trial` until its picture shows what it is.

        Another view is adopted with `relearn`, and is no tampering.
        """
        self.on_trial = True

    def shift(self, by_s: float) -> None:
        self._status = replace(self._status, since_s=self._status.since_s + by_s)
        if self._absence:
            self._absence.since_s += by_s

    def state(self) -> State:
        state = self._view.state()
        return State(state.arrays, {**state.values, "size": self._size})

    def _judge(self, clip: Clip, summary: ClipSummary) -> TamperStatus:
        size = f"{clip.width}x{clip.height}"
        if self.on_trial and (status := self._try_view(summary, size)):
            return status
        if size != self._size and self._absence is None:
            # Another stream of one camera may be cropped and sharpened differently.
            self._view, self._freeze, self._size = ReferenceView(), FreezeCheck(), size
        compared = self._view.compare(summary, lost=self._absence is not None)
        if compared is None or compared.kind == "same":
            return self._present(clip, summary, judged=compared is not None)
        self._freeze, self._stalled = FreezeCheck(), False
        if not self._view.known:
            self._adopt(summary)
            return TamperStatus()
        absence = self._absence = self._absence or _Absence(
            clip.span.start_s, deque(maxlen=CONFIRM_CLIPS)
        )
        if compared.kind in ("covered", "blurred"):
            absence.turned_clips = absence.steady_clips = absence.busy_clips = 0
            return self._absent(absence, compared.kind, compared.reason)
        return self._elsewhere(absence, summary, compared)

    def _try_view(self, summary: ClipSummary, size: str) -> TamperStatus | None:
        """None if the clip is to be judged as usual: a covered lens is tampering at any address."""
        compared = (
            self._view.compare(summary, lost=False, on_trial=True)
            if self._view.known
            else ViewComparison("other")
        )
        kind, resized = compared.kind if compared else "same", size != self._size
        # Plain ground is blank beside a detailed view, but only a cover is blank by any measure.
        if kind == "covered" and (resized or not summary.is_blank()):
            kind = "other"
        # A smaller stream of the same view looks blurred.
        if kind in ("covered", "blurred") and not resized:
            self._votes.clear()
            return None
        foreign = kind in ("shifted", "other")
        self._votes[foreign] += 1
        if self._votes[foreign] < _TRIAL_CLIPS:
            return TamperStatus(doubtful=True) if foreign else replace(self._status, relearn=False)
        self.on_trial, self._votes = False, Counter()
        if not foreign:
            return None
        self._adopt(summary)
        self._freeze, self._size = FreezeCheck(), size
        return TamperStatus(doubtful=True, relearn=True)

    def _present(self, clip: Clip, summary: ClipSummary, judged: bool) -> TamperStatus:
        # The clip in which the view comes back still holds the cloth, or the jump.
        returning = self._status.doubtful and (self._absence is not None or self._stalled)
        if not returning:
            self._view.learn(summary)
        self._absence, self._stalled = None, False
        if not judged:
            self._freeze = FreezeCheck()
            return TamperStatus()
        still = self._freeze.push(summary, asleep=clip.asleep)
        if still is None or not still.suspected:
            return TamperStatus(doubtful=returning)
        self._stalled = True
        if not still.frozen:
            return TamperStatus(doubtful=True, stalled=True)
        if self._status.problem == "frozen":
            return self._status
        since_s = clip.span.end_s - still.clips * CLIP_S
        return TamperStatus("frozen", since_s, still.reason, True, stalled=True)

    def _elsewhere(
        self, absence: _Absence, summary: ClipSummary, compared: ViewComparison
    ) -> TamperStatus:
        movement = _movement(summary.edges, summary.earlier_edges(0.5))
        busy = movement == "busy" and compared.kind != "shifted"
        absence.busy_clips = absence.busy_clips + 1 if busy else 0
        # The first busy clip may hold the turn itself. More are a crowd, or something close by.
        if absence.busy_clips > 1 and absence.problem is None:
            absence.signs.clear()
            absence.turned_clips = absence.steady_clips = 0
            if absence.busy_clips >= GIVE_UP_CLIPS:
                self._adopt(summary)
            return TamperStatus()
        held = self._edges is not None and _movement(summary.edges, self._edges) == "none"
        absence.steady_clips = absence.steady_clips + 1 if held else 1
        absence.turned_clips += 1
        status = self._absent(absence, "turned", compared.reason)
        settled = absence.steady_clips >= SETTLE_CLIPS
        if settled or absence.turned_clips >= GIVE_UP_CLIPS:
            self._adopt(summary, KNOWN_CLIPS if settled else 1)
            return replace(status, relearn=True)
        return replace(status, elsewhere=movement == "none")

    def _absent(self, absence: _Absence, sign: Problem, reason: str) -> TamperStatus:
        absence.signs.append(sign)
        votes = Counter(absence.signs)[sign]
        # A problem changes its name only when every recent clip agrees on another.
        needed = CONFIRM_CLIPS if absence.problem else CONFIRM_CLIPS // 2 + 1
        if len(absence.signs) == CONFIRM_CLIPS and votes >= needed and sign != absence.problem:
            absence.problem, absence.reason = sign, reason
        if absence.problem is None:
            return TamperStatus(doubtful=True)
        blurred = sign == absence.problem == "blurred"
        return TamperStatus(absence.problem, absence.since_s, absence.reason, True, blurred=blurred)

    def _adopt(self, summary: ClipSummary, clips: int = 1) -> None:
        self._view, self._absence = ReferenceView(), None
        for _ in range(clips):
            self._view.learn(summary)


def _movement(edges: Plane, earlier: Plane) -> Literal["none", "pan", "busy"]:
    """Whether the camera is at rest, moves as a whole, or has nothing in view that holds still."""
    weights = clarity(edges)
    here = likeness(edges, earlier, weights)
    if here > _MOSTLY:
        return "none"
    shift, there = find_shift(edges, earlier, weights)
    if there > _MOSTLY:
        return "pan" if shift >= TURN else "none"
    return "none" if here > _PARTLY else "busy"
