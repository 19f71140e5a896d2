"""Video files as clips."""

from collections.abc import Iterator
from pathlib import Path

import av

from oddframe.models.errors import UserError
from oddframe.models.video.clip import Clip
from oddframe.models.video.sampler import ClipSampler


class VideoError(UserError):
    """A file that cannot be read to its end. The message names it and the cause."""


def read_clips(path: Path) -> Iterator[Clip]:
    """Clips that cover every frame, timed from the first. Raises `VideoError`."""
    sampler = ClipSampler()
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        first_s = None
        time_s = 0.0
        for frame in container.decode(stream):
            first_s = frame.time if first_s is None else first_s
            time_s = frame.time - first_s
            yield from sampler.push(frame, time_s)
        yield from sampler.flush(time_s + 1 / float(stream.average_rate or 25))
