"""How long the console's camera routes take, on generated scores and pictures.

python benchmarks/wall.py [--cameras 200] [--days 7]
"""

import argparse
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import cv2
import httpx
import numpy as np
from prometheus_client import CollectorRegistry

from oddframe.models.video.clip import CLIP_S
from oddframe.models.video.jpeg import encode_jpeg, frame_picture
from oddframe.service.api.listener import listen, local_url, serving
from oddframe.service.app import ApiRole, create_app
from oddframe.service.bus.memory import MemoryBus
from oddframe.service.bus.messages import IngestReport, ScoreItem
from oddframe.service.bus.requests import PictureAnswer, PictureRequest
from oddframe.service.config.camera import Camera
from oddframe.service.config.settings import Settings
from oddframe.service.config.tokens import Tokens

SCORES_PER_CLIP = {"scene": 4, "events": 1, "prompts": 1}
TOKENS = Tokens(admin="benchmark-admin", metrics="benchmark-metrics")


def scores(camera: str, since: datetime, clips: int) -> list[ScoreItem]:
    chance = np.random.default_rng(round(since.timestamp()))
    items = []
    for detector, per_clip in SCORES_PER_CLIP.items():
        step = timedelta(seconds=CLIP_S / per_clip)
        values = 1 / (1 + np.exp(2.2 - chance.normal(0, 0.5, clips * per_clip)))
        items += [
            ScoreItem(
                camera=camera,
                detector=detector,
                start=since + place * step,
                end=since + (place + 1) * step,
                score=value,
                threshold=0.5,
                skipped=False,
            )
            for place, value in enumerate(values.tolist())
        ]
    return items


def report(http: httpx.Client, what: str, path: str, times: int, **params: str | int) -> None:
    taken_ms = []
    for _ in range(times):
        started = time.perf_counter()
        reply = http.get(path, params=params).raise_for_status()
        taken_ms.append((time.perf_counter() - started) * 1000)
    median, p95 = np.percentile(taken_ms, [50, 95])
    print(f"| {what} | {median:.0f} | {p95:.0f} | {len(reply.content) / 1000:.0f} |")


def measure(api: ApiRole, bus: MemoryBus, http: httpx.Client, days: float) -> None:
    now, ids = datetime.now(UTC), api.directory.ids()
    for hour in range(round(days * 24), 0, -1):
        api.scores.add(scores(ids[0], now - timedelta(hours=hour), round(3600 / CLIP_S)))
    for id in ids:
        api.health.hear_scores(scores(id, datetime.now(UTC) - timedelta(seconds=320), 200))
    api.health.hear_reports([IngestReport(camera=id, status="online") for id in ids])
    noise = np.random.default_rng(0).integers(16, 235, (540, 640), np.uint8)
    frame = np.asarray(cv2.blur(noise, (5, 5)), np.uint8)
    bus.requests.answer(
        PictureRequest(camera=ids[0], size="small"),
        PictureAnswer(time.time(), encode_jpeg(frame_picture(frame, 320), 80)).pack(),
    )

    print("| Request | Median ms | p95 ms | kB |\n|---|---|---|---|")
    report(http, f"Wall of {len(ids)} cameras", "/wall", 40)
    camera = f"/cameras/{ids[0]}"
    report(http, "Small picture, already made", f"{camera}/picture.jpg", 40)
    for hours in (1, 24, days * 24):
        since = (now - timedelta(hours=hours)).isoformat()
        for buckets in (360, 1000):
            what = f"Timeline of {hours:g} h in {buckets} buckets"
            report(http, what, f"{camera}/timeline", 20, since=since, buckets=buckets)
    for what, times in (("First preview", 1), ("Later previews", 3)):
        until = now.isoformat()
        report(http, what, f"{camera}/preview", times, false_alerts_per_day=5, until=until)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=200)
    parser.add_argument("--days", type=float, default=7)
    options = parser.parse_args()
    cameras = {f"cam{n}": Camera(id=f"cam{n}", url="demo:") for n in range(options.cameras)}
    with tempfile.TemporaryDirectory() as folder, listen("127.0.0.1", 0) as listener:
        bus, registry = MemoryBus(), CollectorRegistry()
        api = ApiRole(Settings(data_dir=Path(folder), cameras=cameras), bus, registry)
        with (
            serving(create_app(TOKENS, registry, {"api": api}, api), listener, registry),
            httpx.Client(
                base_url=f"{local_url(listener)}/api/v1",
                headers={"Authorization": f"Bearer {TOKENS.admin}"},
                timeout=120,
                trust_env=False,
            ) as http,
        ):
            measure(api, bus, http, options.days)


if __name__ == "__main__":
    main()
