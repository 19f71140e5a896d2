"""A checkpoint's two files as they travel: in a zip archive."""

import hashlib
import re
import zlib
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path, PurePosixPath
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from oddframe.models.core.atomic import write_atomically
from oddframe.models.core.errors import UserError

MAX_CHECKPOINT_BYTES = 64 << 20
# Room for the manifest and the archive's own records.
MAX_ARCHIVE_BYTES = MAX_CHECKPOINT_BYTES + (1 << 20)
NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"

_MANIFEST, _WEIGHTS = "manifest.json", "weights.safetensors"
_LIMITS = {_MANIFEST: 256 << 10, _WEIGHTS: MAX_CHECKPOINT_BYTES}
_REMEDY = "send a zip of one folder that `oddframe train` wrote, or use `oddframe deploy`"


def check_name(name: str) -> str:
    """Names become file names, metric labels and parts of a URL."""
    if not re.fullmatch(NAME, name):
        raise ValueError(
            "a checkpoint's name is 1 to 64 letters, digits, '.', '_' or '-' and starts with a "
            "letter or digit, such as fights"
        )
    return name


@dataclass(frozen=True, slots=True, repr=False)
class CheckpointBundle:
    """The bytes of a checkpoint's manifest and weights."""

    manifest: bytes
    weights: bytes

    @classmethod
    def read(cls, folder: Path) -> "CheckpointBundle":
        for name in _LIMITS:
            if not (folder / name).is_file():
                raise UserError(f"{folder} has no {name}; `oddframe train` writes a checkpoint")
            _check_size(name, (folder / name).stat().st_size)
        return cls((folder / _MANIFEST).read_bytes(), (folder / _WEIGHTS).read_bytes())

    @classmethod
    def unzip(cls, archive: bytes) -> "CheckpointBundle":
        """The files may lie in a folder. Nothing else in the archive is read."""
        try:
            with ZipFile(BytesIO(archive)) as zipped:
                return cls(_member(zipped, _MANIFEST), _member(zipped, _WEIGHTS))
        except (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise UserError(f"the zip archive cannot be read ({error}); {_REMEDY}") from None

    def zip(self) -> bytes:
        with ZipFile(archive := BytesIO(), "w") as zipped:
            zipped.writestr(_MANIFEST, self.manifest)
            zipped.writestr(_WEIGHTS, self.weights)
        return archive.getvalue()

    def write(self, folder: Path) -> None:
        write_atomically(folder / _WEIGHTS, self.weights)
        write_atomically(folder / _MANIFEST, self.manifest)

    def digest(self) -> str:
        return hashlib.sha256(hashlib.sha256(self.weights).digest() + self.manifest).hexdigest()


def _member(zipped: ZipFile, name: str) -> bytes:
    found = [
        info
        for info in zipped.infolist()
        if PurePosixPath(info.filename.replace("\\", "/")).name == name
    ]
    if len(found) != 1:
        raise UserError(f"the archive holds {len(found)} files called {name}; {_REMEDY}")
    _check_size(name, found[0].file_size)
    # Only these two are unpacked a piece at a time, so that a false size cannot fill the memory.
    if found[0].compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise UserError(f"{name} is compressed in an unusual way; zip it with deflate")
    with zipped.open(found[0]) as file:
        return file.read(_LIMITS[name])


def _check_size(name: str, size: int) -> None:
    if size > _LIMITS[name]:
        raise UserError(
            f"{name} has {size:,} bytes, over the limit of {_LIMITS[name]:,}; "
            "name so large a checkpoint in the config file"
        )
