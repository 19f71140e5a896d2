"""Video files, and folders of frames, as clips."""

import logging
import re
import stat
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import cast

import av
import numpy as np
from av import VideoFrame
from av.container import InputContainer
from av.video.stream import VideoStream
from numpy.typing import NDArray

from oddframe.models.core.errors import UserError, name_of
from oddframe.models.video.clip import Clip
from oddframe.models.video.decoder import LIMITS, Decoder, NoVideoError, Picture
from oddframe.models.video.jpeg import decode_image
from oddframe.models.video.sampler import ClipSampler
from oddframe.models.video.sleep import SleepingDecoder

log = logging.getLogger(__name__)


# A header's duration is often a frame or two off.
_SLACK_S = 0.5


IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff")


class VideoError(UserError):
    """A file that cannot be read to its end. The message names it and the cause."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{name_of(path)}: {cause}")
        self.cause = cause


def read_clips(path: Path, *, sleeps: bool = True) -> Iterator[Clip]:
    """Clips that cover every undamaged frame, timed from the first.

    If it `sleeps`, a still view is left undecoded, as a camera's is.
    Raises `VideoError`, for a cut-off file after the clips of the part that decodes.
    """
    sampler = ClipSampler()
    with open_video(path) as container:
        decoder = file_decoder(path, container)
        try:
            for picture in _pictures(path, container, decoder, sleeps=sleeps):
                yield from sampler.feed(picture)
        except VideoError:
            yield from sampler.finish()
            raise
        except av.FFmpegError as error:
            raise VideoError(path, f"its pictures cannot be converted ({error.strerror})") from None
        yield from sampler.finish()
    if decoder.damaged_frames:
        log.warning("%s: damaged frames were left out: %d", path, decoder.damaged_frames)


def frame_times(path: Path) -> NDArray[np.float64]:
    """Every decoded frame's time on the clips' timeline, `(frames,)`. Raises `VideoError`.

    Damaged frames are among them, and lie in no clip's span.
    """
    with open_video(path) as container:
        pictures = _pictures(path, container, file_decoder(path, container))
        return np.fromiter((picture.time_s for picture in pictures), np.float64)


def frame_rate(path: Path) -> float:
    """The frames a second that the header states. Raises `VideoError`."""
    with open_video(path) as container:
        rate = file_decoder(path, container).stream.guessed_rate
    if not rate:
        raise VideoError(path, "it states no frame rate")
    return float(rate)


def open_video(path: Path) -> InputContainer:
    """Open a file whatever its name, and never the network. Raises `VideoError`."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise VideoError(path, "it is a folder, not a video")
        if stat.S_ISREG(status.st_mode) and not status.st_size:
            raise VideoError(path, "the file is empty")
        # Without the prefix, `12:30.mp4` names a protocol; with a pattern, `%d.jpg` a series.
        options = {"protocol_whitelist": "file", "pattern_type": "none", **LIMITS}
        return av.open(f"file:{path}", options=options, metadata_errors="replace")
    except FileNotFoundError:
        raise VideoError(path, "there is no such file") from None
    except (PermissionError, NotADirectoryError) as error:
        raise VideoError(path, f"it cannot be read ({error.strerror})") from None
    except (av.FFmpegError, OSError) as error:
        raise VideoError(path, f"it is not a video, or is cut off ({error.strerror})") from None


def file_decoder(path: Path, container: InputContainer, threads: int = 1) -> Decoder:
    try:
        return Decoder(container, threads=threads)
    except NoVideoError as error:
        raise VideoError(path, str(error)) from None


def _pictures(
    path: Path, container: InputContainer, decoder: Decoder, *, sleeps: bool = False
) -> Iterator[Picture]:
    packets = FilePackets(container, decoder.stream)
    sleeper, last = SleepingDecoder(decoder, sleeps=sleeps), None
    for packet in packets:
        for last in chain.from_iterable(sleeper.steps(packet)):
            yield last
    if last is None:
        cause = "it is cut off before its first frame" if packets.cut_off else "no frame decodes"
        raise VideoError(path, cause)
    if packets.cut_off:
        end_s = last.time_s + last.duration_s
        raise VideoError(path, f"it is cut off or broken after {end_s:.1f} s")


class FilePackets:
    """A stream's packets, then None. Demuxers end a short file quietly, so this checks."""

    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self._container = container
        self._stream = stream
        self.cut_off = False

    def __iter__(self) -> "Iterator[av.Packet[VideoStream] | None]":
        end_s, slack_s = 0.0, _SLACK_S
        try:
            # Every stream counts towards the duration: the sound may outlast the picture.
            for packet in self._container.demux():
                if not packet.size:
                    continue
                stamp = packet.dts if packet.pts is None else packet.pts
                if stamp is not None:
                    end_s = max(end_s, (stamp + (packet.duration or 0)) * float(packet.time_base))
                if packet.stream_index == self._stream.index:
                    self.cut_off = packet.is_corrupt
                    yield cast("av.Packet[VideoStream]", packet)
        except av.FFmpegError:
            # FFmpeg takes the index that ends a whole HXVS file for damage. Only that index
            # states a duration, so a file that is cut off has none.
            indexed = self._container.format.name == "hxvs" and self._stream.duration
            self.cut_off = self.cut_off or not indexed
        if rate := self._stream.average_rate:
            slack_s += 1 / float(rate)
        self.cut_off = self.cut_off or self._index_overruns() or end_s < self._stated_s() - slack_s
        yield None

    def _index_overruns(self) -> bool:
        entries, size = self._stream.index_entries, self._container.size
        if "mp4" not in self._container.format.name or not len(entries) or not size:
            return False
        last = entries[len(entries) - 1]
        return last.pos + last.size > size

    def _stated_s(self) -> float:
        """The length that the header promises. Other formats' lengths are estimates."""
        name = self._container.format.name
        if name == "avi":
            return float(self._stream.frames * (self._stream.time_base or 0))
        if name == "hxvs":
            # Its times count from the camera's start.
            ticks = (self._stream.start_time or 0) + (self._stream.duration or 0)
            return float(ticks * (self._stream.time_base or 0))
        if name == "flv" or (name == "matroska,webm" and self._stream.duration is None):
            return (self._container.duration or 0) / av.time_base
        return 0.0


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
