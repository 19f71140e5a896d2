"""The archive: a tar file of a manifest, the data directory's files, and their checksums.

It is written and read in one pass, so it can go through a pipe. Nothing is kept for each file.
"""

import hashlib
import io
import json
import os
import re
import tarfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from oddframe.models.core.errors import UserError
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.store.database import MIGRATIONS

FORMAT = 1
MANIFEST = "oddframe-backup.json"
# In the form that `sha256sum --check` reads. It comes last, so it also proves the archive whole.
SUMS = "SHA256SUMS"
DATA = "data/"
MAX_DEPTH = 16

_MAX_HEADER_BYTES = 16 << 10
_CHUNK_BYTES = 1 << 20
_PART = re.compile(r"(?!\.\.?$)[^\\\x00-\x1f\ud800-\udfff]+")

Sink = Callable[[str], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True, slots=True)
class ArchiveContents:
    """What was found in an archive."""

    files: int
    size_bytes: int
    created: str
    left_out: tuple[str, ...]


def is_storable(name: str) -> bool:
    """Whether it is a path that stays under the folder which it is joined to."""
    parts = name.split("/")
    return len(parts) <= MAX_DEPTH and all(map(_PART.fullmatch, parts))


class ArchiveWriter:
    """Adds files to an archive, and their checksums to its list."""

    def __init__(self, tar: tarfile.TarFile, sums: IO[bytes]) -> None:
        self._tar = tar
        self._sums = sums
        self.files = self.size_bytes = 0

    def add_file(self, name: str, path: Path) -> bool:
        """False if it has gone. One that grows meanwhile is stored at the size it had."""
        try:
            file = path.open("rb")
        except FileNotFoundError:
            return False
        with file:
            size_bytes = os.fstat(file.fileno()).st_size
            self.add(DATA + name, file, size_bytes)
        self.files += 1
        self.size_bytes += size_bytes
        return True

    def add(self, name: str, file: IO[bytes], size_bytes: int) -> None:
        member = tarfile.TarInfo(name)
        member.size, member.mode, member.mtime = size_bytes, 0o600, int(CLOCK.now())
        source = _Hashing(file)
        self._tar.addfile(member, source)
        _forget_members(self._tar)
        if name != SUMS:
            self._sums.write(_sum_line(source.digest.hexdigest(), name))


@contextmanager
def writing(
    out: IO[bytes], scratch: Path, database_format: int, left_out: list[str]
) -> Iterator[ArchiveWriter]:
    fields = {
        "format": FORMAT,
        "database_format": database_format,
        "oddframe": version("oddframe"),
        "created": CLOCK.utc().strftime("%Y-%m-%dT%H:%M:%SZ"),
        "left_out": left_out,
    }
    manifest = json.dumps(fields, indent=2).encode()
    with tarfile.open(fileobj=out, mode="w|") as tar, TemporaryFile(dir=scratch) as sums:
        writer = ArchiveWriter(tar, sums)
        writer.add(MANIFEST, io.BytesIO(manifest), len(manifest))
        yield writer
        size_bytes = sums.tell()
        sums.seek(0)
        writer.add(SUMS, sums, size_bytes)


def read(source: IO[bytes], sink: Sink) -> ArchiveContents:
    """Writes each file to `sink(name)`. They are not to be trusted until this returns."""
    try:
        with tarfile.open(fileobj=source, mode="r|*", tarinfo=_PlainMember) as tar:
            contents = _read(tar, sink)
    except (tarfile.TarError, RecursionError) as error:
        raise UserError(
            f"it is cut off, damaged or no oddframe backup ({error}); use another copy"
        ) from None
    # The padding: a pipe that closed before it would fail the program that writes to it.
    while source.read(_CHUNK_BYTES):
        pass
    return contents


def _read(tar: tarfile.TarFile, sink: Sink) -> ArchiveContents:
    first = tar.next()
    if first is None or first.name != MANIFEST or first.size > _MAX_HEADER_BYTES:
        raise UserError("it is no oddframe backup; give a file that `oddframe backup` wrote")
    manifest = io.BytesIO()
    expected = hashlib.sha256(_sum_line(_copy(tar, first, manifest), MANIFEST))
    created, left_out = _check_manifest(manifest.getvalue())
    files = size_bytes = 0
    while (member := tar.next()) and member.name != SUMS:
        if not (member.name.startswith(DATA) and is_storable(member.name.removeprefix(DATA))):
            raise UserError(f"{member.name!r} in it leads out of the data directory; use another")
        with sink(member.name.removeprefix(DATA)) as file:
            expected.update(_sum_line(_copy(tar, member, file), member.name))
        _forget_members(tar)
        files, size_bytes = files + 1, size_bytes + member.size
    if member is None:
        raise UserError("it is cut off or damaged before its checksums; use another copy")
    if _copy(tar, member, None) != expected.hexdigest() or tar.next():
        raise UserError("it is damaged: its files do not match their checksums; use another copy")
    return ArchiveContents(files, size_bytes, created, left_out)


def _check_manifest(text: bytes) -> tuple[str, tuple[str, ...]]:
    try:
        fields = json.loads(text)
    except ValueError:
        fields = None
    match fields:
        case {"format": int(found)} if found > FORMAT:
            raise UserError(f"it has format {found}, newer than {FORMAT}; upgrade oddframe")
        case {"database_format": int(found)} if found > len(MIGRATIONS):
            raise UserError(
                f"its database has format {found}, newer than {len(MIGRATIONS)}; upgrade oddframe"
            )
        case {"format": int(), "created": str(created), "left_out": list(left_out)}:
            return created, tuple(map(str, left_out))
    raise UserError(f"its {MANIFEST} is damaged; use another copy")


def _copy(tar: tarfile.TarFile, member: tarfile.TarInfo, out: IO[bytes] | None) -> str:
    """Returns the SHA-256 of the member's content."""
    file = tar.extractfile(member)
    if file is None or member.issparse():
        raise _not_plain(member)
    source = _Hashing(file)
    while chunk := source.read(_CHUNK_BYTES):
        if out:
            out.write(chunk)
    return source.digest.hexdigest()


def _not_plain(member: tarfile.TarInfo) -> UserError:
    return UserError(
        f"{member.name!r} in it is a link or otherwise no plain file; "
        "give a file that `oddframe backup` wrote"
    )


def _sum_line(digest: str, name: str) -> bytes:
    return f"{digest}  {name}\n".encode()


def _forget_members(tar: tarfile.TarFile) -> None:
    """`tarfile` lists every member that it has seen, even of a stream."""
    tar.members.clear()  # type: ignore[attr-defined]


class _PlainMember(tarfile.TarInfo):
    """A tar header that must be a plain file's."""

    def _proc_member(self, tar: tarfile.TarFile) -> object:
        """`tarfile`'s hook for each header, before it reads an extended one whole into memory."""
        extended = self.type == tarfile.XHDTYPE and self.size <= _MAX_HEADER_BYTES
        if self.size < 0 or not (self.type == tarfile.REGTYPE or extended):
            raise _not_plain(self)
        return super()._proc_member(tar)  # type: ignore[misc]


class _Hashing:
    """A file that is hashed as it is read."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.digest = hashlib.sha256()

    def read(self, size: int = -1, /) -> bytes:
        chunk = self._file.read(size)
        self.digest.update(chunk)
        return chunk
