"""Finds X-CLIP's files: in a folder, in the model cache, or on the model hub."""

import hashlib
import os
from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from oddframe.models.backbones.hub import MODELS, OFFLINE_REMEDY, HubError, download
from oddframe.models.backbones.tensors import Tensors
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


class XClipWeights(Tensors):
    """X-CLIP's files."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        if missing := [name for name in FILES if not (folder / name).is_file()]:
            raise BackboneError(f"lacks {', '.join(missing)} in {folder}")
        try:
            fits = all(self[name].shape == shape for name, shape in _SHAPES.items())
        except (SafetensorError, OSError) as error:
            raise BackboneError(f"cannot be read from {self.path} ({error})") from None
        if not fits:
            raise BackboneError(f"must be the base model with 32-pixel patches; {folder} is not")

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
