"""Small copies of a clip's frames, split into bands of detail, and how two of them compare.

Bands are compared tile by tile, by correlation. That is blind to brightness and contrast, even
where a lamp changes them differently across the picture.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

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
