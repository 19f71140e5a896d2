"""A checkpoint's network as an ONNX graph, so that it runs without torch or the method's code."""

from collections.abc import Iterator
from typing import Any

import onnx
from numpy.typing import NDArray

from oddframe.models.backbones.onnx_runtime import open_session
from oddframe.models.core.errors import UserError
from oddframe.models.core.types import Floats, State

GRAPH = "graph"


class CheckpointGraph:
    """A checkpoint's network. It runs on the caller's thread, and gives up the GIL meanwhile."""

    def __init__(self, weights: State) -> None:
        content = weights.arrays[GRAPH].tobytes()
        if not all(_is_plain(onnx.load_model_from_string(content))):
            raise UserError("Its graph loops, branches or names other files. Train it again.")
        self._session = open_session(content)
        # The export leaves out an input that the network does not read.
        names = [each.name for each in self._session.get_inputs()]
        self._places = {name: int(name.removeprefix("input")) for name in names}

    def __call__(self, *inputs: NDArray[Any]) -> list[Floats]:
        fed = {name: inputs[place] for name, place in self._places.items()}
        return list(self._session.run(None, fed))


def _is_plain(model: onnx.ModelProto) -> Iterator[bool]:
    """A checkpoint may come from anyone. Its graph must end, and must read nothing from disk."""
    yield not (model.functions or model.graph.sparse_initializer)
    yield from (not tensor.data_location for tensor in model.graph.initializer)
    for node in model.graph.node:
        yield not node.domain
        for each in node.attribute:
            yield not (each.HasField("g") or each.HasField("sparse_tensor") or each.t.data_location)
