"""The time to list a full audit log, under each filter: `python benchmarks/audit.py [ROWS]`."""

import sys
import time
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from oddframe.service.store.audit import MAX_ENTRIES
from oddframe.service.store.window import from_us
from support.api import running_api

_FILL = """
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
    INSERT INTO audit SELECT i, i * 1000000, 'guard' || i % 2, 'verdict', 'alert', 'c' || i % 200
    FROM n
"""


def main(rows: int) -> None:
    with TemporaryDirectory() as folder, running_api(Path(folder)) as api:
        api.role.database.write(lambda db: db.execute(_FILL, [rows]))
        for query in (
            {},
            {"who": "guard1"},
            {"who": "nobody"},
            {"camera": "c7", "order": "oldest"},
            # Each is common, and no row has both.
            {"camera": "c7", "who": "guard0"},
            {"until": from_us(rows * 500_000).isoformat(), "who": "guard0"},
        ):
            times_ms = []
            for _ in range(40):
                started = time.perf_counter()
                api.get("/api/v1/audit", **query)
                times_ms.append(1000 * (time.perf_counter() - started))
            print(f"{rows} rows, p95 {quantiles(times_ms, n=20)[-1]:5.1f} ms  {query}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else MAX_ENTRIES)
