"""The meter inside the `oddframe serve` under test, which times its stages.

Each line on standard input is answered with the CPU seconds so far, by stage. The process ends
when its input closes, which happens however the benchmark ends.
"""

import json
import os
import sys
import threading

from oddframe.models.core.timing import ALL, cpu_seconds, start_timing

REST = "API, record, the rest"


def stage_seconds() -> dict[str, float]:
    """CPU seconds, which add up to those of all its processes."""
    spent_s = cpu_seconds()
    all_s = spent_s.pop(ALL)
    return {**spent_s, REST: all_s - sum(spent_s.values())}


def start_meter() -> None:
    start_timing()
    threading.Thread(target=_answer, name="meter", daemon=True).start()


def _answer() -> None:
    for _ in sys.stdin:
        print(json.dumps(stage_seconds()), flush=True)
    os._exit(1)
