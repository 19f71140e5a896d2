"""The `state/` folder of one data directory."""

import re
import tempfile
from pathlib import Path
from threading import RLock

from oddframe.models.checkpoints.state import load_state, save_state
from oddframe.models.core.errors import UserError
from oddframe.models.core.types import State
from oddframe.service.config.camera import Camera

# A file that does not say its age may hold months of learning, so no fresh start outranks it.
UNKNOWN_AGE = 10**9
_AGE = "age_clips"
_NAME = re.compile(r"[^/\\\0]+-[0-9a-f]{12}/[^/\\\0]+\.safetensors")


def folder_name(camera: Camera) -> str:
    return camera.key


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
