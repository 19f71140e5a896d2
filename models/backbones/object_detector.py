"""The network that finds objects in pictures, on the best device there is.

A model is DETR with ResNet-50 as safetensors, or an ONNX export of a detector of that family, such
as RT-DETR or D-FINE: `pixel_values` in, `logits` and `pred_boxes` out, with the hub's
`config.json` beside it. An ONNX file runs as it is, on the CPU.
"""

import hashlib
import json
import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from oddframe.models.backbones.backbone import torch_device
from oddframe.models.backbones.hub import PRETRAINED_FILES, HubError, download, is_model_name
from oddframe.models.backbones.xclip_weights import MEAN, STD, cache_folder
from oddframe.models.core.errors import UserError, cause_of
from oddframe.models.core.settings import DEFAULT_OBJECT_MODEL, NO_OBJECT_MODEL
from oddframe.models.core.timing import timed
from oddframe.models.core.types import Floats

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

# Raise this whenever `detr_graph` changes: it names the cached file.
GRAPH_VERSION = 1
# At 416, a sixth more of the people that DETR finds are false. At 640 it finds no more.
_LONG_SIDE, _STRIDE = 480, 32
# On a picture this small, DETR's boxes reach this many pixels too far to the right and down.
_DETR_OVERSHOOT = np.array([0, 0, 2, 3], np.float32)
_PREPROCESSING = "preprocessor_config.json"
_LAYOUTS = (
    ("config.json", _PREPROCESSING, "onnx/model.onnx"),
    ("config.json", _PREPROCESSING, "model.onnx"),
    PRETRAINED_FILES,
)

log = logging.getLogger(__name__)


class Guesses(NamedTuple):
    """One picture's boxes, `(count, 4)` in shares of it, and `(count, labels)` probabilities.

    `exclusive`: a box's probabilities and that of no object add up to 1, as DETR's do.
    """

    boxes: Floats
    probabilities: Floats
    exclusive: bool


class Network(Protocol):
    """Runs the detector on one kind of device."""

    description: str

    def run(self, pictures: Sequence[Floats]) -> list[Floats]:
        """From `(3, height, width)` to rows of a box's centre and size, then its logits."""


class OnnxNetwork:
    """A detector in ONNX Runtime, a picture at a time on the calling thread."""

    def __init__(self, session: "InferenceSession", description: str) -> None:
        self._session, self.description = session, description
        self._masks = [each for each in session.get_inputs() if each.name == "pixel_mask"]

    def run(self, pictures: Sequence[Floats]) -> list[Floats]:
        return [self._run_one(picture) for picture in pictures]

    def _run_one(self, picture: Floats) -> Floats:
        given: dict[str, NDArray[np.generic]] = {"pixel_values": picture[None]}
        for mask in self._masks:
            sides = zip(mask.shape[1:], picture.shape[1:], strict=True)
            shape = [fixed if isinstance(fixed, int) else free for fixed, free in sides]
            given[mask.name] = np.ones((1, *shape), np.int64)
        boxes, logits = self._session.run(["pred_boxes", "logits"], given)
        return np.hstack([boxes[0], logits[0]], dtype=np.float32)


