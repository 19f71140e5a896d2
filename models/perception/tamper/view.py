"""The view that a camera usually has, and how one picture departs from it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from oddframe.models.core.errors import UserError
from oddframe.models.core.types import State
from oddframe.models.perception.tamper.summary import (
    SIZE,
    TILES,
    ClipSummary,
    Plane,
    alike,
    band,
    clarity,
    contrast,
    find_shift,
    likeness,
    tiled,
)

# A view is known once this many clips in a row have shown it.
KNOWN_CLIPS = 3
# The view follows slow change with this time constant: 48 s.
_MEMORY_CLIPS = 30
# In clear tiles. With fewer, as in fog or the dark, there is nothing to lose sight of.
_MIN_CLARITY = 2.0
# Shares of the view that are still there: under which it may have moved, been covered or been
# replaced, and the last again where less of it can be expected.
_WHOLE, _COVERED, _REPLACED, _UNRELATED = 0.8, 0.35, 0.2, 0.15
# As a share of the picture's side. Less is shake, or too little to matter.
TURN = 0.04
# Fine detail against the usual, both as a ratio to the edges.
_SOFT = 0.6
# A lost view must be this much clear of the limits to be back, so that an episode cannot flap.
_MARGIN = 1.2
# Correlation of large shapes, which a blur leaves and a cover does not.
_SAME_SHAPES = 0.6
# A tile is blank under this share of the usual contrast, kept between these grey levels.
_BLANK_SHARE, _BLANK = 0.25, (0.3, 1.0)
# The folds of a bright sheet have this much contrast for each grey level.
_FOLDS = 0.0035
_MOSTLY_BLANK = 0.55
# In grey levels of contrast.
_STRONG = 6.0


@dataclass(frozen=True, slots=True)
class ViewComparison:
    """How a picture compares with the known view. `other` is a clear one of something else."""

    kind: Literal["same", "covered", "blurred", "shifted", "other"]
    reason: str = ""


class ReferenceView:
    """Running means of the picture, of each tile's sharpness, and of how often it is in sight."""

    def __init__(self, state: State | None = None) -> None:
        self._picture = np.zeros(SIZE[::-1], np.float32)
        self._sharpness = np.zeros(TILES[::-1], np.float32)
        self._in_sight = np.ones(TILES[::-1], np.float32)
        self._clips, self._grey = 0, False
        if state is not None:
            self._restore(state)

    @property
    def known(self) -> bool:
        return self._clips >= KNOWN_CLIPS

    def state(self) -> State:
        arrays = {
            "picture": self._picture,
            "sharpness": self._sharpness,
            "in_sight": self._in_sight,
        }
        return State(arrays, {"clips": self._clips, "grey": self._grey})

    def learn(self, glance: ClipSummary) -> None:
        if self._grey != glance.grey:
            # Infrared shows another picture, which is then learned quickly.
            self._clips, self._grey = min(self._clips, KNOWN_CLIPS), glance.grey
        self._clips = min(self._clips + 1, _MEMORY_CLIPS)
        rate = np.float32(1 / self._clips)
        if self._clips > 1:
            in_sight = alike(self._edges(glance), glance.edges)
            self._in_sight = self._in_sight + rate * (in_sight - self._in_sight)
        picture = glance.background() if self._clips > 1 else glance.picture
        self._picture = self._picture + rate * (picture - self._picture)
        self._sharpness = self._sharpness + rate * (glance.sharpness - self._sharpness)

    def compare(self, glance: ClipSummary, lost: bool) -> ViewComparison | None:
        """None if the view has too little in it to tell."""
        edges = self._edges(glance)
        weights = clarity(edges) * self._in_sight
        if weights.sum() < _MIN_CLARITY:
            return None
        left = likeness(edges, glance.edges, weights)
        if left < _WHOLE:
            shift, there = find_shift(edges, glance.edges, weights)
            if shift < TURN:
                left = max(left, there)
            elif there > max(0.6, left + 0.2):
                return ViewComparison(
                    "shifted", f"the view has moved by {shift:.0%} of the picture"
                )
        margin = _MARGIN if lost else 1.0
        # Only strong edges show a blur: what is left of a faint one is the codec's noise.
        strong = np.minimum(contrast(edges), _STRONG) ** 2 * self._in_sight
        focus = float(np.exp(_median(glance.sharpness - self._sharpness, strong)))
        hidden = left < _COVERED * margin
        if focus < _SOFT * margin and (not hidden or self._shapes(glance) > _SAME_SHAPES):
            return ViewComparison("blurred", f"the picture has {focus:.0%} of its usual sharpness")
        if hidden and (blank := self._blank(edges, glance)) > _MOSTLY_BLANK:
            return ViewComparison("covered", f"{blank:.0%} of the view is blank")
        # A first picture is full of passers-by, and infrared leaves less of a view than a lamp.
        lenient = not self.known or glance.grey != self._grey
        if left < (_UNRELATED if lenient else _REPLACED * margin):
            return ViewComparison("other", "the camera shows a different view")
        return ViewComparison("same")

    def _edges(self, glance: ClipSummary) -> Plane:
        return band(self._picture, 0.7, 2.0) * glance.visible

    def _shapes(self, glance: ClipSummary) -> float:
        known, seen = (band(p, 2, 6) * glance.visible for p in (self._picture, glance.picture))
        return float((known * seen).sum() / (np.linalg.norm(known) * np.linalg.norm(seen) + 1e-3))

    def _blank(self, edges: Plane, glance: ClipSummary) -> float:
        shown = tiled(glance.visible) > 0.25
        usual = _median(contrast(edges), clarity(edges))
        floor = np.maximum(_FOLDS * tiled(glance.picture), np.clip(_BLANK_SHARE * usual, *_BLANK))
        blank = contrast(glance.edges) < floor
        return float((blank & shown).sum() / max(1, shown.sum()))

    def _restore(self, state: State) -> None:
        clips, shapes = state.values.get("clips"), self.state().arrays
        if not (
            isinstance(clips, int)
            and 0 <= clips <= _MEMORY_CLIPS
            and all(np.shape(state.arrays.get(name, ())) == a.shape for name, a in shapes.items())
        ):
            raise UserError("The saved state is not the tamper monitor's. Delete it to start anew.")
        self._picture, self._sharpness, self._in_sight = (
            state.arrays[name].astype(np.float32) for name in shapes
        )
        self._clips, self._grey = clips, bool(state.values.get("grey"))


def _median(values: Plane, weights: Plane) -> float:
    order = np.argsort(values, axis=None)
    below = np.cumsum(weights.ravel()[order])
    return float(values.ravel()[order[np.searchsorted(below, below[-1] / 2)]])
