"""A bound on how many costly requests run at once."""

from threading import BoundedSemaphore

from oddframe.service.runtime.errors import TooManyRequests


class RequestLimit:
    """Refuses a request while `count` others of its kind are running."""

    def __init__(self, count: int, what: str) -> None:
        self._free = BoundedSemaphore(count)
        self._refusal = f"{count} {what} are running, the limit; try again in a few seconds"

    def take(self) -> None:
        if not self._free.acquire(blocking=False):
            raise TooManyRequests(self._refusal)

    def give_back(self) -> None:
        self._free.release()

    def __enter__(self) -> None:
        self.take()

    def __exit__(self, *error: object) -> None:
        self.give_back()
