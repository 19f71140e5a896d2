"""A real RTSP server, and cameras that publish to it."""

import json
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av

from support.programs import free_port, listening, program, wait_for


@dataclass(frozen=True)
class RtspServer:
    port: int
    process: subprocess.Popen

    def url(self, path="cam"):
        """With no login, which only reading needs."""
        return f"rtsp://127.0.0.1:{self.port}/{path}"


@contextmanager
def mediamtx(*, port=None, username=None, password=None, **settings):
    """Anyone may publish. With a `username`, readers must log in."""
    port = port or free_port()
    users = [
        {"user": "any", "permissions": [{"action": "publish"}]},
        {"user": username or "any", "pass": password or "", "permissions": [{"action": "read"}]},
    ]
    config = {
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
        "authInternalUsers": users,
        "paths": {"all_others": {}},
        **settings,
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mediamtx.yml")
        path.write_text(json.dumps(config))
        process = subprocess.Popen([program("mediamtx"), path], stdout=subprocess.DEVNULL)
        try:
            wait_for(lambda: listening(port) or process.poll() is not None)
            assert process.poll() is None, "mediamtx did not start"
            yield RtspServer(port, process)
        finally:
            process.kill()
            process.wait()


@contextmanager
def publish(video, url, transport="tcp"):
    """Send a file's packets to `url` at their own speed, in a loop, until the block ends."""
    stop = threading.Event()
    with (
        av.open(f"file:{video}") as source,
        av.open(url, "w", "rtsp", {"rtsp_transport": transport, "timeout": "10000000"}) as sink,
    ):
        stream = sink.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux(video=0) if packet.size]
        sink.start_encoding()
        thread = threading.Thread(target=_send, args=(packets, sink, stream, stop), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            stop.set()
            thread.join()


def _send(packets, sink, stream, stop):
    first = packets[0].dts
    length = round((packets[-1].dts - first) * len(packets) / (len(packets) - 1))
    started_s, offset = time.monotonic(), -first
    while True:
        for packet in packets:
            copy = av.Packet(bytes(packet))
            copy.pts, copy.dts = packet.pts + offset, packet.dts + offset
            copy.stream = stream
            copy.time_base, copy.is_keyframe = packet.time_base, packet.is_keyframe
            if stop.wait(started_s + float(copy.dts * copy.time_base) - time.monotonic()):
                return
            try:
                sink.mux(copy)
            except av.FFmpegError:
                return  # The test has stopped the server.
        offset += length
