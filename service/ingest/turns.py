"""Lets only as many cameras work on a frame at once as there are cores.

PyAV gives up the GIL some fifteen times a frame. With thirty threads asking for it, each of those
is a switch of threads, and scoring gets the GIL no more often than any one camera does.
"""

from queue import SimpleQueue

from oddframe.models.parallel import CORES


class Turns:
    """A semaphore. That of `threading` is Python, round a lock that cameras would queue for."""

    def __init__(self, count: int) -> None:
        self._free: SimpleQueue[None] = SimpleQueue()
        for _ in range(count):
            self._free.put(None)

    def __enter__(self) -> None:
        self._free.get()

    def __exit__(self, *_: object) -> None:
        self._free.put(None)


# Never wait for a camera, or for a frame's time, while holding a turn.
TURN = Turns(CORES)
