"""The 95th percentile of every list route, over HTTP, with a million rows behind each.

python benchmarks/lists.py [ROWS]

Alerts and audit entries are spread over 200 cameras; the scores are all one camera's. The other
lists have limits far below a million, and are asked as they stand. Search has its own benchmark.
"""

import random
import sqlite3
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np

from oddframe.service.config.camera import Camera
from oddframe.service.store.stored_alert import Verdict
from oddframe.service.store.window import to_us

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.api import AUTH, Api, at, event, running_api, score

ROWS = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
CAMERAS = [f"cam{number}" for number in range(200)]
REPEATS = 20
RANDOM = random.Random(0)


def fill(db: sqlite3.Connection) -> None:
    count = f"WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {ROWS})"
    start, camera = f"{to_us(at(0))} + i * 1000000", f"'cam' || (i % {len(CAMERAS)})"
    # Rare values make a filter search far, and common ones make it sort much.
    kind = "CASE i % 997 WHEN 0 THEN 'tamper' WHEN 1 THEN 'offline' ELSE 'anomaly' END"
    review = (
        "CASE WHEN i % 9973 = 0 THEN 'real' WHEN i % 101 = 0 THEN 'false_alarm' "
        "WHEN i % 3 = 0 THEN 'suppressed' ELSE 'pending' END"
    )
    db.execute(
        f"{count} INSERT INTO alerts "
        "(id, camera, kind, state, start_us, snapshot, body, review, verdict, suppressed_by) "
        f"SELECT i, {camera}, {kind}, 'closed', {start}, 'none', ?, {review}, "
        f"iif({review} IN ('real', 'false_alarm'), ?, NULL), "
        f"iif({review} = 'suppressed', '101', NULL) FROM n",
        [
            event("a", closed=True, boxes=((0.1, 0.2, 0.3, 0.4),)).alert.model_dump_json(),
            Verdict(value="false_alarm", by="root", at=at(0)).model_dump_json(),
        ],
    )
    db.execute(f"{count} INSERT INTO review_changes (alert) SELECT i FROM n")
    db.execute(
        f"{count} INSERT INTO audit (start_us, who, action, subject, camera) "
        f"SELECT {start}, 'guard' || (i % 7), 'verdict.real', i, {camera} FROM n"
    )
    db.execute(
        f"{count} INSERT INTO scores SELECT (SELECT id FROM series WHERE detector = 'scene'), "
        f"{start}, 400000, 0.1, 0.5, 0, 0, 1, 0 FROM n"
    )


def somewhere() -> dict[str, object]:
    """The first page or one at any depth, from either end."""
    row = RANDOM.randrange(ROWS)
    depth = {"cursor": f"{to_us(at(row))}_{row}"} if RANDOM.random() < 0.5 else {}
    return {"order": RANDOM.choice(("newest", "oldest")), **depth}


def measure(api: Api, path: str, headers=AUTH, asker="admin", place=somewhere, **choices) -> None:
    """Reports the worst of all combinations of the filters."""
    worst = (0.0, "")
    for values in product(*choices.values()):
        filters = {name: value for name, value in zip(choices, values, strict=True) if value}
        times_ms = []
        for _ in range(REPEATS):
            started_s = time.perf_counter()
            reply = api.http.get(f"/api/v1{path}", params=filters | place(), headers=headers)
            times_ms.append(1000 * (time.perf_counter() - started_s))
            reply.raise_for_status()
        worst = max(worst, (float(np.percentile(times_ms, 95)), str(filters or "no filter")))
    print(f"{path}, {asker}: p95 {worst[0]:.0f} ms at worst, with {worst[1]}", flush=True)


def main(api: Api) -> None:
    api.role.scores.add([score(at(0), "cam0"), score(at(0), "cam0", "rare")])
    api.role.database.write(fill)
    askers = {"admin": AUTH}
    for count in (3, len(CAMERAS) - 1):
        askers[f"viewer of {count}"] = api.token(f"of-{count}", cameras=CAMERAS[:count])
    for who, headers in askers.items():
        measure(
            api,
            "/alerts",
            headers,
            who,
            camera=(None, "cam1"),
            kind=(None, "anomaly", "tamper"),
            state=(None, "open", "closed"),
            review=(None, "pending", "real", "suppressed"),
        )
        measure(api, "/review/changes", headers, who, lambda: {"after": RANDOM.randrange(ROWS)})
    measure(api, "/cameras/cam0/scores", detector=(None, "scene", "rare"))
    measure(api, "/audit", who=(None, "guard1", "nobody"), camera=(None, "cam1", "gone"))
    for path in ("/cameras", "/wall", "/checkpoints", "/tokens", "/notifications", "/mute"):
        measure(api, path, place=dict)


if __name__ == "__main__":
    cameras = {id: Camera(id=id, url=f"rtsp://127.0.0.1:1/{id}") for id in CAMERAS}
    kept = {"score_retention_days": 36500, "cameras": cameras}
    with tempfile.TemporaryDirectory() as folder, running_api(Path(folder), **kept) as running:
        main(running)
