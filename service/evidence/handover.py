"""One zip for the police or an insurer: an alert's video, its picture, a page and checksums."""

import hashlib
import io
import os
from collections.abc import Iterator
from datetime import datetime
from typing import BinaryIO
from zipfile import ZipFile, ZipInfo

from oddframe.service.evidence.handover_page import Checksum, Incident, render_page

_CHUNK_BYTES = 256 << 10
_READABLE_FILE = 0o100644 << 16
_EARLIEST_IN_ZIP = (1980, 1, 1, 0, 0, 0)


class _Output(io.RawIOBase):
    """Holds what the zip has written until it is taken."""

    def __init__(self) -> None:
        self._written = bytearray()

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._written += data
        return len(data)

    def take(self) -> bytes:
        taken, self._written = bytes(self._written), bytearray()
        return taken


def handover_zip(incident: Incident, video: BinaryIO | None) -> Iterator[bytes]:
    """The zip, a chunk at a time. The page comes after the files whose checksums it shows."""
    output = _Output()
    checksums: list[Checksum] = []
    made = incident.made_at.astimezone(incident.zone)

    def add(archive: ZipFile, suffix: str, source: BinaryIO) -> Iterator[bytes]:
        entry, digest = _entry(incident.stem + suffix, source, made), hashlib.sha256()
        with archive.open(entry, "w") as target:
            while chunk := source.read(_CHUNK_BYTES):
                digest.update(chunk)
                target.write(chunk)
                yield output.take()
        checksums.append(Checksum(entry.filename, entry.file_size, digest.hexdigest()))

    with ZipFile(output, "w") as archive:
        if video:
            yield from add(archive, ".mp4", video)
        if incident.jpeg:
            yield from add(archive, ".jpg", io.BytesIO(incident.jpeg))
        yield from add(archive, ".html", io.BytesIO(render_page(incident, checksums).encode()))
        lines = "".join(f"{each.sha256} *{each.name}\n" for each in checksums)
        yield from add(archive, ".sha256", io.BytesIO(lines.encode()))
    yield output.take()


def _entry(name: str, source: BinaryIO, made: datetime) -> ZipInfo:
    entry = ZipInfo(name, max(_EARLIEST_IN_ZIP, made.timetuple()[:6]))
    entry.external_attr = _READABLE_FILE
    # Given the size beforehand, `zipfile` knows when a file needs the format for over 2 GB.
    entry.file_size = source.seek(0, os.SEEK_END)
    source.seek(0)
    return entry
