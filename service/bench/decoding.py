"""The floor under any camera's cost: receiving and decoding its stream, and nothing else."""

import itertools
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import av

from oddframe.models.core.errors import UserError
from oddframe.service.bench.footage import FPS


def bare_decoding_cores(sources: Sequence[str], seconds: float) -> float:
    """A thread for each stream, as in `serve`."""
    stop = Event()
    with ThreadPoolExecutor(len(sources)) as pool:
        try:
            return sum(pool.map(lambda source: _cores(source, seconds, stop), sources))
        except av.FFmpegError as error:
            raise UserError(f"bare decoding lost a camera ({error.strerror})") from None
        finally:
            stop.set()


def _cores(source: str, seconds: float, stop: Event) -> float:
    frames, count = _frames(source), max(1, round(seconds * FPS))
    # Connecting, and waiting for a keyframe, are not counted for `serve` either.
    next(frames)
    before_s = time.thread_time()
    for _ in itertools.islice(frames, count):
        if stop.is_set():
            break
    return (time.thread_time() - before_s) / count * FPS


def _frames(source: str) -> Iterator[av.VideoFrame]:
    live = source.startswith("rtsp://")
    options = {"rtsp_transport": "tcp", "probesize": "32", "fpsprobesize": "0"} if live else {}
    while True:
        with av.open(source, options=options, timeout=30) as container:
            container.streams.video[0].codec_context.thread_count = 1
            for frame in container.decode(video=0):
                yield frame
                # Frames that come back to back find the caches warm, and cost less than a camera's.
                if not live:
                    time.sleep(1 / FPS)
