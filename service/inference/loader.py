"""Loads the backbone beside the scoring, and keeps trying if it cannot."""

import logging
from collections.abc import Callable
from threading import Event, Thread

from oddframe.models.errors import UserError

_MAX_RETRY_S = 900.0

log = logging.getLogger(__name__)


class BackboneLoader:
    """`problem` says why the last attempt failed, and is empty before that and after success."""

    def __init__(self, load: Callable[[], object], retry_s: float) -> None:
        self._load = load
        self._retry_s = retry_s
        self._stopping = Event()
        self._thread: Thread | None = None
        self.loaded = False
        self.problem = ""

    @property
    def loading(self) -> bool:
        """True during the first attempt only: a retry must not make the service unready."""
        return self._thread is not None and not self.loaded and not self.problem

    def want(self) -> None:
        if self._thread is None:
            self._thread = Thread(target=self._run, name="backbone", daemon=True)
            self._thread.start()

    def stop(self) -> None:
        """Does not wait: a download cannot be interrupted."""
        self._stopping.set()

    def _run(self) -> None:
        log.info("loading the backbone; `scene` runs meanwhile")
        wait_s = self._retry_s
        while not self._attempt() and not self._stopping.wait(wait_s):
            wait_s = min(2 * wait_s, _MAX_RETRY_S)

    def _attempt(self) -> bool:
        try:
            self._load()
        except Exception as error:
            expected = isinstance(error, UserError)
            problem = str(error) if expected else f"the backbone failed to load: {error!r}"
            if problem != self.problem:
                log.error("%s", problem, exc_info=not expected)
            self.problem = problem
            return False
        self.loaded, self.problem = True, ""
        return True
