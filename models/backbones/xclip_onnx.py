"""The video tower on a CPU: ONNX Runtime in int8, built once and cached."""

import logging
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from filelock import FileLock
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from oddframe.models.backbones import xclip_graph
from oddframe.models.backbones.onnx_runtime import open_session, serialised
from oddframe.models.backbones.xclip_weights import XClipWeights, cache_folder
from oddframe.models.core.errors import UserError
from oddframe.models.core.parallel import each

log = logging.getLogger(__name__)

# Raise this whenever the graph changes: it names the cached file.
GRAPH_VERSION = 2


class OnnxTower:
    """X-CLIP in int8: one clip to a thread, and a batch side by side on all cores."""

    def __init__(self, weights: XClipWeights) -> None:
        levels = 63 if _integer_sums_overflow() else 127
        self.description = (
            f"ONNX Runtime, int8 on 4 frames (graph {GRAPH_VERSION}, {levels} levels), on the CPU"
        )
        path = cache_folder() / f"xclip-{weights.fingerprint()}-w{levels}-v{GRAPH_VERSION}.onnx"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock")):
                self._session = _open(path) or _build(weights, path, levels)
        except OSError as error:
            raise _unbuilt(path, error.strerror or str(error)) from None

    def embed(self, views: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        return np.stack(each(self._embed_one, views))

    def _embed_one(self, view: NDArray[np.uint8]) -> NDArray[np.float32]:
        (embedding,) = self._session.run(None, {"patches": xclip_graph.to_patches(view)})
        return np.asarray(embedding, np.float32)


def _open(path: Path) -> onnxruntime.InferenceSession | None:
    if not path.exists():
        return None
    try:
        return open_session(path)
    # ONNX Runtime's errors derive from Exception alone.
    except Exception:
        log.warning("The cached backbone %s is damaged; building it again", path)
        return None


def _build(weights: XClipWeights, path: Path, levels: int) -> onnxruntime.InferenceSession:
    module = xclip_graph.__name__
    command = [sys.executable, "-P", "-m", module, str(weights.folder), str(path), str(levels)]
    # The build stops when its input closes, which happens however this process ends.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as build:
        if status := build.wait():
            raise _unbuilt(path, f"the build ended with status {status}")
    return open_session(path)


def _unbuilt(path: Path, cause: str) -> UserError:
    return UserError(
        f"The int8 backbone could not be built in {path.parent}: {cause}. It needs 1.2 GB of "
        "memory and 200 MB of disk; XDG_CACHE_HOME moves the folder."
    )


def _integer_sums_overflow() -> bool:
    """Without VNNI, x86 adds pairs of 8-bit products in 16 bits, and large ones are clipped."""
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "w"], ["y"])],
        "probe",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, [16, 64])],
        [helper.make_tensor_value_info("y", TensorProto.INT32, [16, 64])],
        [numpy_helper.from_array(np.full((64, 64), 127, np.int8), "w")],
    )
    (sums,) = open_session(serialised(graph)).run(None, {"x": np.full((16, 64), 255, np.uint8)})
    return bool(sums.min() != 64 * 127 * 255)
