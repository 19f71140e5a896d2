"""Keeps a disk's learned state and the bus's in step."""

import logging
from collections.abc import Mapping
from contextlib import suppress

from oddframe.models.core.errors import UserError
from oddframe.service.bus.base import StateExchange
from oddframe.service.store.learned_state import StateStore

log = logging.getLogger(__name__)


class StateMirror:
    """Copies learned state between a disk and the bus.

    Whoever has the oldest copy of a file offers it. Redis may forget them all at any time.

    `problem` says why a file that is wanted here was not stored.
    """

    def __init__(self, shelf: StateStore, exchange: StateExchange) -> None:
        self.problem = ""
        self._shelf = shelf
        self._exchange = exchange
        self._refused: dict[str, int] = {}

    def sync(self, owned: Mapping[str, str] | None = None) -> set[str]:
        """`owned` gives a worker's cameras by folder; only those are fetched. The API fetches all.

        Returns the folders with a file that has expired on the bus, and will be offered again.
        """
        ages = self._exchange.ages()
        for name in self._shelf.names():
            if (age := self._shelf.age(name)) is not None and age > ages.get(name, -1):
                # It may have been deleted since.
                with suppress(FileNotFoundError):
                    file = (self._shelf.root / name).read_bytes()
                    self._exchange.put(name, age, file, (owned or {}).get(_folder(name)))
        awaited, problem = set(), ""
        for name, age in ages.items():
            if (owned is not None and _folder(name) not in owned) or self._refused.get(name) == age:
                continue
            own = self._shelf.age(name)
            # A worker reports its own damaged files, with the camera.
            if own is None and owned is None:
                problem = f"{self._shelf.root / name} cannot be read; delete it to get a new copy"
            if own is None or own >= age:
                continue
            if (fetched := self._exchange.get(name)) is None:
                awaited.add(_folder(name))
                continue
            try:
                self._shelf.receive(name, fetched)
            except UserError as error:
                self._refused[name] = age
                log.error("ignored the learned state %a of another process: %s", name, error)
            except OSError as error:
                problem = f"learned state cannot be saved in {self._shelf.root} ({error.strerror})"
        self.problem = problem
        return awaited


def _folder(name: str) -> str:
    return name.partition("/")[0]
