"""Alert delivery by a real API process and Redis, under simulated cameras. Needs redis-server.

The delay runs from just before a worker offers an event to Redis until a client has read it.

The load lasts 50 s: 1,000 cameras with six scores a clip and two reports a second each; three
alerts a second, each with a 40 kB snapshot; 100 clients that follow every alert, 20 that follow one
camera's scores; and `/metrics` every 15 s. `alert_p99_ms` means something only if `cameras_online`,
`scores_per_s` and `deliveries` show that the load was carried. The simulated workers and the
clients share the machine with what they measure.
"""

import argparse
import asyncio
import io
import json
import multiprocessing
import random
import re
import sys
import time
from contextlib import AsyncExitStack, closing, redirect_stdout
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import numpy as np
import psutil
from websockets.asyncio.client import ClientConnection, connect

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from oddframe.models.video.clip import CLIP_S
from oddframe.service.bus.base import REPORT_EVERY_S
from oddframe.service.bus.messages import (
    Alert,
    AlertEvent,
    DetectorReport,
    InferenceReport,
    IngestReport,
    ScoreItem,
)
from oddframe.service.bus.redis import RedisBus
from support.programs import wait_for
from support.redis_server import redis_server
from support.service import TOKEN, Service, serve

SCORES_PER_CLIP = {"scene": 4, "events": 1, "prompts": 1}
BATCH_CLIPS = 32
SNAPSHOT = b"\xff\xd8" + bytes(40_000)
ALERT_S = 5.0
SCRAPE_EVERY_S = 15.0
WARM_UP_S = 5.0


def clip_scores(camera: str, end: datetime) -> list[ScoreItem]:
    return [
        ScoreItem(
            camera=camera,
            detector=detector,
            start=end - timedelta(seconds=CLIP_S * (count - part) / count),
            end=end - timedelta(seconds=CLIP_S * (count - part - 1) / count),
            score=random.uniform(0, 0.4),
            threshold=0.5,
            skipped=False,
            label="unusual motion",
            reason="motion at 1.2 times the usual speed for this place",
            boxes=((0.25, 0.25, 0.5, 0.5),),
        )
        for detector, count in SCORES_PER_CLIP.items()
        for part in range(count)
    ]


def simulate(url: str, cameras: list[str]) -> None:
    """The workers: every camera's scores and reports, until this process is ended."""
    bus = RedisBus(url, TOKEN)
    running = tuple(DetectorReport(name=name, status="running") for name in SCORES_PER_CLIP)
    reports = [
        *(IngestReport(camera=id, status="online", width=640, height=360) for id in cameras),
        *(InferenceReport(camera=id, detectors=running) for id in cameras),
    ]
    due_at = report_at = time.monotonic()
    while True:
        for first in range(0, len(cameras), BATCH_CLIPS):
            batch, now = cameras[first : first + BATCH_CLIPS], datetime.now(UTC)
            bus.streams.put_scores([item for camera in batch for item in clip_scores(camera, now)])
            if time.monotonic() >= report_at:
                report_at += REPORT_EVERY_S
                bus.streams.put_reports(reports)
            due_at += CLIP_S * len(batch) / len(cameras)
            time.sleep(max(0, due_at - time.monotonic()))


def raise_alerts(url: str, cameras: list[str], count: int, seconds: float) -> dict[str, float]:
    """Each opens at a random time and closes `ALERT_S` later. Returns when each event was sent."""
    chance, started_at, sent = random.Random(0), time.monotonic(), {}
    opens = [chance.uniform(0, seconds - ALERT_S) for _ in range(count)]
    steps = sorted((at + ALERT_S * step, n, step) for n, at in enumerate(opens) for step in (0, 1))
    start = datetime.now(UTC)
    with closing(RedisBus(url, TOKEN)) as bus:
        for at_s, number, closed in steps:
            time.sleep(max(0, started_at + at_s - time.monotonic()))
            alert = Alert(
                id=f"a{number}",
                camera=cameras[number % len(cameras)],
                kind="anomaly",
                state="closed" if closed else "open",
                revision=closed,
                start=start + timedelta(seconds=opens[number]),
                end=datetime.now(UTC) if closed else None,
                label="fight",
            )
            event = AlertEvent(
                type="closed" if closed else "opened",
                alert=alert,
                snapshot_jpeg=None if closed else SNAPSHOT,
            )
            sent[event.key] = time.monotonic()
            bus.streams.put_event(event)
    return sent


