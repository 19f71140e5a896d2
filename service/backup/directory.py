"""From a data directory to an archive, and back: a restored directory gets all of it or nothing."""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from filelock import FileLock, Timeout

from oddframe.models.core.errors import UserError
from oddframe.service.backup.archive import (
    MAX_DEPTH,
    ArchiveContents,
    Sink,
    is_storable,
    read,
    writing,
)
from oddframe.service.config.data_dir import claim_data_dir
from oddframe.service.config.settings import Settings
from oddframe.service.store.database import DATABASE
from oddframe.service.store.media import FOLDERS
from oddframe.service.store.read_only import copy_database

VIDEOS = (FOLDERS["clip"],)
MEDIA = (*FOLDERS.values(), "search")
# From one format of the database to another.
UPGRADE_BACKUP = "before-upgrade-{}-to-{}.tar"

# Locks, unfinished writes, an earlier backup, and what the service makes or fetches again.
_TRANSIENT = re.compile(
    r"(.*/)?\.[^/]*\.(tmp|lock)|\.secret-.*|oddframe\.db(-wal|-shm|-journal)?"
    r"|reserve|deployed|parts|lost\+found|" + UPGRADE_BACKUP.format(r"\d+", r"\d+")
)

# Inside the directory, since that is often a mount point and cannot be renamed over.
_STAGING = ".restore.tmp"
# A new volume, or a restore that was killed, may leave these.
_HARMLESS = re.compile(rf"\.[\w-]+\.lock|lost\+found|{re.escape(_STAGING)}")


@dataclass(frozen=True, slots=True)
class BackupSummary:
    """What a backup holds."""

    files: int
    size_bytes: int
    has_database: bool


def save(data_dir: Path, archive: Path, left_out: Collection[str] = ()) -> BackupSummary:
    """The file appears whole or not at all, and only its owner can read it."""
    if os.path.lexists(archive):
        raise UserError(f"{archive} exists; give the name of a new file")
    if not archive.parent.is_dir():
        raise UserError(f"there is no folder {archive.parent}; make it first")
    if archive.resolve().is_relative_to(data_dir.resolve()):
        raise UserError(f"{archive} is inside the data directory; give a path outside {data_dir}")
    with _scratch(archive.parent) as scratch, new_archive(archive, Path(scratch, "archive")) as out:
        return stream(data_dir, out, left_out, archive.parent)


@contextmanager
def new_archive(archive: Path, draft: Path) -> Iterator[IO[bytes]]:
    try:
        draft.touch(0o600)
        with draft.open("wb") as out:
            yield out
            out.flush()
            os.fsync(out.fileno())
        draft.replace(archive)
    finally:
        draft.unlink(missing_ok=True)


def stream(
    data_dir: Path, out: IO[bytes], left_out: Collection[str] = (), room: Path | None = None
) -> BackupSummary:
    """`left_out` names folders. The database's copy is made in `room`, by default `TMPDIR`."""
    has_database = (data_dir / DATABASE).is_file()
    if not has_database and not (data_dir / "state").is_dir():
        raise UserError(f"{data_dir} has no {DATABASE} and no learned state; check --data-dir")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(_scratch(room)))
        # First: files are written before their rows, so all that this copy names are on disk.
        copying = copy_database(data_dir, scratch / DATABASE)
        record = stack.enter_context(copying) if has_database else None
        version = record.format if record else 0
        writer = stack.enter_context(writing(out, scratch, version, sorted(left_out)))
        skipped = {*left_out, *(VIDEOS if record and record.lists_media else ())}
        for name in list_files(data_dir, "", skipped):
            writer.add_file(name, data_dir / name)
        if record:
            for kind, folder in FOLDERS.items():
                if folder in left_out:
                    record.leave_out(kind)
            if record.lists_media:
                record.add_videos(writer.add_file)
            writer.add_file(DATABASE, scratch / DATABASE)
    return BackupSummary(writer.files, writer.size_bytes, has_database)


def _scratch(folder: Path | None) -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix=".oddframe-backup-", suffix=".tmp", dir=folder)


def list_files(root: Path, prefix: str, skipped: Collection[str]) -> Iterator[str]:
    """Links are followed, since a folder may have been moved to a larger disk.

    In order of name, which puts a search segment's `rows` before the files that they point into.
    """
    try:
        paths = sorted((root / prefix).iterdir())
    except FileNotFoundError:
        return
    for path in paths:
        name = prefix + path.name
        if name in skipped or _TRANSIENT.fullmatch(name):
            continue
        if not is_storable(name):
            raise UserError(
                f"{str(path)!r} is over {MAX_DEPTH} folders deep, or has a backslash or an "
                "unprintable character in its name; move it out of the data directory"
            )
        if path.is_dir():
            yield from list_files(root, f"{name}/", skipped)
        elif path.is_file():
            yield name
        elif path.is_symlink() and not path.exists():
            raise UserError(f"{path} is a link to nothing; mount what it points to, or delete it")


def verify(source: IO[bytes]) -> ArchiveContents:
    return _read(source, lambda _: Path(os.devnull).open("wb"))


def restore(source: IO[bytes], data_dir: Path) -> ArchiveContents:
    """A file is verified before anything is made. A pipe can be read only once, so its files
    wait in a folder of their own until they are verified."""
    _check_empty(data_dir)
    if source.seekable():
        verify(source)
        source.seek(0)
    with claim_data_dir(Settings(data_dir=data_dir)), ExitStack() as undo:
        _check_no_replica(data_dir)
        _check_empty(data_dir)
        staging = data_dir / _STAGING
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(0o700)
        undo.callback(shutil.rmtree, staging)
        contents = _read(source, partial(_new_file, staging))
        _move_up(staging)
    return contents


def _read(source: IO[bytes], sink: Sink) -> ArchiveContents:
    try:
        return read(source, sink)
    except UserError as error:
        raise UserError(f"the archive is refused: {error}") from None


def _check_empty(data_dir: Path) -> None:
    paths = data_dir.iterdir() if data_dir.exists() else ()
    if found := next((path.name for path in paths if not _HARMLESS.fullmatch(path.name)), None):
        raise UserError(
            f"{data_dir} is not empty (it has {found!r}); stop any oddframe that runs there and "
            "move the directory away, or restore to another --data-dir"
        )


def _check_no_replica(data_dir: Path) -> None:
    """A worker's further replicas hold locks of their own, such as `.ingest-2.lock`."""
    for path in data_dir.glob(".*-*.lock"):
        try:
            with FileLock(path, timeout=0):
                pass
        except Timeout:
            raise UserError(f"another oddframe is running in {data_dir}; stop it") from None


@contextmanager
def _new_file(root: Path, name: str) -> Iterator[IO[bytes]]:
    if _HARMLESS.fullmatch(name.partition("/")[0]):
        raise UserError(f"{name!r} belongs in no backup; give a file that `oddframe backup` wrote")
    path = root / name
    for folder in reversed(Path(name).parents):
        (root / folder).mkdir(0o700, exist_ok=True)
    path.touch(0o600, exist_ok=False)
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _move_up(staging: Path) -> None:
    with ExitStack() as undo:
        for path in sorted(staging.iterdir()):
            moved = path.rename(staging.parent / path.name)
            undo.callback(moved.rename, path)
        undo.pop_all()