class ObjectDetector:
    """Finds objects. `source` is a model hub name, a folder or an ONNX file.

    `labels` names each column of the probabilities. `batches`: pictures are cheaper together. A
    picture is tried at load, and if the GPU that `auto` chose fails, the CPU runs.
    """

    def __init__(self, source: str, device: str) -> None:
        path = find_model(source)
        try:
            self._read_config(path)
            chosen = torch_device(device) if path.suffix != ".onnx" else "cpu"
            try:
                self._open(path, chosen)
            except Exception as error:
                if device != "auto" or chosen == "cpu":
                    raise
                log.warning("The object detector runs on the CPU: %s", cause_of(error))
                self._open(path, "cpu")
        except UserError:
            raise
        except Exception as error:
            raise _unusable(f"cannot be loaded from {path} ({cause_of(error)})") from error
        log.info("The object detector runs in %s", self._network.description)

    @timed("objects")
    def detect(self, pictures: Sequence[NDArray[np.uint8]]) -> list[Guesses]:
        """From RGB pictures of any sizes. Raises `UserError` if it fails."""
        inputs = [self._prepared(picture) for picture in pictures]
        try:
            with self._turn:
                outputs = self._network.run(inputs)
            if not all(np.isfinite(rows).all() for rows in outputs):
                raise ArithmeticError("its results are not numbers")
        except Exception as error:
            raise UserError(f"The object detector failed ({cause_of(error)}).") from error
        return [self._decoded(rows, x.shape[1:]) for rows, x in zip(outputs, inputs, strict=True)]

    def _read_config(self, path: Path) -> None:
        folder = path.parent.parent if path.parent.name == "onnx" else path.parent
        names = json.loads((folder / "config.json").read_bytes())["id2label"]
        self.labels = [names[str(number)].lower() for number in range(len(names))]
        given = folder / _PREPROCESSING
        preprocessing = json.loads(given.read_bytes()) if given.exists() else {}
        size = preprocessing.get("size")
        self._size = None
        if isinstance(size, dict) and "width" in size:
            self._size = size["width"], size["height"]
        self._normalise = preprocessing.get("do_normalize", True)

    def _open(self, path: Path, device: str) -> None:
        # Only the roles that run a network may load its library.
        from oddframe.models.backbones.onnx_runtime import open_session

        self.batches = device != "cpu"
        # Several threads call, and a GPU's runner reuses its buffers.
        self._turn: AbstractContextManager[object] = Lock() if self.batches else nullcontext()
        self._network: Network
        if path.suffix == ".onnx":
            self._network = OnnxNetwork(open_session(path), "ONNX Runtime, on the CPU")
        elif self.batches:
            from oddframe.models.backbones.detr_torch import TorchNetwork, load_detr

            self._network = TorchNetwork(load_detr(path.parent), device)
        else:
            self._network = _int8_detr(path)
        (tried,) = self.detect([np.zeros((_STRIDE, _LONG_SIDE, 3), np.uint8)])
        if (count := tried.probabilities.shape[1]) != len(self.labels):
            raise ValueError(f"it scores {count} labels, and config.json has {len(self.labels)}")

    def _prepared(self, picture: NDArray[np.uint8]) -> Floats:
        scale = _LONG_SIDE / max(picture.shape[:2]) / _STRIDE
        height, width = (_STRIDE * max(1, round(side * scale)) for side in picture.shape[:2])
        pixels = cv2.resize(picture, self._size or (width, height)).transpose(2, 0, 1)
        planes = np.ascontiguousarray(pixels, np.float32)
        planes /= 255
        if self._normalise:
            planes -= MEAN[:, None, None]
            planes /= STD[:, None, None]
        return planes

    def _decoded(self, rows: Floats, shape: tuple[int, ...]) -> Guesses:
        centre, size, logits = rows[:, :2], rows[:, 2:4], rows[:, 4:]
        boxes = np.hstack([centre - size / 2, centre + size / 2])
        if exclusive := logits.shape[1] > len(self.labels):
            overshoot = _DETR_OVERSHOOT / np.tile(shape[::-1], 2)
            boxes -= np.minimum(overshoot, np.tile(size, 2) / 4)
            logits = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        else:
            logits = -np.logaddexp(0, -logits)
        return Guesses(boxes.clip(0, 1), np.exp(logits[:, : len(self.labels)]), exclusive)


def find_model(source: str) -> Path:
    """Its weights' file. What is cached is used without the network."""
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if path.is_dir():
        for *_, weights in _LAYOUTS:
            if (path / weights).is_file():
                return path / weights
        raise _unusable(f"is not in {source}, which has no model.onnx or model.safetensors")
    if not _is_hub_name(source):
        raise _unusable(f"is not at {source}: there is no such file or folder")
    for files in [PRETRAINED_FILES] if source == DEFAULT_OBJECT_MODEL else _LAYOUTS:
        try:
            return download(source, files) / Path(files[-1]).name
        except HubError as error:
            cause = error
    raise _unusable(f"could not be downloaded as {source} ({cause})")


def check_object_model(source: str) -> None:
    """Refuse a path with no model. A model hub name passes, and nothing is downloaded."""
    if source != NO_OBJECT_MODEL and not _is_hub_name(source):
        find_model(source)


def _is_hub_name(source: str) -> bool:
    local = Path(source).exists() or source.endswith((".onnx", ".safetensors"))
    return not local and is_model_name(source)


def _int8_detr(weights: Path) -> OnnxNetwork:
    from oddframe.models.backbones.onnx_runtime import cached_session, weight_levels

    with weights.open("rb") as file:
        fingerprint = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    levels = weight_levels()
    path = cache_folder() / f"detr-{fingerprint}-w{levels}-v{GRAPH_VERSION}.onnx"
    builder = "oddframe.models.backbones.detr_graph"
    session = cached_session("object detector", path, builder, weights.parent, levels)
    return OnnxNetwork(session, f"ONNX Runtime, int8 (graph {GRAPH_VERSION}), on the CPU")


def _unusable(problem: str) -> UserError:
    return UserError(
        f"The object detector {problem}. Copy {' and '.join(PRETRAINED_FILES)} from "
        f"https://huggingface.co/{DEFAULT_OBJECT_MODEL} into a folder, and name that folder in "
        "ODDFRAME_OBJECT_MODEL or as `object_model:` in the config. Without it, alerts go out "
        f"unchecked; name `{NO_OBJECT_MODEL}` there to turn it off."
    )
