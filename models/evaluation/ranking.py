"""ROC and precision-recall figures from runs of equal score, with a weight for each video."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True, eq=False)
class ScoreRuns:
    """One video's scores, and how many anomalous and normal frames have each. All `(runs,)`."""

    values: Floats
    anomalous: NDArray[np.int64]
    normal: NDArray[np.int64]


@dataclass(frozen=True, slots=True, eq=False)
class Curve:
    """The anomalous and normal frames that each step of a falling threshold lets in.

    A figure that the frames do not define is NaN.
    """

    anomalous: Floats
    normal: Floats

    def auc(self) -> float:
        """The chance that an anomalous frame outscores a normal one. A tie counts half."""
        pairs = self.anomalous.sum() * self.normal.sum()
        above = self.anomalous.cumsum() - self.anomalous / 2
        return float((above * self.normal).sum() / pairs) if pairs else math.nan

    def average_precision(self) -> float:
        if not (self.anomalous.any() and self.normal.any()):
            return math.nan
        return float((self.precision() * self.anomalous).sum() / self.anomalous.sum())

    def precision(self) -> Floats:
        found = self.anomalous.cumsum()
        return np.asarray(found / np.maximum(found + self.normal.cumsum(), 1))

    def recall(self) -> Floats:
        return np.asarray(self.anomalous.cumsum() / self.anomalous.sum())

    def false_positive_rate(self) -> Floats:
        return np.asarray(self.normal.cumsum() / self.normal.sum())


class Ranking:
    """Ranks runs of scores. It sorts once, so each resample of the videos costs one pass."""

    def __init__(self, videos: Sequence[ScoreRuns]) -> None:
        self._videos = count = len(videos)
        owners = np.repeat(np.arange(count), [len(runs.values) for runs in videos])
        anomalous = np.concatenate([runs.anomalous for runs in videos])
        normal = np.concatenate([runs.normal for runs in videos])
        _, levels = np.unique(-np.concatenate([r.values for r in videos]), return_inverse=True)
        # Neighbouring scores that no anomalous frame has are one step: no figure tells them apart.
        hit = np.bincount(levels, anomalous) > 0
        steps = np.concatenate([[0], (hit[1:] | hit[:-1]).cumsum()])[levels]
        cells, places = np.unique(steps * count + owners, return_inverse=True)
        self._steps, self._owners = np.divmod(cells, count)
        self._frames = np.bincount(places, anomalous), np.bincount(places, normal)

    def curve(self, weights: Floats | None = None) -> Curve:
        """`weights` says how many times each video counts: once, unless given."""
        times = (np.ones(self._videos) if weights is None else weights)[self._owners]
        anomalous, normal = (
            np.asarray(np.bincount(self._steps, frames * times), np.float64)
            for frames in self._frames
        )
        return Curve(anomalous, normal)
