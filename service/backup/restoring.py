"""From an archive to a data directory, which gets all of it or nothing."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from oddframe.models.core.errors import UserError
from oddframe.service.backup.archive import ArchiveContents, Sink, read
from oddframe.service.config.data_dir import claim_data_dir
from oddframe.service.config.settings import Settings

# Inside the directory, since that is often a mount point and cannot be renamed over.
_STAGING = ".restore.tmp"
# A new volume, or a restore that was killed, may leave these.
_HARMLESS = re.compile(rf"\.[\w-]+\.lock|lost\+found|{re.escape(_STAGING)}")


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
