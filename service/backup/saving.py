"""Which files of a data directory go into a backup, and in what order."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from oddframe.models.core.errors import UserError
from oddframe.service.backup.archive import MAX_DEPTH, is_storable, writing
from oddframe.service.store.database import DATABASE
from oddframe.service.store.media import FOLDERS
from oddframe.service.store.read_only import copy_database

VIDEOS = (FOLDERS["clip"],)
MEDIA = (*FOLDERS.values(), "search")

# Locks, unfinished writes, and what the service makes or fetches again.
_TRANSIENT = re.compile(
    r"(.*/)?\.[^/]*\.(tmp|lock)|\.secret-.*|oddframe\.db(-wal|-shm|-journal)?"
    r"|reserve|deployed|parts|lost\+found"
)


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
    with _scratch(archive.parent) as scratch:
        draft = Path(scratch, "archive")
        draft.touch(0o600)
        with draft.open("wb") as out:
            saved = stream(data_dir, out, left_out, archive.parent)
            out.flush()
            os.fsync(out.fileno())
        draft.replace(archive)
    return saved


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
        for name in _files(data_dir, "", skipped):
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


def _files(root: Path, prefix: str, skipped: Collection[str]) -> Iterator[str]:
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
            yield from _files(root, f"{name}/", skipped)
        elif path.is_file():
            yield name
        elif path.is_symlink() and not path.exists():
            raise UserError(f"{path} is a link to nothing; mount what it points to, or delete it")
