"""A checkpoint: `manifest.json` and `weights.safetensors`, in a folder or in a zip archive."""

import hashlib
import json
import re
import zlib
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path, PurePosixPath
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from pydantic import BaseModel, Field, ValidationError

from oddframe.models.checkpoints.state import load_state, save_state
from oddframe.models.core.atomic import write_atomically
from oddframe.models.core.errors import UserError
from oddframe.models.core.types import State
from oddframe.models.video.clip import CLIP_FPS, CLIP_FRAMES, CLIP_MAX_SIDE

CHECKPOINT_FORMAT = 1
SHIPPED_EVENTS = Path(__file__).parent / "events"
# The backbone's name in a checkpoint that was trained on precomputed features.
PRECOMPUTED = "precomputed features"
_MANIFEST, _WEIGHTS = "manifest.json", "weights.safetensors"

MAX_CHECKPOINT_BYTES = 64 << 20
# Room for the manifest and the archive's own records.
MAX_ARCHIVE_BYTES = MAX_CHECKPOINT_BYTES + (1 << 20)
NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"

_LIMITS = {_MANIFEST: 256 << 10, _WEIGHTS: MAX_CHECKPOINT_BYTES}
_REMEDY = "send a zip of one folder that `oddframe train` wrote, or use `oddframe deploy`"


class ClipSettings(BaseModel):
    """The clips that a checkpoint was trained on."""

    frames: int = CLIP_FRAMES
    fps: int = CLIP_FPS
    max_side: int = CLIP_MAX_SIDE


class BackboneName(BaseModel):
    """The backbone that a checkpoint was trained on."""

    name: str
    fingerprint: str


class Manifest(BaseModel):
    """What `manifest.json` says of a checkpoint."""

    format: int = CHECKPOINT_FORMAT
    method: str
    causal: bool = True
    label: str
    threshold: float = Field(gt=0, lt=1)
    backbone: BackboneName | None = None
    clip: ClipSettings = ClipSettings()
    camera: str | None = None
    training_data: str
    command: str
    metrics: dict[str, float] = {}
    weights_sha256: str = ""


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A trained detector, as it is stored."""

    manifest: Manifest
    weights: State


def check_servable(name: str, manifest: Manifest) -> None:
    """Refuse what can be measured but cannot watch a camera."""
    if not manifest.causal:
        raise UserError(
            f"{name} is non-causal: {manifest.method} reads later video, so it cannot run live. "
            "Train `mcr` instead."
        )
    check_reads_video(name, manifest)


def check_reads_video(name: str, manifest: Manifest) -> None:
    if manifest.backbone and manifest.backbone.name == PRECOMPUTED:
        raise UserError(
            f"{name} was trained on precomputed features, so it cannot score video. "
            "Train it on the videos."
        )


def check_destination(folder: Path) -> None:
    """Refuse, before any training, a place where saving would fail or mix with other files."""
    if folder.is_file() or (
        folder.is_dir() and not (folder / _WEIGHTS).exists() and any(folder.iterdir())
    ):
        raise UserError(f"{folder} exists and is not a checkpoint. Give --out a new folder.")
    folder.mkdir(parents=True, exist_ok=True)


def save_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    save_state(folder / _WEIGHTS, checkpoint.weights)
    manifest = checkpoint.manifest.model_copy(update={"weights_sha256": _digest(folder)})
    write_atomically(folder / _MANIFEST, manifest.model_dump_json(indent=2).encode() + b"\n")


def load_checkpoint(folder: Path) -> Checkpoint:
    path = folder / _MANIFEST
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] != CHECKPOINT_FORMAT:
            raise UserError(
                f"{folder} has checkpoint format {fields['format']}, and this oddframe reads "
                f"{CHECKPOINT_FORMAT}. Upgrade oddframe."
            )
        manifest, digest = Manifest.model_validate(fields), _digest(folder)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{folder} is not a checkpoint ({error}). `oddframe train` writes one."
        ) from None
    if digest != manifest.weights_sha256:
        raise UserError(f"{folder / _WEIGHTS} is damaged, or not this manifest's. Copy it again.")
    if manifest.clip != ClipSettings():
        raise UserError(f"{folder} was trained on other clips ({manifest.clip}). Train it again.")
    return Checkpoint(manifest, load_state(folder / _WEIGHTS))


def _digest(folder: Path) -> str:
    with (folder / _WEIGHTS).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
