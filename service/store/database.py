"""The SQLite file: one writer, any number of readers, and what to do when the disk is full.

Times in its tables are Unix microseconds.
"""

import os
import shutil
import sqlite3
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Lock
from typing import Any, TypeVar

from oddframe.models.core.errors import UserError
from oddframe.service.runtime.loop import OutageError

APPLICATION_ID = int.from_bytes(b"oddf")
# `PRAGMA user_version` counts the migrations applied, so only ever add a file.
MIGRATIONS = tuple(
    path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("migrations/*.sql"))
)

T = TypeVar("T")
# What `Database.write` hands to its work. Other packages only pass it on to the store's functions.
Transaction = sqlite3.Connection

DATABASE = "oddframe.db"

# A full disk is SQLITE_FULL, but a quota or a failure to grow the WAL index is SQLITE_IOERR.
_NO_SPACE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
_SPARE_PAGES = 256
# SQLite takes a file of no byte, or of one, for a new database.
_HEADER_BYTES = 100
_DAMAGE_REMEDY = (
    "restore a backup with `oddframe restore`, or move it away to start with no record; "
    "the pictures and videos stay"
)

RESERVE_BYTES = 16 << 20
SLICE_BYTES = 256 << 10


class StoreError(OutageError):
    """The database cannot be used just now, and nothing was changed."""


