"""Finds X-CLIP's files: in a folder, in the model cache, or on the model hub."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from oddframe.models.backbones.hub import MODELS, OFFLINE_REMEDY, HubError, download
from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import DEFAULT_BACKBONE

FRAMES, SIDE, PATCH, DIMENSIONS = 8, 224, 32, 512
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)
FILES = MODELS[DEFAULT_BACKBONE].files
_SHAPES = {
    "vision_model.embeddings.patch_embedding.weight": (768, 3, PATCH, PATCH),
    "mit.position_embedding": (1, FRAMES, DIMENSIONS),
}
_REMEDY = (
    f"Copy {', '.join(FILES)} from https://huggingface.co/{DEFAULT_BACKBONE} into a folder, and "
    "name that folder in ODDFRAME_BACKBONE or as `backbone:` in the config. `scene` runs without it"
)


class BackboneError(UserError):
    """X-CLIP cannot be loaded."""

    def __init__(self, problem: str) -> None:
        super().__init__(
            f"The X-CLIP backbone, which `events` and `prompts` need, {problem}. {_REMEDY}."
        )


class XClipWeights:
    """X-CLIP's files. It reads a tensor at a time, so the 786 MB are never in memory together."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "model.safetensors"
        if missing := [name for name in FILES if not (folder / name).is_file()]:
            raise BackboneError(f"lacks {', '.join(missing)} in {folder}")
        try:
            fits = all(self[name].shape == shape for name, shape in _SHAPES.items())
        except (SafetensorError, OSError) as error:
            raise BackboneError(f"cannot be read from {self.path} ({error})") from None
        if not fits:
            raise BackboneError(f"must be the base model with 32-pixel patches; {folder} is not")

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        with safe_open(self.path, "numpy") as file:
            return np.asarray(file.get_tensor(name), np.float32)

    def group(self, prefix: str) -> dict[str, NDArray[np.float32]]:
        """The tensors whose names start so, by the rest of their names."""
        with safe_open(self.path, "numpy") as file:
            names = file.keys()
            return {
                name.removeprefix(prefix): np.asarray(file.get_tensor(name), np.float32)
                for name in names
                if name.startswith(prefix)
            }

    def rows(self, name: str, places: Sequence[int]) -> NDArray[np.float32]:
        """A few rows of a large table."""
        with safe_open(self.path, "numpy") as file:
            table = file.get_slice(name)
            return np.concatenate([table[place : place + 1] for place in places], dtype=np.float32)

    def fingerprint(self) -> str:
        """Tells one training of the model from another, wherever its files lie."""
        digest = hashlib.sha256()
        for name in ("visual_projection.weight", "mit.position_embedding"):
            digest.update(self[name].tobytes())
        return digest.hexdigest()[:16]


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "oddframe"


def find_weights(source: str) -> XClipWeights:
    """`source` is a folder or a model hub name. What is cached is used without the network."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        return XClipWeights(folder)
    if source.count("/") != 1 or source.startswith(("/", ".", "~")):
        raise BackboneError(f"is not at {source}: there is no such folder")
    try:
        return XClipWeights(download(source, FILES))
    except HubError as error:
        raise BackboneError(
            f"could not be downloaded as {source} ({error}). {OFFLINE_REMEDY}"
        ) from None
