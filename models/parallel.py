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
_POOL = ThreadPoolExecutor(CORES, thread_name_prefix="clips")

# Clips are the unit of parallel work. The libraries' own threads would compete with them, and
# spin between calls.
cv2.setNumThreads(1)
threadpool_limits(1, "blas")


def each(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`work` must not itself call `each`."""
    return [work(items[0])] if len(items) == 1 else list(_POOL.map(work, items))
