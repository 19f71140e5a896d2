"""The view that a camera usually has, and how one picture departs from it.

Small copies of a clip's frames are split into bands of detail, which are compared tile by tile, by
correlation. That is blind to brightness and contrast, even where a lamp changes them differently
across the picture.
"""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.errors import UserError
from oddframe.models.core.types import State
from oddframe.models.video.clip import Clip

Plane = NDArray[np.float32]

# Columns and rows. Every view is stretched to these, whatever its aspect.
FINE_SIZE = (160, 96)
SIZE = (80, 48)
TILES = (10, 6)
_THUMB_MAX_SIDE = 240
# A tile's correlation at which it shows the same thing.
_ALIKE = 0.55
# A tile counts in full from this much contrast, in grey levels.
_CLEAR_CONTRAST = 1.5
# Mean distance of the chroma from neutral, under which a picture has no colour.
_GREY_CHROMA = 1.0
_TAPER = np.outer(np.hanning(SIZE[1] + 2)[1:-1], np.hanning(SIZE[0] + 2)[1:-1]) ** 0.25

# A view is known once this many clips in a row have shown it.
KNOWN_CLIPS = 3
# The view follows slow change with this time constant: 48 s.
_MEMORY_CLIPS = 30
# In clear tiles. With fewer, as in fog or the dark, there is nothing to lose sight of.
_MIN_CLARITY = 2.0
# Shares of the view that are still there: under which it may have moved, been covered or been
# replaced, and the last again where less of it can be expected.
_WHOLE, _COVERED, _REPLACED, _UNRELATED = 0.8, 0.35, 0.2, 0.15
# At a new address. Unrelated views share up to a fifth by chance, and one view half or more.
_ON_TRIAL = 0.3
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
# With no view to go by. Under this lie most tiles of a cover, and a third of bare asphalt.
_BLANK_ALONE = 0.5
# In grey levels of contrast.
_STRONG = 6.0


