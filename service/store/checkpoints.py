"""Uploaded checkpoints."""

import json
import sqlite3
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from oddframe.models.checkpoints.checkpoint import CheckpointBundle, Manifest
from oddframe.models.core.atomic import write_atomically
from oddframe.models.core.errors import UserError
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.store.database import Database, StoreError
from oddframe.service.store.window import from_us, to_us


@dataclass(frozen=True, slots=True)
class Upload:
    """One version of an uploaded checkpoint."""

    name: str
    version: int
    digest: str
    size_bytes: int
    uploaded_at: datetime
    manifest: Manifest

    @property
    def id(self) -> str:
        return f"{self.name}@{self.version}"


class CheckpointStore:
    """Stores uploaded checkpoints. The files are zip archives, named by their digests."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._folder = database.path.parent / "checkpoints"

    def uploads(self) -> list[Upload]:
        rows = self._database.rows("SELECT * FROM checkpoints ORDER BY name, version")
        return [
            Upload(name, version, digest, size, from_us(at_us), Manifest(**json.loads(manifest)))
            for name, version, digest, size, at_us, manifest in rows
        ]

    def add(self, name: str, bundle: CheckpointBundle, manifest: Manifest) -> Upload:
        """Versions count on past deleted ones: scores and learned state go by `name@version`."""
        digest, now = bundle.digest(), CLOCK.utc()
        size_bytes = len(bundle.manifest) + len(bundle.weights)

        def insert(db: sqlite3.Connection) -> Upload:
            db.execute("INSERT OR IGNORE INTO checkpoint_names VALUES (?, 0)", [name])
            db.execute("UPDATE checkpoint_names SET latest = latest + 1 WHERE name = ?", [name])
            query = "SELECT name, latest FROM checkpoint_names WHERE name = ?"
            spelled, version = db.execute(query, [name]).fetchone()
            fields = json.dumps(manifest.model_dump())
            row = [spelled, version, digest, size_bytes, to_us(now), fields]
            db.execute("INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?, ?)", row)
            return Upload(spelled, version, digest, size_bytes, now, manifest)

        self.put_file(bundle)
        return self._database.write(insert)

    def put_file(self, bundle: CheckpointBundle) -> None:
        if not self._database.reserve.whole:
            raise StoreError(f"the disk of {self._folder} is full")
        try:
            write_atomically(self._path(bundle.digest()), bundle.zip())
        except OSError as error:
            raise StoreError(f"{self._folder}: {error.strerror}") from None

    def archive(self, upload: Upload) -> bytes:
        """Raises `UserError` if the file is not what was uploaded."""
        with suppress(OSError, UserError):
            archive = self._path(upload.digest).read_bytes()
            if CheckpointBundle.unzip(archive).digest() == upload.digest:
                return archive
        raise UserError(f"the stored copy of {upload.id} is missing or damaged; upload it again")

    def remove(self, upload: Upload) -> None:
        def delete(db: sqlite3.Connection) -> bool:
            key = (upload.name, upload.version)
            db.execute("DELETE FROM checkpoints WHERE name = ? AND version = ?", key)
            twins = db.execute("SELECT 1 FROM checkpoints WHERE digest = ?", [upload.digest])
            return not twins.fetchall()

        if self._database.write(delete):
            with suppress(OSError):
                self._path(upload.digest).unlink()

    def _path(self, digest: str) -> Path:
        return self._folder / f"{digest}.zip"
