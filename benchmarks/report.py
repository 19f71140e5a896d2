"""How long a month's report for 200 cameras takes, over HTTP and as a command.

python benchmarks/report.py [ALERTS_A_DAY]

Each camera has three months of history: 20 alerts a day unless given, most of them acknowledged,
and 24 breaks a day in its scores. One in ten cameras breaks every five minutes. Reports do not read
the scores themselves, so there are none. The totals are checked against what was put in.
"""

import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from oddframe.service.config.camera import Camera
from oddframe.service.store.stored_alert import Acknowledgement
from oddframe.service.store.window import to_us

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.api import event, running_api

ALERTS_A_DAY = int(sys.argv[1]) if len(sys.argv) > 1 else 20
ZONE = ZoneInfo("Europe/Berlin")
CAMERAS = {f"cam{n}": Camera(id=f"cam{n}", url="demo:", timezone=ZONE.key) for n in range(200)}
FIRST, DAYS = datetime(2026, 1, 1, tzinfo=UTC), 92
MONTH = {"since": "2026-03-01", "until": "2026-03-31"}
REPEATS = 3
RANDOM = random.Random(0)


def fill(db: sqlite3.Connection) -> Counter[str]:
    """Returns how many of the month's alerts have each place in the review queue."""
    thing = {"class": "person", "track": 1, "box": (0.1, 0.2, 0.3, 0.6)}
    seen = event(
        "a", closed=True, reason="looks like: a fight", boxes=[thing["box"]], objects=[thing]
    )
    body, counts = seen.alert.model_dump_json(), Counter[str]()

    def alerts():
        total, ids = len(CAMERAS) * DAYS * ALERTS_A_DAY, list(CAMERAS)
        for n in range(total):
            start = FIRST + timedelta(DAYS) * n / total
            review = RANDOM.choice(["pending", "real", "false_alarm", "false_alarm"])
            answer = Acknowledgement(by="gate", at=start + timedelta(seconds=RANDOM.randrange(600)))
            counts[review] += start.astimezone(ZONE).month == 3
            answered = None if review == "pending" else answer.model_dump_json()
            yield f"a{n}", RANDOM.choice(ids), to_us(start), body, review, answered

    db.executemany(
        "INSERT INTO alerts (id, camera, start_us, body, review, acknowledged, kind, state, "
        "snapshot) VALUES (?, ?, ?, ?, ?, ?, 'anomaly', 'closed', 'none')",
        alerts(),
    )
    for number, id in enumerate(CAMERAS):
        step_us = (3600 if number % 10 else 300) * 10**6
        starts = range(to_us(FIRST), to_us(FIRST + timedelta(DAYS)), step_us)
        spans = ((id, start, start + step_us - 5 * 10**6) for start in starts)
        db.executemany("INSERT INTO scored_spans VALUES (?, 1, ?, ?)", spans)
    return counts


def timed(name: str, work) -> None:
    walls, cpus = [], []
    for _ in range(REPEATS):
        wall, cpu = time.perf_counter(), cpu_s()
        work()
        walls.append(time.perf_counter() - wall)
        cpus.append(cpu_s() - cpu)
    print(f"{name}: slowest of {REPEATS} {max(walls):.2f} s, with {max(cpus):.2f} s of CPU")


def cpu_s() -> float:
    return sum(os.times()[:4])


with tempfile.TemporaryDirectory() as folder, running_api(Path(folder), cameras=CAMERAS) as api:
    put = api.role.database.write(fill)
    timed("GET /report", lambda: api.get("/api/v1/report", **MONTH))
    timed("GET /report.csv", lambda: api.http.get("/api/v1/report.csv", params=MONTH))
    options = [f"--{key}={day}" for key, day in MONTH.items()]
    command = [sys.executable, "-m", "oddframe.service.cli.main", "report", f"--data-dir={folder}"]
    timed("oddframe report", lambda: subprocess.check_output([*command, *options]))
    total = api.get("/api/v1/report", **MONTH)["total"]
    reported = {"pending": total["unjudged"], "real": total["real"], "false_alarm": total["false"]}
    assert reported == put, (reported, put)
    print(f"{total['alerts']} alerts in the month, {total['watched_share']:.2%} watched")
