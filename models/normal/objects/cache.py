"""The detection cache: DETR sees each picture once, whatever its video is called."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from oddframe.models.features.weights import cache_folder

log = logging.getLogger(__name__)

# It names the file. Raise it when the rows change, or anything that decides their values.
CACHE_FORMAT = 1
# Over five hours of video. A picture takes 200 bytes for each object.
MAX_PICTURES = 50_000


class DetectionCache:
    """Any number of processes may share it. The oldest pictures make room.

    It only saves time, so one that cannot be used is reported once and then done without.
    """

    def __init__(self, most: int = MAX_PICTURES) -> None:
        self.path: Path = cache_folder() / f"detections-v{CACHE_FORMAT}.sqlite"
        self._most, self._usable = most, True

    def get(self, key: bytes) -> bytes | None:
        for (objects,) in self._run(("SELECT objects FROM pictures WHERE key = ?", (key,))):
            return bytes(objects)
        return None

    def put(self, key: bytes, objects: bytes) -> None:
        self._run(
            ("INSERT OR IGNORE INTO pictures VALUES (?, ?)", (key, objects)),
            ("DELETE FROM pictures WHERE rowid <= last_insert_rowid() - ?", (self._most,)),
        )

    def _run(self, *statements: tuple[str, tuple[bytes | int, ...]]) -> list[tuple[bytes]]:
        try:
            if self._usable:
                with self._transaction() as database:
                    return [row for each in statements for row in database.execute(*each)]
        except (sqlite3.Error, OSError) as error:
            self._usable = False
            log.warning(
                "Detections are not cached: %s cannot be used (%s). Delete it, or move the folder "
                "with XDG_CACHE_HOME",
                self.path,
                error,
            )
        return []

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS pictures (key BLOB UNIQUE, objects BLOB)")
            yield database
