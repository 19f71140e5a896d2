"""The threads that clips share. OpenCV and ONNX Runtime release the GIL, so they fill the cores."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import cv2
from threadpoolctl import threadpool_limits

T = TypeVar("T")
R = TypeVar("R")


def cgroup_numbers(name: str, root: Path = Path("/sys/fs/cgroup")) -> list[list[int]]:
    """The numbers in a limit's file, for each group that holds this process and has the limit."""
    groups, found = {Path()}, []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::/"):
                own = Path(line.removeprefix("0::/"))
                groups |= {own, *own.parents}
    for group in groups:
        # No limit is written as `max`.
        with suppress(OSError, ValueError):
            found.append([int(word) for word in (root / group / name).read_text().split()])
    return found


def usable_cores(root: Path = Path("/sys/fs/cgroup")) -> int:
    """Those that the process may run on, or fewer if a container limits its CPU time."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    old = [cgroup_numbers(f"cpu/cpu.cfs_{part}_us", root) for part in ("quota", "period")]
    limits = cgroup_numbers("cpu.max", root) + [a + b for a, b in zip(*old, strict=False)]
    return min([cores or 1, *(math.ceil(quota / period) for quota, period in limits if quota > 0)])


CORES = usable_cores()
# One more than the cores: a thread that waits for the GIL would leave its core idle.
_POOL = ThreadPoolExecutor(CORES + 1, thread_name_prefix="clips")

# Clips are the unit of parallel work. The libraries' own threads would compete with them, and
# spin between calls.
cv2.setNumThreads(1)
threadpool_limits(1, "blas")


def each(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`work` may itself call `each` only with one item."""
    return list(map(work, items)) if len(items) < 2 else list(_POOL.map(work, items))
