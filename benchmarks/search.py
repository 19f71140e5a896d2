"""Search's precision on the fights data set, and its time and memory over many clips.

python benchmarks/search.py FIGHTS_FOLDER [CLIPS]

Both go through the API role and its route, with a real worker reading the sentences. The many
clips are the data set's embeddings with noise, on 50 cameras over five days. As many things are
then added, with random vectors, and a mask and a zone on every camera. Memory needs Linux.
"""

import logging
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from pathlib import Path
from threading import Thread

import numpy as np
from fastapi.testclient import TestClient
from prometheus_client import CollectorRegistry
from sklearn.metrics import average_precision_score

from oddframe.models.backbones.siglip_graph import WIDTH
from oddframe.models.core.settings import DEFAULT_SEARCH_MODEL
from oddframe.models.datasets.reading import read_dataset
from oddframe.models.datasets.video import LabelledVideo
from oddframe.models.detectors.prompts import ORDINARY
from oddframe.models.pipeline.engine import Engine
from oddframe.models.training.feature_cache import extract
from oddframe.service.app import ApiRole, create_app
from oddframe.service.bus.memory import MemoryBus
from oddframe.service.bus.messages import (
    PATH_BYTES,
    SEARCH_CLIPS,
    THING_SPACE,
    SearchClip,
    SearchThing,
    quantised,
)
from oddframe.service.bus.requests import SENTENCE_BACKBONE
from oddframe.service.config.camera import Camera
from oddframe.service.config.settings import Settings
from oddframe.service.config.tokens import Tokens
from oddframe.service.inference.taps import SearchTap
from oddframe.service.inference.things import ThingIndexer, ThingTap
from oddframe.service.store.window import to_us

SENTENCE = "people fighting"
CAMERAS = [f"camera{number}" for number in range(50)]
FIRST_US = int(time.time() - 6 * 86400) * 10**6
CLIP_US, VIDEO_US = 1_600_000, 60_000_000
SEARCHES = 40


@contextmanager
def service(engine: Engine) -> Iterator[tuple[ApiRole, TestClient]]:
    shapes = {"zones": {"gate": [0, 0, 0.5, 1]}, "privacy_masks": [[0.9, 0, 1, 0.2]]}
    cameras = {name: Camera(id=name, url=f"rtsp://{name}.invalid/", **shapes) for name in CAMERAS}
    bus, registry = MemoryBus(), CollectorRegistry()
    with tempfile.TemporaryDirectory() as folder:
        api = ApiRole(Settings(data_dir=Path(folder), cameras=cameras), bus, registry)
        worker = SearchTap(bus, engine, registry)
        dropped = ThingTap(bus, registry).dropped
        indexer = ThingIndexer(bus, DEFAULT_SEARCH_MODEL, dropped, 60)
        app = create_app(Tokens("benchmark", "metrics"), registry, {"api": api}, api)
        api.start()
        worker.start()
        indexer.start()
        try:
            while not bus.requests.is_posted(SENTENCE_BACKBONE):
                time.sleep(0.05)
            yield api, TestClient(app, headers={"Authorization": "Bearer benchmark"})
        finally:
            worker.stop()
            indexer.stop()
            bus.close()
            api.stop()


def search_clip(backbone: str, camera: str, start_us: int, embedding: np.ndarray) -> SearchClip:
    """A search reads no thumbnail, so these have none."""
    vector, scale = quantised(embedding)
    times = {"start_us": start_us, "end_us": start_us + CLIP_US}
    fields = {"vector": vector, "scale": scale, "alarm": 0, "box": (0, 0, 1, 1), "thumbnail": b""}
    return SearchClip(camera=camera, backbone=backbone, **times, **fields)


def search(client: TestClient, **params: str | int) -> list[dict[str, str]]:
    return client.get("/api/v1/search", params=params).raise_for_status().json()["items"]


def memory_mb(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) // 1024


def reset_peak() -> int:
    Path("/proc/self/clear_refs").write_text("5")
    return memory_mb("VmRSS")


