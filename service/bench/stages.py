"""`oddframe serve` with a CPU timer round each stage.

Each line on standard input is answered with the CPU seconds so far, by stage. The process ends
when its input closes, which happens however the benchmark ends.
"""

import json
import os
import pkgutil
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import wraps
from typing import Any

RECEIVING, SCORING, REST = "receiving", "other detectors, alerts", "API, record, the rest"
TIMED = {
    "oddframe.models.video.decoder:Decoder.decode": "decoding",
    "oddframe.models.video.sampler:ClipSampler.feed": "sampling",
    "oddframe.models.watch:measure_motion": "motion",
    "oddframe.models.tampering:Tampering.push": "tamper",
    "oddframe.models.features.region:Gaze.choose": "cropping",
    "oddframe.models.features.backbone:Backbone.view": "cropping",
    "oddframe.models.features.backbone:Backbone.embed_views": "backbone",
    "oddframe.models.detectors.scene.detector:SceneScorer.push": "scene",
    "oddframe.models.engine:_run_costly": "normal-only checkpoints",
    "oddframe.models.engine:Engine.process": SCORING,
    "oddframe.service.ingest.cutter:cut": "evidence video",
}
STAGES = (RECEIVING, *dict.fromkeys(TIMED.values()), REST)
# What a thread does between timed calls, by the start of its name.
_THREADS = {"read camera": RECEIVING, "score clips": SCORING}


class _Account:
    """One thread's CPU time. Only that thread may make it or switch it."""

    def __init__(self) -> None:
        name = threading.current_thread().name
        self.stage = next((s for start, s in _THREADS.items() if name.startswith(start)), REST)
        self._since_s = time.thread_time()
        self._spent_s = dict.fromkeys(STAGES, 0.0)
        self._lock = threading.Lock()
        # Elsewhere no thread can read another's clock, and a call counts once it has returned.
        self._clock = None
        if sys.platform == "linux":
            self._clock = time.pthread_getcpuclockid(threading.get_ident())

    def switch(self, stage: str) -> str:
        """Returns the stage that it leaves."""
        with self._lock:
            now_s, left = time.thread_time(), self.stage
            self._spent_s[left] += now_s - self._since_s
            self.stage, self._since_s = stage, now_s
        return left

    def read(self) -> dict[str, float]:
        with self._lock:
            spent_s = dict(self._spent_s)
            if self._clock is not None:
                # The clock of a thread that has ended is gone.
                with suppress(OSError):
                    spent_s[self.stage] += time.clock_gettime(self._clock) - self._since_s
        return spent_s


class _PerThread(threading.local):
    def __init__(self, accounts: list[_Account]) -> None:
        self.account = _Account()
        accounts.append(self.account)


class Meter:
    """Time in a timed call inside another counts for the inner one alone."""

    def __init__(self) -> None:
        self._accounts: list[_Account] = []
        self._own = _PerThread(self._accounts)

    def timed(self, stage: str, work: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(work)
        def call(*arguments: Any, **options: Any) -> Any:
            outer = self._own.account.switch(stage)
            try:
                return work(*arguments, **options)
            finally:
                self._own.account.switch(outer)

        return call

    def inheriting(self, submit: Callable[..., Any]) -> Callable[..., Any]:
        """Work that is handed to a pool counts for the stage that handed it over."""

        def call(pool: object, work: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
            return submit(pool, self.timed(self._own.account.stage, work), *arguments, **options)

        return call

    def read(self) -> dict[str, float]:
        """CPU seconds, which add up to the process's."""
        spent_s = dict.fromkeys(STAGES[:-1], 0.0)
        for thread in [account.read() for account in self._accounts]:
            for stage in spent_s:
                spent_s[stage] += thread[stage]
        return {**spent_s, REST: time.process_time() - sum(spent_s.values())}


def _answer(meter: Meter) -> None:
    for _ in sys.stdin:
        print(json.dumps(meter.read()), flush=True)
    os._exit(1)


def _main() -> None:
    from oddframe.service.cli.main import main

    meter = Meter()
    for target, stage in TIMED.items():
        path, name = target.replace(":", ".").rsplit(".", 1)
        owner = pkgutil.resolve_name(path)
        setattr(owner, name, meter.timed(stage, getattr(owner, name)))
    ThreadPoolExecutor.submit = meter.inheriting(ThreadPoolExecutor.submit)  # type: ignore[method-assign]
    threading.Thread(target=_answer, args=(meter,), name="meter", daemon=True).start()
    main()


if __name__ == "__main__":
    _main()
