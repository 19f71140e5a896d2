"""MCR's multi-scale means, in their causal form."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# The paper's windows, in clips, and a window of 1: without it, a short incident is averaged away.
SCALES = (1, 3, 5, 7)


class TrailingMeans:
    """Means of the latest values, one for each window. Empty places count only if `padded`, as 0.

    >>> means = TrailingMeans((1, 2))
    >>> [means.push(value).tolist() for value in (1.0, 0.0, 0.0)]
    [[1.0, 1.0], [0.0, 0.5], [0.0, 0.0]]
    >>> TrailingMeans((1, 2), padded=True).push(1.0).tolist()
    [1.0, 0.5]
    """

    def __init__(self, windows: tuple[int, ...] = SCALES, *, padded: bool = False) -> None:
        self._windows, self._padded = windows, padded
        self._recent: deque[float | NDArray[np.float64]] = deque(maxlen=max(windows))

    def push(self, value: float | NDArray[np.float64]) -> NDArray[np.float64]:
        self._recent.append(value)
        recent = np.array(self._recent)
        if self._padded:
            return np.array([recent[-window:].sum(0) / window for window in self._windows])
        return np.array([recent[-window:].mean(0) for window in self._windows])

    def clear(self) -> None:
        self._recent.clear()


def sigmoid(x: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.exp(-np.logaddexp(0, -x))


def centred_means(values: Sequence[float], windows: tuple[int, ...]) -> NDArray[np.float64]:
    """`(windows, values)`, for odd windows. It reads later values, so it cannot run live.

    >>> centred_means([3.0, 0.0, 0.0], (3,)).tolist()
    [[1.5, 1.0, 0.0]]
    """
    means = []
    for window in windows:
        kernel, middle = np.ones(window), slice(window // 2, window // 2 + len(values))
        counts = np.convolve(np.ones(len(values)), kernel)
        means.append((np.convolve(values, kernel) / counts)[middle])
    return np.array(means)
