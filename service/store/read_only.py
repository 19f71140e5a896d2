"""The database of a service that may be running, for commands that only read it."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from oddframe.models.core.errors import UserError
from oddframe.service.store.database import APPLICATION_ID, DATABASE, MIGRATIONS, Database
from oddframe.service.store.media import MediaFile, MediaKind


class ReadOnlyDatabase(Database):
    """A database that is neither migrated nor written. It has only `path`, `read` and `rows`."""

    def __init__(self, data_dir: Path) -> None:
        self.path = data_dir / DATABASE
        if not self.path.is_file():
            raise UserError(f"There is no {self.path}. Give the API role's --data-dir.")
        with self.read() as db:
            version, is_ours = _identify(db)
        if not is_ours:
            raise UserError(f"{self.path} is another program's. Give the API role's --data-dir.")
        if version != len(MIGRATIONS):
            remedy = (
                "Upgrade oddframe" if version > len(MIGRATIONS) else "Run `oddframe serve` once"
            )
            raise UserError(f"{self.path} has format {version}, not {len(MIGRATIONS)}. {remedy}.")

    @contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        """All that one block reads is of one moment."""
        try:
            with _connect(self.path) as db:
                db.execute("BEGIN")
                yield db
        except sqlite3.Error as error:
            raise UserError(f"{self.path}: {error}. Run this as the service's user.") from None


class DatabaseCopy:
    """The database at one moment, for a backup. An older format stays as it is."""

    def __init__(self, data_dir: Path, live: sqlite3.Connection, copy: sqlite3.Connection) -> None:
        self._data_dir, self._live, self._copy = data_dir, live, copy
        self.format: int = copy.execute("PRAGMA user_version").fetchone()[0]
        self.lists_media = bool(copy.execute("PRAGMA table_info(media)").fetchall())

    def leave_out(self, kind: MediaKind) -> None:
        """So that restored alerts do not promise files that are not there."""
        if self.lists_media:
            self._copy.execute("DELETE FROM media WHERE kind = ?", [kind])
        if self.lists_media or kind == "snapshot":
            self._copy.execute(f"UPDATE alerts SET {kind} = 'deleted' WHERE {kind} = 'stored'")

    def add_videos(self, add_file: Callable[[str, Path], bool]) -> None:
        """A video is cut again, under a new name, when its alert closes. The copy follows that."""
        query = (
            "SELECT alert, revision FROM media WHERE kind = 'clip' AND alert > ? "
            "ORDER BY alert LIMIT 1"
        )
        alert = -1
        while row := self._copy.execute(query, [alert]).fetchone():
            alert, revision = row
            while revision is not None:
                name = MediaFile(alert, "clip", revision).under(Path())
                if add_file(name.as_posix(), self._data_dir / name):
                    break
                revision = self._follow(alert, revision)

    def _follow(self, alert: int, gone: int) -> int | None:
        """The revision that replaced this one, if any did."""
        where = "WHERE alert = ? AND kind = 'clip'"
        newer = self._live.execute(
            "SELECT revision, size_bytes, start_us, end_us, "
            "coalesce((SELECT masks FROM clips WHERE clips.alert = media.alert), '[]') "
            f"FROM media {where} AND revision > ?",
            [alert, gone],
        ).fetchall()
        for *fields, masks in newer:
            self._copy.execute(
                f"UPDATE media SET revision = ?, size_bytes = ?, start_us = ?, end_us = ? {where}",
                [*fields, alert],
            )
            self._copy.execute("UPDATE clips SET masks = ? WHERE alert = ?", [masks, alert])
            return int(fields[0])
        self._copy.execute(f"DELETE FROM media {where}", [alert])
        self._copy.execute("UPDATE alerts SET clip = 'deleted' WHERE number = ?", [alert])
        return None


@contextmanager
def copy_database(data_dir: Path, copy_path: Path) -> Iterator[DatabaseCopy]:
    """The service goes on writing meanwhile: in WAL mode a reader holds up no writer."""
    path = data_dir / DATABASE
    try:
        with (
            _connect(path) as live,
            closing(sqlite3.connect(copy_path, isolation_level=None)) as copy,
        ):
            _check_format(path, live)
            # In one step, which is one read transaction. In several, each write would restart it.
            live.backup(copy)
            # The file alone is then the whole database.
            copy.execute("PRAGMA journal_mode = OFF").fetchall()
            copy.execute("PRAGMA synchronous = OFF")
            if (verdict := copy.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise UserError(f"{path} is damaged ({verdict!r}); keep your earlier backups")
            yield DatabaseCopy(data_dir, live, copy)
    except sqlite3.Error as error:
        raise UserError(
            f"{path} cannot be copied ({error}); run this as the service's user, "
            f"with room for it in {copy_path.parent.parent}"
        ) from None


def _check_format(path: Path, db: sqlite3.Connection) -> None:
    version, is_ours = _identify(db)
    if not path.stat().st_size:
        raise UserError(f"{path} is cut to 0 bytes; keep your earlier backups")
    if not is_ours:
        raise UserError(f"{path} is another program's; give oddframe's --data-dir")
    if version > len(MIGRATIONS):
        raise UserError(
            f"{path} has format {version}, newer than {len(MIGRATIONS)}; upgrade oddframe"
        )


def _connect(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True))


def _identify(db: sqlite3.Connection) -> tuple[int, bool]:
    """Its format, and whether it is oddframe's."""
    query = "SELECT user_version, application_id FROM pragma_user_version, pragma_application_id"
    ((version, owner),) = db.execute(query)
    return version, owner == APPLICATION_ID
