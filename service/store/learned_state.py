"""The `state/` folder of one data directory, and keeping it in step with the bus."""

import logging
import re
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from threading import RLock

from oddframe.models.checkpoints.state import load_state, save_state
from oddframe.models.core.errors import UserError
from oddframe.models.core.types import State
from oddframe.service.bus.base import StateExchange

# A file that does not say its age may hold months of learning, so no fresh start outranks it.
UNKNOWN_AGE = 10**9
_AGE = "age_clips"
_NAME = re.compile(r"[^/\\\0]+-[0-9a-f]{12}/[^/\\\0]+\.safetensors")

log = logging.getLogger(__name__)


class StateStore:
    """Stores learned state, in files named `<folder>/<detector>.safetensors`.

    A file's age counts the clips that were scored, on any replica, up to its saving. The older
    of two copies has learned more, whatever the machines' clocks say, and is never replaced by
    the younger. Nor is a file that cannot be read, or one that is `protected`.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.protected: set[str] = set()
        self._lock = RLock()
        self._ages: dict[str, tuple[object, int | None]] = {}

    def names(self) -> list[str]:
        return [f"{path.parent.name}/{path.name}" for path in self.root.glob("*/*.safetensors")]

    def read(self, name: str) -> tuple[State, int]:
        """Raises `UserError` if the file is damaged."""
        return _aged(self.root / name)

    def age(self, name: str) -> int | None:
        """-1 if there is no such file, and None if it must be left alone."""
        with self._lock:
            try:
                stamp = self._stamp(name)
            except OSError:
                self._ages.pop(name, None)
                return None if name in self.protected else -1
            if name not in self._ages or self._ages[name][0] != stamp:
                try:
                    self._ages[name] = stamp, self.read(name)[1]
                except UserError:
                    self._ages[name] = stamp, None
            return None if name in self.protected else self._ages[name][1]

    def last_age(self, name: str) -> int:
        """As it was last seen, without touching the disk."""
        return self._ages.get(name, (None, None))[1] or 0

    def write(self, name: str, state: State, age: int) -> None:
        with self._lock:
            if (before := self.age(name)) is not None and before <= age:
                save_state(self.root / name, State(state.arrays, {**state.values, _AGE: age}))
                self._ages[name] = self._stamp(name), age

    def receive(self, name: str, file: bytes) -> None:
        """Raises `UserError` if another process's file, or its name, is not usable."""
        if not _NAME.fullmatch(name):
            raise UserError("that is not the name of a learned state")
        with tempfile.NamedTemporaryFile(dir=self.root.parent, prefix=".state-") as draft:
            draft.write(file)
            draft.flush()
            self.write(name, *_aged(Path(draft.name)))

    def _stamp(self, name: str) -> object:
        status = (self.root / name).stat()
        return status.st_ino, status.st_mtime_ns, status.st_size


def _aged(path: Path) -> tuple[State, int]:
    state = load_state(path)
    values = dict(state.values)
    if not isinstance(age := values.pop(_AGE, UNKNOWN_AGE), int):
        raise UserError(f"{path} gives {age!r} as its age. Restore it from a backup.")
    return State(state.arrays, values), age


class StateMirror:
    """Copies learned state between a disk and the bus.

    Whoever has the oldest copy of a file offers it. Redis may forget them all at any time.

    `problem` says why a file that is wanted here was not stored.
    """

    def __init__(self, store: StateStore, exchange: StateExchange) -> None:
        self.problem = ""
        self._store = store
        self._exchange = exchange
        self._refused: dict[str, int] = {}

    def sync(self, owned: Mapping[str, str] | None = None) -> set[str]:
        """`owned` gives a worker's cameras by folder; only those are fetched. The API fetches all.

        Returns the folders with a file that has expired on the bus, and will be offered again.
        """
        ages = self._exchange.ages()
        for name in self._store.names():
            if (age := self._store.age(name)) is not None and age > ages.get(name, -1):
                # It may have been deleted since.
                with suppress(FileNotFoundError):
                    file = (self._store.root / name).read_bytes()
                    self._exchange.put(name, age, file, (owned or {}).get(_folder(name)))
        awaited, problem = set(), ""
        for name, age in ages.items():
            if (owned is not None and _folder(name) not in owned) or self._refused.get(name) == age:
                continue
            own = self._store.age(name)
            # A worker reports its own damaged files, with the camera.
            if own is None and owned is None:
                problem = f"{self._store.root / name} cannot be read; delete it to get a new copy"
            if own is None or own >= age:
                continue
            if (fetched := self._exchange.get(name)) is None:
                awaited.add(_folder(name))
                continue
            try:
                self._store.receive(name, fetched)
            except UserError as error:
                self._refused[name] = age
                log.error("ignored the learned state %a of another process: %s", name, error)
            except OSError as error:
                problem = f"learned state cannot be saved in {self._store.root} ({error.strerror})"
        self.problem = problem
        return awaited


def _folder(name: str) -> str:
    return name.partition("/")[0]
