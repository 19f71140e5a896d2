"""The video tower on a CPU: ONNX Runtime in int8, built once and cached."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from oddframe.models.backbones import xclip_graph
from oddframe.models.backbones.onnx_runtime import cached_session, weight_levels
from oddframe.models.backbones.xclip_weights import XClipWeights, cache_folder
from oddframe.models.core.parallel import each

# Raise this whenever the graph changes: it names the cached file.
GRAPH_VERSION = 2


class OnnxTower:
    """X-CLIP in int8: one clip to a thread, and a batch side by side on all cores."""

    def __init__(self, weights: XClipWeights) -> None:
        levels = weight_levels()
        self.description = (
            f"ONNX Runtime, int8 on 4 frames (graph {GRAPH_VERSION}, {levels} levels), on the CPU"
        )
        path = cache_folder() / f"xclip-{weights.fingerprint()}-w{levels}-v{GRAPH_VERSION}.onnx"
        builder = xclip_graph.__name__
        self._session = cached_session("backbone", path, builder, weights.folder, levels)

    def embed(self, views: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        return np.stack(each(self._embed_one, views))

    def _embed_one(self, view: NDArray[np.uint8]) -> NDArray[np.float32]:
        (embedding,) = self._session.run(None, {"patches": xclip_graph.to_patches(view)})
        return np.asarray(embedding, np.float32)
