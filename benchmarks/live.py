"""Live video's delay and CPU, from a real RTSP server through `serve` to Chromium.

python benchmarks/live.py [--deployment one processes redis] [--camera h264 b-frames masked h265]

Each frame shows its number as a row of squares. The delay runs from the moment at which the
publisher sends a frame to each refresh of the camera's page that has it on the canvas. CPU is that
of all the service's processes and Redis, less what they take while nobody watches.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from websockets.sync.client import connect

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.browser import chromium, console
from support.media import moving_pictures, write_video
from support.redis_server import redis_server
from support.rtsp import mediamtx, publish
from support.service import TOKEN, serve

FPS, FRAMES, BITS = 25, 256, 8
SIZE = 1280, 720
_RATE = {"b": "2M", "x264-params": "scenecut=0:nal-hrd=cbr:vbv-maxrate=2000:vbv-bufsize=2000"}
ENCODINGS: dict[str, dict[str, Any]] = {
    "h264": {"options": _RATE},
    "b-frames": {"options": _RATE | {"bf": "2"}},
    "masked": {"options": _RATE},
    "h265": {"codec": "libx265"},
}

READ_NUMBERS = """([seconds, bits]) => new Promise(done => {
  const row = new OffscreenCanvas(bits, 1).getContext("2d", {willReadFrequently: true});
  const canvas = document.querySelector(".zones canvas");
  const [seen, until] = [[], Date.now() + 1000 * seconds];
  (function look() {
    row.drawImage(canvas, 0, 4, canvas.width, 8, 0, 0, bits, 1);
    const {data} = row.getImageData(0, 0, bits, 1);
    let number = 0;
    for (let bit = 0; bit < bits; bit++) number |= (data[4 * bit] > 128) << bit;
    seen.push([Date.now() / 1000, number]);
    Date.now() < until ? requestAnimationFrame(look) : done(seen);
  })();
})"""


def numbered_video(path: Path, camera: str) -> Path:
    def pictures() -> Iterator[Any]:
        for number, picture in enumerate(moving_pictures(FRAMES, *SIZE)):
            bits = (number >> np.arange(BITS) & 1) * 255
            picture[:40] = bits.repeat(SIZE[0] // BITS)[:, None]
            yield picture

    write_video(path, pictures(), fps=FPS, keyframe_every=2 * FPS, **ENCODINGS[camera])
    return path


@contextmanager
def deployed(kind: str, folder: Path, camera: dict[str, Any]) -> Iterator[tuple[Any, list[int]]]:
    """The API, and the ids of the processes that were started."""
    config = folder / "config.yaml"
    settings: dict[str, Any] = {"cameras": {"yard": camera}, "search_retention_days": 0}
    if kind == "processes":
        # The first process keeps one of the cameras.
        settings |= {"processes": 2}
        settings["cameras"] = {"idle": camera | {"url": camera["url"] + "-absent"}, "yard": camera}
    config.write_text(json.dumps(settings))
    with ExitStack() as stack:
        pids, roles = [], [["--config", config]]
        if kind == "redis":
            redis = stack.enter_context(redis_server())
            pids.append(redis.process.pid)
            roles = [
                ["--role", role, "--redis", redis.url] for role in ("inference", "ingest", "api")
            ]
            roles[-1] += ["--config", config]
        for arguments in roles:
            service = stack.enter_context(serve(Path(tempfile.mkdtemp(dir=folder)), *arguments))
            pids.append(service.process.pid)
        yield service.wait_until("/api/v1/cameras/yard/picture.jpg"), pids


def cpu_s(pid: int) -> float:
    """With its children's."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for each in lists for child in each.read_text().split()]
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK") + sum(
        map(cpu_s, children)
    )


def percent_of_core(port: int, pids: list[int], viewers: int, seconds: float) -> float:
    url = f"ws://127.0.0.1:{port}/api/v1/ws/cameras/yard/live"
    options: dict[str, Any] = {"proxy": None, "max_size": None, "max_queue": None}
    with ExitStack() as stack:
        for _ in range(viewers):
            headers = {"Authorization": f"Bearer {TOKEN}"}
            stack.enter_context(connect(url, additional_headers=headers, **options)).recv(30)
        time.sleep(1)
        before_s = sum(map(cpu_s, pids))
        time.sleep(seconds)
        return 100 * (sum(map(cpu_s, pids)) - before_s) / seconds


def delays(port: int, sent_s: float, seconds: float) -> tuple[Any, float, float]:
    """At each refresh; the different frames a second; and the seconds until the first."""
    with chromium() as browser, console(browser, f"http://127.0.0.1:{port}/", "", TOKEN) as page:
        page.locator(".tile").first.wait_for()
        opened_s = time.time()
        page.evaluate("location.hash = '#/cameras/yard'")
        page.locator(".playing", has_text="Live").wait_for()
        first_s = time.time() - opened_s
        times_s, numbers = np.array(page.evaluate(READ_NUMBERS, [seconds, BITS])).T
    rate = np.count_nonzero(np.diff(numbers)) / seconds
    return (times_s - sent_s - numbers / FPS) % (FRAMES / FPS), rate, first_s


def measure(deployment: str, camera: str, video: Path, seconds: float) -> str:
    with ExitStack() as stack:
        url = stack.enter_context(publish(video, stack.enter_context(mediamtx()).url()))
        sent_s = time.time()
        masks = [[0.5, 0.5, 1, 1]] if camera == "masked" else []
        settings = {"url": url, "detectors": ["scene"], "privacy_masks": masks}
        folder = Path(tempfile.mkdtemp(dir=video.parent))
        api, pids = stack.enter_context(deployed(deployment, folder, settings))
        # The models load meanwhile.
        time.sleep(25)
        idle, one, ten = (percent_of_core(api.port, pids, count, seconds) for count in (0, 1, 10))
        taken_s, rate, first_s = delays(api.port, sent_s, seconds)
    median, p95 = np.percentile(taken_s, [50, 95])
    return (
        f"| {deployment} | {camera} | {median:.2f} | {p95:.2f} | {rate:.0f} | {first_s:.1f} "
        f"| {idle:.1f} | {one - idle:.1f} | {(ten - idle) / 10:.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = ["one", "processes", "redis"]
    parser.add_argument("--deployment", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--camera", nargs="+", choices=ENCODINGS, default=["h264"])
    parser.add_argument("--seconds", type=float, default=30)
    arguments = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for camera in arguments.camera:
            video = numbered_video(Path(folder, f"{camera}.mp4"), camera)
            rows += [
                measure(each, camera, video, arguments.seconds) for each in arguments.deployment
            ]
    print(
        "| Deployment | Camera | Delay, median (s) | p95 | Frames a second | First frame (s) "
        "| % of a core, unwatched | Added by one viewer | By each of ten |"
    )
    print("|---" * 9 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
