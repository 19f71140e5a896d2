"""Folders of frames as clips."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from oddframe.models.video.clip import Clip
from oddframe.models.video.decoder import Picture
from oddframe.models.video.files import VideoError
from oddframe.models.video.jpeg import decode_image
from oddframe.models.video.sampler import ClipSampler

log = logging.getLogger(__name__)

IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff")


def frame_files(folder: Path) -> list[Path]:
    """The pictures in natural order, so 2.jpg comes before 10.jpg. Raises `VideoError`."""
    try:
        files = [
            path
            for path in folder.iterdir()
            if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
        ]
    except OSError as error:
        raise VideoError(folder, f"it cannot be read ({error.strerror})") from None
    if not files:
        raise VideoError(folder, f"the folder has no frames ({', '.join(IMAGE_SUFFIXES)})")
    return sorted(files, key=_natural)


def read_image(path: Path) -> NDArray[np.uint8] | None:
    """BGR `(height, width, 3)`, or None for a file that does not decode."""
    try:
        return decode_image(path.read_bytes())
    except OSError:
        return None


def read_frame_clips(folder: Path, fps: float) -> Iterator[Clip]:
    """The clips of a video of these frames. One that does not decode keeps its time, as a gap."""
    sampler, files, damaged = ClipSampler(), frame_files(folder), 0
    for number, path in enumerate(files):
        image = read_image(path)
        if image is None:
            damaged += 1
            yield from sampler.finish()
        else:
            frame = VideoFrame.from_ndarray(image, "bgr24")
            yield from sampler.feed(Picture(frame, number / fps, 1 / fps))
    yield from sampler.finish()
    if damaged == len(files):
        raise VideoError(folder, "no frame decodes")
    if damaged:
        log.warning("%s: damaged frames were left out: %d", folder, damaged)


def _natural(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], path.name