def precision(engine: Engine, name: str, videos: list[tuple[LabelledVideo, np.ndarray]]) -> None:
    backbone = engine.load_backbone()
    parcels = [
        search_clip(backbone.fingerprint, CAMERAS[0], FIRST_US + n * VIDEO_US + k * CLIP_US, row)
        .model_dump_json()
        .encode()
        for n, (_, rows) in enumerate(videos)
        for k, row in enumerate(rows)
    ]
    with service(engine) as (api, client):
        api.bus.streams.put_parcels(SEARCH_CLIPS, parcels)
        while api.search.index.appended < len(parcels):
            time.sleep(0.05)
        items = search(client, q=SENTENCE, limit=1000)
    numbers = [(to_us(datetime.fromisoformat(i["start"])) - FIRST_US) // VIDEO_US for i in items]
    right = np.array([bool(videos[number][0].events) for number in numbers])
    (wanted,) = backbone.embed_sentences([SENTENCE])
    truth = [bool(video.events) for video, _ in videos]
    plain = average_precision_score(truth, [(rows @ wanted).max() for _, rows in videos])
    print(
        f"{name:5} {len(videos)} videos, {sum(truth)} fights, {len(items)} results: precision "
        f"{right[:20].mean():.2f} in the top 20, average precision "
        f"{average_precision_score(right, [i['score'] for i in items]):.3f} "
        f"(plain cosine {plain:.3f})"
    )


def many(backbone: str, embeddings: np.ndarray, clips: int) -> Iterator[SearchClip]:
    random = np.random.default_rng(0)
    noise = random.normal(0, 0.01, (4099, embeddings.shape[1])).astype(np.float32)
    for number, source in enumerate(random.integers(len(embeddings), size=clips)):
        row = embeddings[source] + noise[number % len(noise)]
        step, camera = divmod(number, len(CAMERAS))
        # Bursts of twenty clips.
        start_us = FIRST_US + step // 20 * 20 * len(CAMERAS) * 5 * 86400 * 10**6 // clips
        row /= np.linalg.norm(row)
        yield search_clip(backbone, CAMERAS[camera], start_us + step % 20 * CLIP_US, row)


def things(count: int) -> Iterator[SearchClip]:
    random = np.random.default_rng(0)
    vectors = random.normal(0, WIDTH**-0.5, (4099, WIDTH)).astype(np.float32)
    path = bytes([255] * PATH_BYTES)
    own = SearchThing(kind="vehicle", seen_us=FIRST_US, window=(0, 0, 1, 1), path=path)
    for clip in many(THING_SPACE, vectors, count):
        yield clip.model_copy(update={"thing": own, "box": (0.2, 0.4, 0.3, 0.6)})


def timed(client: TestClient, queries: Iterable[dict[str, str]]) -> str:
    times_s = []
    for params in queries:
        started_s = time.perf_counter()
        assert search(client, **params)
        times_s.append(time.perf_counter() - started_s)
    return f"median {np.median(times_s):.3f} s, p95 {np.percentile(times_s, 95):.3f} s"


def speed(engine: Engine, embeddings: np.ndarray, clips: int) -> None:
    with service(engine) as (api, client):
        search(client, q=SENTENCE)
        empty_mb = reset_peak()
        made = many(engine.load_backbone().fingerprint, embeddings, clips)
        while some := list(islice(made, 1024)):
            api.search.index.add(some)
        print(f"{clips} clips, {api.search.index.size_bytes / 1e6:.0f} MB without thumbnails")
        print("  known sentence:", timed(client, [{"q": SENTENCE}] * SEARCHES))
        print(
            "  one camera:    ", timed(client, [{"q": SENTENCE, "camera": CAMERAS[0]}] * SEARCHES)
        )
        print(f"  memory over the empty index's, at its peak: {memory_mb('VmHWM') - empty_mb} MB")
        new = ({"q": f"a person carrying {count} boxes"} for count in range(SEARCHES))
        print("  new sentence:  ", timed(client, new))
        made = things(clips)
        while some := list(islice(made, 1024)):
            api.search.index.add(some)
        first = search(client, q="a van", among="things")[0]["id"]
        print(f"and {clips} things")
        for name, params in (
            ("things", {"among": "things"}),
            ("in a zone", {"object": "vehicle", "zone": "gate"}),
            ("both kinds", {}),
        ):
            new = ({"q": f"a van with {n} {name}", **params} for n in range(SEARCHES))
            print(f"  new sentence, {name}:", timed(client, new))
        print("  more like one:", timed(client, [{"like_result": first}] * SEARCHES))
        print(f"  memory over the empty index's, at its peak: {memory_mb('VmHWM') - empty_mb} MB")


def text_tower(engine: Engine) -> None:
    """The longest pause is how long it kept another thread, such as the scoring, waiting."""
    backbone = engine.load_backbone()
    backbone.embed_sentences(ORDINARY)
    before_mb, cpu_s, ticks_s = reset_peak(), time.process_time(), [time.perf_counter()]
    thread = Thread(target=backbone.embed_sentences, args=[["a person carrying a box"]])
    thread.start()
    while thread.is_alive():
        time.sleep(0.005)
        ticks_s.append(time.perf_counter())
    cpu_s, pause_s = time.process_time() - cpu_s, np.diff(ticks_s).max()
    peak_mb, after_mb = (memory_mb(field) - before_mb for field in ("VmHWM", "VmRSS"))
    print(
        f"text tower, one sentence: {ticks_s[-1] - ticks_s[0]:.2f} s, {cpu_s:.2f} s of CPU, "
        f"longest pause {pause_s:.3f} s, {peak_mb} MB at its peak, {after_mb} MB after"
    )


def main(folder: str, clips: str = "1000000") -> None:
    # The cameras are all offline.
    logging.disable(logging.WARNING)
    engine = Engine()
    backbone, videos = engine.load_backbone(), []
    for each in extract(read_dataset(Path(folder)), backbone):
        rows = np.concatenate([block[0, :, : backbone.dimensions] for block, _ in each.blocks()])
        videos.append((each.video, rows[rows.any(1)]))
    for split in ("train", "test"):
        precision(engine, split, [pair for pair in videos if pair[0].split == split])
    precision(engine, "all", videos)
    text_tower(engine)
    speed(engine, np.concatenate([rows for _, rows in videos]), int(clips))


if __name__ == "__main__":
    main(*sys.argv[1:])
