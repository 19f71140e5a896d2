"""Measures the time from an alert's closing until its video has been downloaded.

    python benchmarks/evidence.py DATASET [--alert-s 25] [--case h265-1080p]...

Ingest and the API run as processes of their own, over Redis, on one real RTSP camera at a time.
This program stands in for inference. It closes each alert 8 s after its end, as inference does,
so an alert of 25 s has about the longest video that is cut only after the closing.
"""

import argparse
import io
import itertools
import json
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import av

from oddframe.models.alerting.incidents import QUIET_S
from oddframe.models.datasets.reading import read_dataset
from oddframe.service.bus.redis import RedisBus
from oddframe.service.evidence.videos import BEFORE_S

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.api import event
from support.programs import wait_for
from support.redis_server import redis_server
from support.rtsp import mediamtx, publish
from support.service import TOKEN, Service, serve

REEL_FRAMES = 200
# Encoder, height, bits a second, and whether there is a privacy mask.
CASES = {
    "h264-360p": ("libx264", 360, 800_000, False),
    "h264-1080p": ("libx264", 1080, 4_000_000, False),
    "masked-360p": ("libx264", 360, 800_000, True),
    "masked-1080p": ("libx264", 1080, 4_000_000, True),
    "h265-360p": ("libx265", 360, 500_000, False),
    "h265-1080p": ("libx265", 1080, 2_500_000, False),
}


def write_reel(path: Path, videos: list[Path], codec: str, height: int, bit_rate: int) -> Path:
    def frames():
        for video in videos:
            with av.open(video) as source:
                yield from source.decode(video=0)

    size = {"width": height * 16 // 9, "height": height}
    options = {"preset": "ultrafast", "g": "50", "x265-params": "log-level=none:open-gop=0"}
    with av.open(path, "w") as reel:
        stream = reel.add_stream(codec, 25, options, bit_rate=bit_rate, **size)
        for frame in itertools.islice(frames(), REEL_FRAMES):
            picture = frame.to_ndarray(format="rgb24", **size)
            reel.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        reel.mux(stream.encode())
    return path


def measure(api: Service, bus: RedisBus, name: str, alert_s: float) -> dict[str, object]:
    wait_for(
        lambda: any((r.camera, r.status) == (name, "online") for r in bus.streams.reports()), 60
    )
    time.sleep(BEFORE_S)
    start_s, first_s = time.time(), None
    opened = event(name, camera=name, start=datetime.fromtimestamp(start_s, UTC))
    bus.streams.put_event(opened)

    def described() -> dict:
        time.sleep(0.05)
        return api.get(f"/api/v1/alerts/{name}/clip").json()

    while time.time() < start_s + alert_s + QUIET_S:
        if first_s is None and described().get("url"):
            first_s = round(time.time() - start_s, 1)
        time.sleep(0.1)
    end = datetime.fromtimestamp(start_s + alert_s, UTC)
    closed = opened.alert.model_copy(update={"state": "closed", "revision": 1, "end": end})
    closed_s = time.time()
    bus.streams.put_event(opened.model_copy(update={"type": "closed", "alert": closed}))
    wait_for(lambda: api.get(f"/api/v1/alerts/{name}").json()["state"] == "closed")
    found = wait_for(lambda: (now := described())["final"] and now, 200)
    if found["detail"]:
        return {"case": name, "failed": found["detail"]}
    mp4 = api.get(found["url"]).content
    with av.open(io.BytesIO(mp4)) as video:
        frames = video.decode(video=0)
        next(frames)
        return {
            "case": name,
            "closed_to_playable_s": round(time.time() - closed_s, 2),
            "start_to_first_video_s": first_s,
            "length_s": round(video.duration / av.time_base, 1),
            "frames": 1 + sum(1 for _ in frames),
            "mb": round(len(mp4) / 1e6, 1),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--alert-s", type=float, default=25)
    parser.add_argument("--case", action="append", choices=CASES)
    options = parser.parse_args()
    videos = [video.path for video in read_dataset(options.dataset) if video.events]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis, rtsp = stack.enter_context(redis_server()), stack.enter_context(mediamtx())
        api, _ = (
            stack.enter_context(serve(folder, "--role", role, "--redis", redis.url)).wait_until(
                "/readyz"
            )
            for role in ("api", "ingest")
        )
        bus, figures = RedisBus(redis.url, TOKEN), []
        for name in options.case or CASES:
            *encoding, masked = CASES[name]
            with publish(write_reel(folder / f"{name}.mp4", videos, *encoding), rtsp.url(name)):
                masks = [[0.7, 0, 1, 0.4]] if masked else []
                camera = {"id": name, "url": rtsp.url(name), "privacy_masks": masks}
                api.request("POST", "/api/v1/cameras", json=camera).raise_for_status()
                figures.append(measure(api, bus, name, options.alert_s))
                api.request("DELETE", f"/api/v1/cameras/{name}").raise_for_status()
    print(*map(json.dumps, figures), sep="\n")


if __name__ == "__main__":
    main()
