"""Cameras that play one reel, each from its own place: over RTSP, or as looping files.

The floor under any camera's cost is bare decoding: receiving its stream and decoding it.
"""

import itertools
import json
import os
import secrets
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from threading import Event

import av
from av.container import OutputContainer
from av.video.stream import VideoStream

from oddframe.models.core.errors import UserError
from oddframe.service.bench.child import ChildProcess, child, free_port
from oddframe.service.bench.footage import CYCLE_FRAMES, FPS, KEYFRAME_EVERY

_TICK = Fraction(1, FPS)
# The golden ratio spreads any number of cameras evenly, and never in step with the keyframes.
_STRIDE = (5**0.5 - 1) / 2
# Fewer, larger packets cost the publisher and the server less. mediamtx splits any larger ones.
_PUSH = {"rtsp_transport": "tcp", "timeout": "10000000", "pkt_size": "1440"}


@dataclass(frozen=True, slots=True)
class Cameras:
    """Simulated cameras that are playing.

    `cpu_s` is what playing them has cost so far, with the watching of the results.
    """

    sources: list[str]
    cpu_s: Callable[[], float]


def find_mediamtx() -> str | None:
    """On the PATH, or where `scripts/setup` puts it."""
    beside_venv = Path(sys.prefix).parent / ".tools" / "bin"
    return shutil.which("mediamtx", path=os.pathsep.join([*os.get_exec_path(), str(beside_venv)]))


def offsets(count: int, frames: int) -> list[int]:
    """Each camera's first frame. They are spread evenly over the cycle of busy and still."""
    cycle = CYCLE_FRAMES if frames % CYCLE_FRAMES == 0 else frames
    intervals = cycle // KEYFRAME_EVERY
    return [
        number % (frames // cycle) * cycle
        + number * intervals // count * KEYFRAME_EVERY
        + int(number * _STRIDE % 1 * KEYFRAME_EVERY)
        for number in range(count)
    ]


@contextmanager
def cameras(reel: Path, count: int, mediamtx: str | None) -> Iterator[Cameras]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="oddframe-bench-")))
        tape = _PacketLoop(stack.enter_context(av.open(f"file:{reel}")).streams.video[0])
        starts = offsets(count, len(tape.packets))
        if mediamtx is None:
            files = [str(_rotated(tape, start, folder)) for start in starts]
            yield Cameras(files, time.process_time)
            return
        server, port = stack.enter_context(_rtsp_server(mediamtx, folder))
        # The footage may be private, and any user of this machine can reach the port.
        urls = [f"rtsp://127.0.0.1:{port}/{secrets.token_hex(12)}" for _ in starts]
        sinks = [stack.enter_context(_sink(tape, url, "rtsp", _PUSH)) for url in urls]
        stop = Event()
        pushing = stack.enter_context(ThreadPoolExecutor(1)).submit(
            _push, tape, sinks, starts, stop
        )
        stack.callback(stop.set)

        def cpu_s() -> float:
            spent_s = server.cpu_s() + time.process_time()
            if pushing.done():
                raise UserError(f"mediamtx stopped taking video: {pushing.exception()}")
            return spent_s

        yield Cameras(urls, cpu_s)


class _PacketLoop:
    """A video's packets, to be sent in a loop."""

    def __init__(self, stream: VideoStream) -> None:
        self.stream = stream
        container = stream.container
        assert isinstance(container, av.container.InputContainer)
        self.packets = [(bytes(p), p.is_keyframe) for p in container.demux(stream) if p.size]

    def send(self, sink: OutputContainer, start: int, tick: int) -> None:
        content, is_keyframe = self.packets[(start + tick) % len(self.packets)]
        packet = av.Packet(content)
        packet.stream, packet.time_base = sink.streams[0], _TICK
        packet.pts = packet.dts = tick
        packet.duration, packet.is_keyframe = 1, is_keyframe
        sink.mux_one(packet)


@contextmanager
def _sink(
    tape: _PacketLoop, url: str, kind: str, options: dict[str, str]
) -> Iterator[OutputContainer]:
    with av.open(url, "w", kind, options) as sink:
        sink.add_stream_from_template(tape.stream)
        sink.start_encoding()
        yield sink


def _push(
    tape: _PacketLoop, sinks: Sequence[OutputContainer], starts: Sequence[int], stop: Event
) -> None:
    began_s = time.monotonic()
    for tick in itertools.count():
        if stop.wait(began_s + tick / FPS - time.monotonic()):
            return
        for sink, start in zip(sinks, starts, strict=True):
            tape.send(sink, start, tick)


def _rotated(tape: _PacketLoop, start: int, folder: Path) -> Path:
    start -= start % KEYFRAME_EVERY
    path = folder / f"{start}.mp4"
    if not path.exists():
        with _sink(tape, f"file:{path}", "mp4", {}) as sink:
            for tick in range(len(tape.packets)):
                tape.send(sink, start, tick)
    return path


@contextmanager
def _rtsp_server(mediamtx: str, folder: Path) -> Iterator[tuple[ChildProcess, int]]:
    port, config = free_port(), folder / "mediamtx.yml"
    settings = {
        "logLevel": "error",
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
        "paths": {"all_others": {}},
    }
    config.write_text(json.dumps(settings))
    with child("mediamtx", [mediamtx, str(config)], {}, answers=False) as server:
        while not _listening(port):
            server.check()
            time.sleep(0.05)
        yield server, port


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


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