async def listen(socket: ClientConnection, heard: list[tuple[float, str | bytes]]) -> None:
    async for text in socket:
        heard.append((time.monotonic(), text))


def scrape(api: Service, seconds: float) -> None:
    for _ in range(int(seconds // SCRAPE_EVERY_S)):
        time.sleep(SCRAPE_EVERY_S / 2)
        api.get("/metrics").raise_for_status()
        time.sleep(SCRAPE_EVERY_S / 2)


async def measure(
    api: Service, url: str, cameras: list[str], options: argparse.Namespace
) -> dict[str, float]:
    alerts: list[tuple[float, str | bytes]] = []
    scores: list[tuple[float, str | bytes]] = []
    paths = [("alerts", alerts)] * options.clients
    paths += [(f"scores?camera={id}", scores) for id in cameras[: options.score_clients]]
    count = round(options.alerts_per_s * options.seconds)
    async with AsyncExitStack() as stack:
        for path, heard in paths:
            opening = connect(
                f"ws://127.0.0.1:{api.port}/api/v1/ws/{path}",
                additional_headers={"Authorization": f"Bearer {TOKEN}"},
                proxy=None,
            )
            socket = await stack.enter_async_context(opening)
            stack.callback(asyncio.create_task(listen(socket, heard)).cancel)
        await asyncio.sleep(WARM_UP_S)
        scores.clear()
        process = psutil.Process(api.process.pid)
        process.cpu_percent()
        Thread(target=scrape, args=(api, options.seconds), daemon=True).start()
        started_at = time.monotonic()
        sent = await asyncio.to_thread(raise_alerts, url, cameras, count, options.seconds)
        await asyncio.sleep(2)
        cores, elapsed_s = process.cpu_percent() / 100, time.monotonic() - started_at

    events = [(at, json.loads(text)) for at, text in alerts]
    keys = [(at, f"{event['id']}:{event['revision']}") for at, event in events]
    delays_ms = [1000 * (at - sent[key]) for at, key in keys if key in sent]
    lags_s = [
        time.time() - time.monotonic() + at - datetime.fromisoformat(item["end"]).timestamp()
        for at, item in ((at, json.loads(text)) for at, text in scores)
        if item["detector"] == "events"
    ]
    online = re.findall(r"^oddframe_camera_online.* 1.0$", api.get("/metrics").text, re.MULTILINE)
    return {
        "cameras_online": len(online),
        "scores_per_s": len(scores) / elapsed_s * len(cameras) / options.score_clients,
        "score_lag_p99_ms": 1000 * np.percentile(lags_s, 99),
        "deliveries_owed": len(sent) * options.clients,
        "deliveries": len(delays_ms),
        **{f"alert_p{rank}_ms": np.percentile(delays_ms, rank) for rank in (50, 95, 99, 100)},
        "api_cores": cores,
        "api_memory_mb": process.memory_info().rss / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=1000)
    parser.add_argument("--clients", type=int, default=100, help="that follow every alert")
    parser.add_argument("--score-clients", type=int, default=20, help="more, one camera each")
    parser.add_argument("--alerts-per-s", type=float, default=3)
    parser.add_argument("--seconds", type=float, default=50)
    options = parser.parse_args()
    if not 0 < options.score_clients <= options.cameras or options.seconds <= ALERT_S:
        parser.error(f"give 1 to --cameras score clients, and over {ALERT_S:g} seconds")
    cameras = [f"cam{number}" for number in range(options.cameras)]
    config = {"cameras": {id: {"url": f"rtsp://127.0.0.1/{id}"} for id in cameras}}
    with TemporaryDirectory() as name, redirect_stdout(io.StringIO()), redis_server() as redis:
        Path(name, "site.yml").write_text(json.dumps(config))
        workers = multiprocessing.Process(target=simulate, args=(redis.url, cameras), daemon=True)
        arguments = ("--config", "site.yml", "--role", "api", "--redis", redis.url)
        with serve(Path(name), *arguments) as api:
            api.wait_until("/readyz")
            workers.start()
            try:
                wait_for(lambda: api.items(f"cameras/{cameras[-1]}/scores"))
                results = asyncio.run(measure(api, redis.url, cameras, options))
            finally:
                workers.kill()
    for key, value in results.items():
        print(f"{key},{round(value, 2)}")


if __name__ == "__main__":
    main()
