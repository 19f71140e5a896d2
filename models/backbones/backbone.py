"""The network that turns clips into vectors, on the best device there is.

X-CLIP puts clips and sentences into one space. I3D knows only clips.
"""

import ctypes
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from threading import Lock
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.backbones.hub import is_model_name
from oddframe.models.backbones.i3d import I3dWeights, find_i3d, whole_view
from oddframe.models.backbones.xclip_weights import (
    DIMENSIONS,
    FRAMES,
    SIDE,
    XClipWeights,
    find_weights,
)
from oddframe.models.core.errors import UserError, cause_of
from oddframe.models.core.settings import DEFAULT_BACKBONE
from oddframe.models.core.timing import timed
from oddframe.models.core.types import WHOLE, Box, Cells
from oddframe.models.video.clip import CLIP_FPS, CLIP_FRAMES, CLIP_S, Clip, Span
from oddframe.models.video.zones import paint_black

log = logging.getLogger(__name__)

ON_CPU = "The backbone runs on the CPU, which is slower, until the next start."
_REMEMBERED_SENTENCES = 8192


class Tower(Protocol):
    """Runs a backbone's video network on one kind of device."""

    description: str

    def embed(self, views: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        """`(len(views), dimensions)`, from views that `Backbone.view` made."""


class Backbone:
    """Embeds clips and sentences. `device` is `auto`, `cpu`, `cuda`, `cuda:N`, or `reference`:
    eager fp32 torch on the CPU.

    `fingerprint` tells weights apart, and `arithmetic` the ways to run them, whose results differ
    a little. `name` is never a path. `batches`: clips are cheaper together than one by one.
    A clip is tried at load. If the GPU that `auto` chose fails, the CPU runs, and `gpu_problem`
    says why.
    """

    # Zero for X-CLIP.
    _i3d_streams = 0
    _frames = FRAMES
    batches = False
    gpu_problem = ""
    _turn: AbstractContextManager[object] = nullcontext()

    def __init__(self, source: str, device: str) -> None:
        self._weights = weights = find_i3d(source) or find_weights(source)
        self.fingerprint = weights.fingerprint()
        if isinstance(weights, I3dWeights):
            self.name, self.dimensions = weights.name, weights.dimensions
            self._i3d_streams = len(weights.streams)
        else:
            self.name = DEFAULT_BACKBONE if source == DEFAULT_BACKBONE else "custom X-CLIP"
            self.dimensions = DIMENSIONS
        chosen = _chosen(device)
        try:
            self._open(chosen)
        except UserError as error:
            if device != "auto" or chosen == "cpu":
                raise
            self.gpu_problem = f"{ON_CPU} {error}"
        if self.gpu_problem:
            self._open("cpu")
            log.warning("%s", self.gpu_problem)
        self._sentences: dict[str, NDArray[np.float32]] = {}
        log.info("The backbone, %s, runs in %s", self.name, self.arithmetic)

    @timed("cropping")
    def view(self, clip: Clip, region: Box, watched: Cells | None = None) -> NDArray[np.uint8]:
        """X-CLIP is shown the region, and I3D the whole picture."""
        # A whole picture follows no motion, so nothing else keeps it from an ignored television.
        if watched is not None and (region == WHOLE or self._i3d_streams):
            clip = paint_black(clip, ~watched)
        if self._i3d_streams:
            return whole_view(clip, with_flow=self._i3d_streams > 1)
        return cut_view(clip, region, self._frames)

    @timed("backbone")
    def embed_views(self, views: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        """Unit vectors, in which two streams weigh the same. Raises `UserError` if it fails."""
        streams = self._i3d_streams or 1
        with self._turn, self._explained():
            vectors = self._tower.embed(views).reshape(len(views), streams, -1)
            if not np.isfinite(vectors).all():
                raise ArithmeticError("its results are not numbers")
        # I3D ends in a ReLU, so its vector can be all zeros.
        lengths = np.maximum(np.linalg.norm(vectors, axis=2, keepdims=True), 1e-12)
        return np.asarray(vectors / (lengths * streams**0.5), np.float32).reshape(len(views), -1)

    def embed_sentences(self, sentences: Sequence[str]) -> NDArray[np.float32]:
        """Unit vectors."""
        from oddframe.models.backbones.xclip_text import embed_sentences

        if isinstance(self._weights, I3dWeights):
            raise UserError(
                f"`prompts` needs X-CLIP, and the backbone is {self.name}, which reads no "
                "sentences. Leave out `prompts`, or the `backbone` setting."
            )
        known = self._sentences if len(self._sentences) < _REMEMBERED_SENTENCES else {}
        if new := [sentence for sentence in sentences if sentence not in known]:
            known = known | dict(zip(new, embed_sentences(self._weights, new), strict=True))
        self._sentences = known
        return np.stack([known[sentence] for sentence in sentences])

    def _open(self, device: str) -> None:
        self.batches = device.startswith("cuda")
        # Several threads call, and a GPU's runner reuses its buffers.
        self._turn = Lock() if self.batches else nullcontext()
        with self._explained():
            if isinstance(self._weights, I3dWeights):
                self._tower = _i3d_tower(self._weights, device)
            else:
                # The int8 graph reads only every second frame.
                self._frames = FRAMES // 2 if device == "cpu" else FRAMES
                self._tower = _x_clip_tower(self._weights, device)
        self.arithmetic = self._tower.description
        # A card that is too old for torch takes the weights, and fails only at the first clip.
        self.embed_views([self.view(grey_clip(), WHOLE)])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            if not self.batches:
                raise UserError(f"The backbone failed on the CPU ({cause_of(error)}).") from error
            raise UserError(
                f"The backbone failed on the GPU ({cause_of(error)}). Check that the installed "
                "torch supports the card and its driver."
            ) from error


def cut_view(clip: Clip, region: Box, frames: int = FRAMES) -> NDArray[np.uint8]:
    """The backbone's input: the region of evenly spread frames, as RGB `(frames, 224, 224, 3)`."""
    left, right = int(region[0] * clip.width), int(np.ceil(region[2] * clip.width))
    top, bottom = int(region[1] * clip.height), int(np.ceil(region[3] * clip.height))
    method = cv2.INTER_AREA if bottom - top > SIDE else cv2.INTER_CUBIC
    step = CLIP_FRAMES // frames
    crops = (clip.rgb(slot)[top:bottom, left:right] for slot in range(step - 1, CLIP_FRAMES, step))
    return np.stack([cv2.resize(crop, (SIDE, SIDE), interpolation=method) for crop in crops])


def grey_clip() -> Clip:
    """To try a model with."""
    frames = np.full((CLIP_FRAMES, 48 * 3 // 2, 64), 128, np.uint8)
    return Clip(Span(0, CLIP_S), frames, np.arange(CLIP_FRAMES, dtype=np.float64) / CLIP_FPS, 0)


def check_backbone(source: str) -> None:
    """Refuse files that `Backbone` would. A model hub name passes, and nothing is downloaded."""
    if find_i3d(source) is None and not is_model_name(source):
        find_weights(source)


def _x_clip_tower(weights: XClipWeights, device: str) -> Tower:
    if device == "cpu":
        from oddframe.models.backbones.xclip_onnx import OnnxTower

        return OnnxTower(weights)

    import torch

    from oddframe.models.backbones.xclip_torch import TorchTower

    if device == "reference":
        return TorchTower(weights, "cpu", torch.float32)
    return TorchTower(weights, device, torch.float16)


def _i3d_tower(weights: I3dWeights, device: str) -> Tower:
    if device == "cpu":
        from oddframe.models.backbones.i3d_onnx import I3dOnnxTower

        return I3dOnnxTower(weights)

    from oddframe.models.backbones.i3d_torch import I3dTorchTower

    return I3dTorchTower(weights, "cpu" if device == "reference" else device)


def torch_device(device: str) -> str:
    """Where training runs."""
    return "cpu" if device == "reference" else _chosen(device)


def _chosen(device: str) -> str:
    if device == "auto":
        return "cuda" if _has_gpu() else "cpu"
    if device in ("cpu", "reference"):
        return device
    if _has_gpu():
        import torch

        if device in ["cuda", *(f"cuda:{n}" for n in range(torch.cuda.device_count()))]:
            return device
    raise UserError(f"There is no device {device!r} that torch can use; set it to auto or cpu.")


def _has_gpu() -> bool:
    # Importing torch costs hundreds of MB, so a machine with no NVIDIA driver never does.
    # `find_library` reads only the linker's cache, which lacks the driver that GKE mounts.
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    try:
        import torch
    except (OSError, ImportError) as error:
        log.warning("The GPU needs torch (%s). Run `pip install '.[gpu]'`.", cause_of(error))
        return False
    return torch.cuda.is_available()
