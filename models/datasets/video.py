"""A labelled video, whichever layout it came from, and the faults found in its data set."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.errors import UserError

NORMAL = "normal"
# The label of an event whose data set does not name it.
ANOMALY = "anomaly"
DEFAULT_FPS = 30.0
# Over a month at that rate.
MAX_FRAMES = 100_000_000
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Published labels often end a frame or two after their video.
_OVERRUN_S = 1.0
# Labels are typed to the millisecond, so 8.967 means the frame at 8.96667.
_ROUNDING_S = 0.001


@dataclass(frozen=True, slots=True)
class LabelledEvent:
    """A labelled interval, or a whole video. `place` is the file and line that state it."""

    label: str
    start_s: float
    end_s: float
    place: str


@dataclass(frozen=True, slots=True)
class LabelledVideo:
    """A labelled video. `split` is empty in a data set that has no splits: the video then serves
    for either.

    `path` is a video file or a folder of frames. A video that comes as precomputed `features` has
    one `.npy` file for each stream, and `path` is the first.

    `fps` times frames and features; a video file has its own timestamps. `frames` is how many
    frames the labels say that it has, or 0 where they do not say.
    """

    path: Path
    split: str
    camera: str
    events: tuple[LabelledEvent, ...]
    features: tuple[Path, ...] = ()
    fps: float = DEFAULT_FPS
    frames: int = 0

    def truth(self, times_s: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Which of these times lie in an event."""
        inside = np.zeros(len(times_s), bool)
        for event in self.events:
            inside |= (times_s + _ROUNDING_S >= event.start_s) & (
                times_s + _ROUNDING_S < event.end_s
            )
        return inside

    def check_length(self, length_s: float) -> None:
        if misfits := self.misfits(length_s):
            raise UserError(misfits[0])

    def misfits(self, length_s: float) -> list[str]:
        """A message for each label that cannot belong to a video of this length."""
        if self.frames and abs(self.frames / self.fps - length_s) > _OVERRUN_S:
            return [
                f"{self.path} has about {round(length_s * self.fps)} frames, but its labels are "
                f"for {self.frames}. Is it complete, and at its published frame rate?"
            ]
        advice = "Times are in seconds, not frames."
        if self.features and not self.frames:
            advice = "That is at 16 frames a row: state its `frames` and `fps` in a labels.csv."
        return [
            f"{event.place}: the interval lies outside {self.path.name}, which lasts "
            f"{length_s:.2f} s. {advice}"
            for event in self.events
            if event.start_s >= length_s or length_s + _OVERRUN_S < event.end_s < math.inf
        ]


def throughout(label: str, place: str) -> tuple[LabelledEvent, ...]:
    """The events of a video that is labelled as a whole."""
    return () if label == NORMAL else (LabelledEvent(label, 0.0, math.inf, place),)


def from_frames(label: str, first: int, last: int, fps: float, place: str) -> LabelledEvent:
    """Frames as MATLAB numbers them: from 1, with the last included."""
    if not 0 <= first <= last or not last:
        raise UserError(f"{place}: frames {first} to {last} are no interval. Put the first first.")
    return LabelledEvent(label, max(0, first - 1) / fps, last / fps, place)


def from_flags(flags: NDArray[np.bool_], fps: float, place: str) -> tuple[LabelledEvent, ...]:
    """An event for each run of flagged frames."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return tuple(
        LabelledEvent(ANOMALY, start / fps, end / fps, place) for start, end in edges.tolist()
    )


def select(
    videos: Sequence[LabelledVideo], split: str, camera: str | None = None
) -> list[LabelledVideo]:
    chosen = [video for video in videos if video.split in (split, "")]
    if not chosen:
        raise UserError(f"The data set has no video in the {split} split.")
    if camera is None or not any(video.camera for video in chosen):
        return chosen
    if own := [video for video in chosen if video.camera == camera.casefold()]:
        return own
    names = ", ".join(sorted({video.camera for video in chosen}))
    raise UserError(f"The {split} split has no camera {camera!r}. It has: {names}.")


@dataclass(slots=True)
class Findings:
    """A data set's faults. `errors` make it unfit; `warnings` say what was assumed or left out."""

    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Bad input in the block is noted, and the work goes on after the block."""
        try:
            yield
        except UserError as error:
            self.errors.append(str(error))
        except OSError as error:
            self.errors.append(f"{error.filename}: {error.strerror}.")
