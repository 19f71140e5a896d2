"""The threads that clips share. OpenCV and ONNX Runtime release the GIL, so they fill the cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import cv2
from threadpoolctl import threadpool_limits

T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# One more than the cores: a thread that waits for the GIL would leave its core idle.
_POOL = ThreadPoolExecutor(CORES + 1, thread_name_prefix="clips")

# Clips are the unit of parallel work. The libraries' own threads would compete with them, and
# spin between calls.
cv2.setNumThreads(1)
threadpool_limits(1, "blas")


def each(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`work` may itself call `each` only with one item."""
    return list(map(work, items)) if len(items) < 2 else list(_POOL.map(work, items))
