"""A thread that repeats one step, and outlives its failures."""

import logging
from collections.abc import Callable
from threading import Event, Thread

from oddframe.service.bus.base import BusError
from oddframe.service.store.database import StoreError

RETRY_S = 0.5

log = logging.getLogger(__name__)


class Loop:
    """`problem` says why the last step failed. `wake` ends the pause between steps."""

    def __init__(self, job: str, step: Callable[[], None], pause_s: float = 0.0) -> None:
        self.problem = ""
        self._job = job
        self._step = step
        self._pause_s = pause_s
        self._stopping = False
        self._wake = Event()
        self._thread = Thread(target=self._run, name=f"api: {job}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        """One more step begins after this call, so that what was waiting is dealt with."""
        self._stopping = True
        self._wake.set()

    def join(self, timeout_s: float) -> None:
        if self._thread.is_alive():
            self._thread.join(timeout_s)

    def _run(self) -> None:
        while True:
            self._wake.clear()
            last = self._stopping
            self._try_step()
            if last:
                return
            if not self._stopping:
                self._wake.wait(RETRY_S if self.problem else self._pause_s)

    def _try_step(self) -> None:
        try:
            self._step()
        except Exception as error:
            foreseen = isinstance(error, BusError | StoreError)
            problem = f"cannot {self._job}: {error if foreseen else 'see the log'}"
            if not self.problem:
                log.warning("%s", problem, exc_info=not foreseen)
            self.problem = problem
        else:
            if self.problem:
                log.info("can %s again", self._job)
            self.problem = ""
