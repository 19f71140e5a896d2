"""What a labelled video holds, be it a file, a folder of frames or precomputed features."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.video import LabelledVideo
from oddframe.models.video.clip import Clip, Span
from oddframe.models.video.files import (
    VideoError,
    frame_files,
    frame_times,
    read_clips,
    read_frame_clips,
)

# What I3D and C3D extractors take for one row.
ROW_FRAMES = 16

MAX_BYTES = 4 * 2**30
_CROP_COUNTS = (1, 2, 3, 5, 10)


def clips_of(video: LabelledVideo, *, sleeps: bool = False) -> Iterator[Clip]:
    """What is scored `sleeps`, as a camera does. Training needs a still view's noise."""
    if video.features:
        raise UserError(
            f"{video.path} holds precomputed features, and this needs pictures. "
            "Give a data set of videos or frames."
        )
    if video.path.is_dir():
        return read_frame_clips(video.path, video.fps)
    return read_clips(video.path, sleeps=sleeps)


def times_of(video: LabelledVideo) -> NDArray[np.float64]:
    """Every frame's time from the first, `(frames,)`."""
    if video.features:
        frames = video.frames or ROW_FRAMES * len(open_features(video.path))
    elif video.path.is_dir():
        frames = len(frame_files(video.path))
    else:
        return frame_times(video.path)
    return np.arange(frames, dtype=np.float64) / video.fps


def rows_of(video: LabelledVideo) -> NDArray[np.float32]:
    """Precomputed features, `(rows, width)`: crops averaged, and streams side by side."""
    streams = [read_features(path) for path in video.features]
    lengths = [len(stream) for stream in streams]
    # Flow has one frame fewer than its video, which can cost it the last row.
    if max(lengths) - min(lengths) > 1:
        raise UserError(
            f"{' and '.join(map(str, video.features))} have {' and '.join(map(str, lengths))} "
            "rows. Extract both streams alike."
        )
    padded = [np.pad(rows, ((0, max(lengths) - len(rows)), (0, 0)), "edge") for rows in streams]
    return np.concatenate(padded, axis=1)


def row_spans(video: LabelledVideo, rows: int) -> list[Span]:
    """The rows share the video evenly. Where its length is unknown, each is 16 frames."""
    frames = video.frames or ROW_FRAMES * rows
    edges_s = [row * frames / rows / video.fps for row in range(rows + 1)]
    return [Span(start_s, end_s) for start_s, end_s in pairwise(edges_s)]


def content_key(video: LabelledVideo) -> str:
    """Equal for videos that give the same clips or rows, whatever their names and labels."""
    if video.features or not video.path.is_dir():
        return digest(video.features or [video.path])
    return digest(frame_files(video.path), f"{float(video.fps)!r} fps")


def digest(files: Iterable[Path], salt: str = "") -> str:
    """SHA-256 over the files' bytes, in order."""
    whole = hashlib.sha256(salt.encode())
    for path in files:
        try:
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise VideoError(path, f"it cannot be read ({error.strerror})") from None
    return whole.hexdigest()


def normal_clips(video: LabelledVideo) -> Iterator[Clip]:
    """Those that touch no event."""
    for clip in clips_of(video):
        if not video.truth(clip.span.start_s + clip.offsets_s).any():
            yield clip
    video.check_length(clip.span.end_s)


def open_array(path: Path) -> NDArray[Any]:
    """Mapped rather than read. A pickle cannot be mapped, so none is ever loaded."""
    try:
        array: NDArray[Any] = np.lib.format.open_memmap(path, "r")
    except OSError as error:
        raise UserError(f"{path}: it cannot be read ({error.strerror}).") from None
    except Exception:  # The header is Python source, and its parser raises many kinds.
        raise UserError(
            f"{path}: it is cut off, a pickle or not a .npy file. "
            "Save one array of numbers with numpy.save."
        ) from None
    if array.dtype.kind not in "biuf":
        raise UserError(f"{path}: it holds {array.dtype}, not numbers.")
    if array.nbytes > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES >> 30} GB. Split the video.")
    return array


def open_features(path: Path) -> NDArray[Any]:
    """`(rows, crops, width)`, not yet read."""
    array = open_array(path)
    shaped = array[:, None] if array.ndim == 2 else array
    # Counting the crops tells (10, T, D), which some tools write, from (T, 10, D).
    if shaped.ndim != 3 or not shaped.size or shaped.shape[1] not in _CROP_COUNTS:
        raise UserError(
            f"{path}: its shape is {array.shape}. Features are (rows, width), or "
            "(rows, crops, width) with 1, 2, 3, 5 or 10 crops."
        )
    return shaped


def read_features(path: Path) -> NDArray[np.float32]:
    """`(rows, width)`, finite, with the crops averaged."""
    with np.errstate(over="ignore", invalid="ignore"):
        rows = np.asarray(open_features(path).mean(axis=1, dtype=np.float32))
    if len(bad := np.flatnonzero(~np.isfinite(rows).all(axis=1))):
        raise UserError(f"{path}: row {bad[0]} has NaN or infinity. Extract it again.")
    return rows