class Database:
    """The open SQLite file. Raises `UserError` if it is newer, damaged or another program's."""

    def __init__(self, data_dir: Path, migrations: Sequence[str] = MIGRATIONS) -> None:
        self.path = data_dir / DATABASE
        self._lock = Lock()
        self._readers: SimpleQueue[sqlite3.Connection] = SimpleQueue()
        with ExitStack() as opened:
            try:
                data_dir.mkdir(0o700, parents=True, exist_ok=True)
                self.reserve = DiskReserve(data_dir / "reserve")
                # It holds camera passwords. SQLite gives its WAL the same mode.
                if not self.path.exists():
                    self._create()
                if (size_bytes := self.path.stat().st_size) < _HEADER_BYTES:
                    raise UserError(f"{self.path} is cut to {size_bytes} bytes; {_DAMAGE_REMEDY}")
                self.path.chmod(0o600)
                self._writer = opened.enter_context(closing(self._connect()))
                self._retrying(lambda: self._migrate(migrations), use_reserve=True)
            except OSError as error:
                raise UserError(
                    f"{data_dir}: {error.strerror}; give a --data-dir that can be written"
                ) from None
            except sqlite3.Error as error:
                remedy = "free some space" if _is_full(error) else _DAMAGE_REMEDY
                raise UserError(f"{self.path}: {error}; {remedy}") from None
            self._opened = opened.pop_all()
        self.reserve.refill()

    @contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        """Readers never wait for the writer. There are as many as threads have read at once."""
        with self._as_store_error():
            try:
                reader = self._readers.get_nowait()
            except Empty:
                reader = self._connect()
            try:
                yield reader
            finally:
                self._readers.put(reader)

    def rows(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        with self.read() as db:
            return db.execute(query, values).fetchall()

    def write(self, work: Callable[[sqlite3.Connection], T], *, vital: bool = True) -> T:
        """Run `work` as one transaction, perhaps more than once.

        A vital write is on the disk when this returns, and may draw on the reserve.
        """

        def transaction() -> T:
            self._writer.execute(f"PRAGMA synchronous = {'FULL' if vital else 'NORMAL'}")
            self._writer.execute("BEGIN IMMEDIATE")
            with self._writer:
                return work(self._writer)

        with self._lock, self._as_store_error():
            return self._retrying(transaction, use_reserve=vital)

    def has_room(self) -> bool:
        """Whether rows can be added without taking the space that was released for alerts."""
        if self.reserve.whole:
            return True
        return bool(self.rows("PRAGMA freelist_count")[0][0] > _SPARE_PAGES)

    def close(self) -> None:
        with self._lock:
            while not self._readers.empty():
                self._readers.get().close()
            self._opened.close()

    def _create(self) -> None:
        """The file appears with its header, so an empty one is always a damaged one."""
        # SQLite would apply it to the new file. It holds the last changes of the old one.
        with suppress(FileNotFoundError):
            Path(f"{self.path}-wal").rename(f"{self.path}-wal.{uuid.uuid4().hex[:8]}")
        for suffix in ("-shm", "-journal"):
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)
        draft = self.path.with_name(f".{self.path.name}.tmp")
        draft.unlink(missing_ok=True)
        draft.touch(0o600)
        with closing(sqlite3.connect(draft, isolation_level=None)) as db:
            db.execute("PRAGMA journal_mode = OFF")
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        draft.replace(self.path)

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)

    def _retrying(self, attempt: Callable[[], T], *, use_reserve: bool) -> T:
        failures = 0
        while True:
            try:
                result = attempt()
                break
            except sqlite3.Error as error:
                self._writer.rollback()
                if not _is_full(error):
                    raise
                if failures and not (use_reserve and self.reserve.release_slice()):
                    raise
            failures += 1
            self._checkpoint()
        if failures > 1:
            self._claim_slice()
        return result

    def _checkpoint(self) -> None:
        """Afterwards the WAL is written over from its start, which needs no new space."""
        with suppress(sqlite3.Error):
            self._writer.execute("PRAGMA wal_checkpoint(RESTART)")

    def _claim_slice(self) -> None:
        """Turn released space into free pages, which no other program can take.

        Only half: the pages pass through the WAL, which may have to grow by as much.
        """
        with suppress(sqlite3.Error):
            self._checkpoint()
            self._writer.execute("INSERT INTO ballast VALUES (randomblob(?))", [SLICE_BYTES // 2])
            self._checkpoint()
            self._writer.execute("DELETE FROM ballast")

    def _migrate(self, migrations: Sequence[str]) -> None:
        version, owner, tables = self._writer.execute(
            "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_user_version, pragma_application_id"
        ).fetchone()
        if tables and owner != APPLICATION_ID:
            raise UserError(f"{self.path} is another program's database; move it away")
        if version > len(migrations):
            raise UserError(
                f"{self.path} has format {version}, newer than the {len(migrations)} that this "
                "oddframe reads; upgrade oddframe, or give another --data-dir"
            )
        self._writer.execute("PRAGMA journal_mode = WAL")
        self._writer.execute("PRAGMA secure_delete = ON")
        for number, script in enumerate(migrations[version:], version + 1):
            self._writer.executescript(
                f"BEGIN; {script}; PRAGMA application_id = {APPLICATION_ID}; "
                f"PRAGMA user_version = {number}; COMMIT"
            )

    @contextmanager
    def _as_store_error(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StoreError(f"{self.path}: {error}") from error


def stored_format(data_dir: Path) -> int:
    """0 if there is no database of oddframe's to be read. Opening it says what is wrong."""
    uri = f"{(data_dir / DATABASE).resolve().as_uri()}?mode=ro"
    query = "SELECT user_version FROM pragma_user_version, pragma_application_id "
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as db:
        for (version,) in db.execute(f"{query} WHERE application_id = ?", [APPLICATION_ID]):
            return int(version)
    return 0


def _is_full(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _NO_SPACE


class DiskReserve:
    """A file that shrinks when the disk is full, so that the database can still be written.

    It gives way a slice at a time: whatever filled the disk would take it all at once.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._full_bytes = min(RESERVE_BYTES, shutil.disk_usage(path.parent).total // 8)

    @property
    def whole(self) -> bool:
        return self._held_bytes() >= self._full_bytes

    def release_slice(self) -> bool:
        """False if there was nothing left to release."""
        held = self._held_bytes()
        try:
            os.truncate(self._path, max(0, held - SLICE_BYTES))
        except OSError:
            return False
        return held > 0

    def wanted_bytes(self) -> int:
        """How much more has to be free before `refill` can work."""
        missing = self._full_bytes - self._held_bytes()
        return max(0, 2 * missing - shutil.disk_usage(self._path.parent).free)

    def refill(self) -> None:
        """Take the space back, once that leaves as much again free."""
        missing = self._full_bytes - self._held_bytes()
        if missing > 0 and not self.wanted_bytes():
            with suppress(OSError), self._path.open("ab") as file:
                # Zeros would take up no space on a file system that compresses.
                file.write(os.urandom(missing))

    def _held_bytes(self) -> int:
        try:
            return self._path.stat().st_size
        except OSError:
            return 0