@dataclass(frozen=True, slots=True, eq=False)
class ClipSummary:
    """A summary of how a clip ends.

    `thumbs` is uint8 `(frames, height, width)`: the clip's new frames, at under 240 pixels.
    `visible` is 1 where no privacy mask reaches and else 0. It, `picture` and the picture's
    `edges` have `SIZE`. `sharpness` is each tile's log ratio of fine detail to edges.
    """

    thumbs: NDArray[np.uint8]
    visible: Plane
    picture: Plane
    edges: Plane
    sharpness: Plane
    grey: bool

    def background(self) -> Plane:
        """The median of the first, middle and last frames, which leaves out most who walk by."""
        first, middle, last = self.thumbs[[0, len(self.thumbs) // 2, -1]]
        return resized(np.clip(last, np.minimum(first, middle), np.maximum(first, middle)), SIZE)

    def blank_share(self, least_contrast: float) -> float:
        """Of the visible tiles, those with less contrast than this, or than a sheet's folds."""
        shown = tiled(self.visible) > 0.25
        blank = contrast(self.edges) < np.maximum(_FOLDS * tiled(self.picture), least_contrast)
        return float((blank & shown).sum() / max(1, shown.sum()))

    def is_blank(self) -> bool:
        """By itself, with no view to compare it with."""
        return self.blank_share(_BLANK_ALONE) > _MOSTLY_BLANK

    def earlier_edges(self, share: float) -> Plane:
        """The edges at that share of the way through the clip."""
        thumb = self.thumbs[round(share * (len(self.thumbs) - 1))]
        return band(resized(thumb, SIZE), 0.7, 2.0) * self.visible


def summarise_clip(clip: Clip, slots: list[int], hidden: NDArray[np.bool_] | None) -> ClipSummary:
    thumbs = np.stack([_thumb(clip.luma(slot)) for slot in slots], dtype=np.uint8)
    visible = np.ones(SIZE[::-1], np.float32)
    if hidden is not None:
        # A mask's border is the strongest edge in view, and stays whatever befalls the lens.
        visible[cv2.dilate(resized(hidden, SIZE), np.ones((9, 9), np.uint8)) > 0] = 0
    large = resized(thumbs[-1], FINE_SIZE)
    picture = resized(large, SIZE)
    edges = band(picture, 0.7, 2.0) * visible
    fine = _fine_energy(large, visible)
    if len(thumbs) > 1:
        # Noise is fine detail too, and would pass for focus. It differs between frames, as shaking
        # detail also does, but is in the plainest tiles as well.
        flicker = _fine_energy(large - resized(thumbs[-2], FINE_SIZE), visible)
        shown = tiled(visible) >= tiled(visible).max() - 0.1
        noise = min(np.quantile(flicker[shown], 0.25) / 2, fine[shown].min())
        fine = np.maximum(fine - noise, fine / 20)
    sharpness = (np.log((fine + 0.01) / (tiled(edges * edges) + 0.01)) / 2).astype(np.float32)
    chroma = clip.frames[slots[-1], clip.height :: 4, ::4]
    grey = bool(np.abs(chroma - np.float32(128)).mean() < _GREY_CHROMA)
    return ClipSummary(thumbs, visible, picture, edges, sharpness, grey)


def resized(plane: NDArray[np.generic], size: tuple[int, int]) -> Plane:
    floats = plane.astype(np.float32, copy=False)
    return np.asarray(cv2.resize(floats, size, interpolation=cv2.INTER_AREA), np.float32)


def tiled(plane: Plane) -> Plane:
    return resized(plane, TILES)


def band(picture: Plane, finest: float, coarsest: float) -> Plane:
    """The detail between two Gaussian blurs, whose deviations are in pixels."""
    fine, coarse = (cv2.GaussianBlur(picture, (0, 0), sigma) for sigma in (finest, coarsest))
    return np.asarray(fine - coarse, np.float32)


def contrast(edges: Plane) -> Plane:
    return np.sqrt(tiled(edges * edges))


def clarity(edges: Plane) -> Plane:
    """How much each tile has to be known by, 0..1."""
    return (tiled(edges * edges) / np.float32(_CLEAR_CONTRAST**2)).clip(max=1)


def alike(known: Plane, seen: Plane) -> NDArray[np.bool_]:
    """The tiles in which two bands show the same thing."""
    return tiled(known * seen) > _ALIKE * contrast(known) * contrast(seen) + 1e-4


def likeness(known: Plane, seen: Plane, weights: Plane) -> float:
    """The weighted share of tiles that are alike."""
    return float(weights[alike(known, seen)].sum() / max(weights.sum(), 1e-6))


def find_shift(known: Plane, seen: Plane, weights: Plane) -> tuple[float, float]:
    """How far the picture has most likely moved, as a share of its side, and the likeness there."""
    columns, rows = SIZE

    def spectrum(edges: Plane) -> cv2.typing.MatLike:
        # Compressed, so that no one bright thing decides; padded, so that nothing wraps round.
        padded = np.zeros((2 * rows, 2 * columns), np.float32)
        padded[:rows, :columns] = np.tanh(edges / (np.abs(edges).mean() + 1e-3)) * _TAPER
        return cv2.dft(padded)

    product = cv2.mulSpectrums(spectrum(seen), spectrum(known), 0, conjB=True)
    peak = cv2.minMaxLoc(cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT))[3]
    x, y = ((at + side) % (2 * side) - side for at, side in zip(peak, SIZE, strict=True))
    back = np.array([[1.0, 0, -x], [0, 1, -y]])
    moved, shared = (
        np.asarray(cv2.warpAffine(plane, back, SIZE), np.float32)
        for plane in (seen, np.ones_like(seen))
    )
    overlap = weights * (tiled(shared) > 0.7)
    found = likeness(known, moved, overlap) if overlap.sum() > weights.sum() / 4 else 0.0
    return max(abs(x) / columns, abs(y) / rows), found


def _thumb(luma: NDArray[np.uint8]) -> cv2.typing.MatLike:
    # Halving is many times faster than resizing by any other factor.
    thumb: cv2.typing.MatLike = luma
    while max(thumb.shape) >= _THUMB_MAX_SIDE and min(thumb.shape) >= 2:
        rows, columns = (side // 2 for side in thumb.shape)
        even = thumb[: 2 * rows, : 2 * columns]
        thumb = cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA)
    return thumb


def _fine_energy(large: Plane, visible: Plane) -> Plane:
    fine = large - cv2.GaussianBlur(large, (5, 5), 0.8)
    return tiled(resized(fine * fine, SIZE) * visible)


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

    def learn(self, summary: ClipSummary) -> None:
        if self._grey != summary.grey:
            # Infrared shows another picture, which is then learned quickly.
            self._clips, self._grey = min(self._clips, KNOWN_CLIPS), summary.grey
        self._clips = min(self._clips + 1, _MEMORY_CLIPS)
        rate = np.float32(1 / self._clips)
        if self._clips > 1:
            in_sight = alike(self._edges(summary), summary.edges)
            self._in_sight = self._in_sight + rate * (in_sight - self._in_sight)
        picture = summary.background() if self._clips > 1 else summary.picture
        self._picture = self._picture + rate * (picture - self._picture)
        self._sharpness = self._sharpness + rate * (summary.sharpness - self._sharpness)

    def compare(
        self, summary: ClipSummary, lost: bool, *, on_trial: bool = False
    ) -> ViewComparison | None:
        """None if the view has too little in it to tell."""
        edges = self._edges(summary)
        weights = clarity(edges) * self._in_sight
        if weights.sum() < _MIN_CLARITY:
            return None
        left = likeness(edges, summary.edges, weights)
        if left < _WHOLE:
            shift, there = find_shift(edges, summary.edges, weights)
            if shift < TURN:
                left = max(left, there)
            elif there > max(0.6, left + 0.2):
                return ViewComparison(
                    "shifted", f"the view has moved by {shift:.0%} of the picture"
                )
        margin = _MARGIN if lost else 1.0
        # Only strong edges show a blur: what is left of a faint one is the codec's noise.
        strong = np.minimum(contrast(edges), _STRONG) ** 2 * self._in_sight
        focus = float(np.exp(_median(summary.sharpness - self._sharpness, strong)))
        hidden = left < _COVERED * margin
        if focus < _SOFT * margin and (not hidden or self._shapes(summary) > _SAME_SHAPES):
            return ViewComparison("blurred", f"the picture has {focus:.0%} of its usual sharpness")
        if hidden and (blank := self._blank(edges, summary)) > _MOSTLY_BLANK:
            return ViewComparison("covered", f"{blank:.0%} of the view is blank")
        # A first picture is full of passers-by, and infrared leaves less of a view than a lamp.
        lenient = not self.known or summary.grey != self._grey
        least = _UNRELATED if lenient else _REPLACED * margin
        if left < (_ON_TRIAL if on_trial else least):
            return ViewComparison("other", "the camera shows a different view")
        return ViewComparison("same")

    def _edges(self, summary: ClipSummary) -> Plane:
        return band(self._picture, 0.7, 2.0) * summary.visible

    def _shapes(self, summary: ClipSummary) -> float:
        known, seen = (band(p, 2, 6) * summary.visible for p in (self._picture, summary.picture))
        return float((known * seen).sum() / (np.linalg.norm(known) * np.linalg.norm(seen) + 1e-3))

    def _blank(self, edges: Plane, summary: ClipSummary) -> float:
        usual = _median(contrast(edges), clarity(edges))
        return summary.blank_share(np.clip(_BLANK_SHARE * usual, *_BLANK))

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
