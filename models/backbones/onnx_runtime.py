"""Writes ONNX models, caches those that are slow to build, and opens them in ONNX Runtime."""

import logging
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE
from threading import Lock, Thread
from typing import Any

import numpy as np
import onnxruntime
from filelock import FileLock
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from oddframe.models.core.errors import UserError

# The domain of ONNX Runtime's own operators.
CONTRIB = "com.microsoft"
# Two builds at once would need the memory of both.
_BUILDING = Lock()

log = logging.getLogger(__name__)


class GraphWriter:
    """Writes an ONNX graph, a node at a time."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._count = 0

    def op(self, kind: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Add a node. An input that is no name becomes a constant, and a list one of int64."""
        names = []
        for value in inputs:
            if isinstance(value, str):
                names.append(value)
                continue
            names.append(f"constant{len(self._constants)}")
            array = np.asarray(value, np.int64 if isinstance(value, list) else None)
            self._constants.append(numpy_helper.from_array(array, names[-1]))
        output, self._count = output or f"value{self._count}", self._count + 1
        self.nodes.append(helper.make_node(kind, names, [output], output, **attributes))
        return output

    def model(self, given: ValueInfoProto, outputs: Sequence[str]) -> bytes:
        """The outputs are float32."""
        read = {name for node in self.nodes for name in node.input}
        made = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        constants = [constant for constant in self._constants if constant.name in read]
        graph = helper.make_graph(self.nodes, "graph", [given], made, constants)
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(CONTRIB, 1)]
        return bytes(
            helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
        )


def open_session(model: Path | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def weight_levels() -> int:
    """Without VNNI, x86 adds pairs of 8-bit products in 16 bits, and large ones are clipped."""
    graph = GraphWriter()
    product = graph.op("MatMulInteger", "x", np.full((64, 64), 127, np.int8))
    given = helper.make_tensor_value_info("x", TensorProto.UINT8, [16, 64])
    session = open_session(graph.model(given, [graph.op("Cast", product, to=TensorProto.FLOAT)]))
    (sums,) = session.run(None, {"x": np.full((16, 64), 255, np.uint8)})
    return 127 if sums.min() == 64 * 127 * 255 else 63


def cached_session(
    what: str, path: Path, builder: str, weights: Path, levels: int
) -> onnxruntime.InferenceSession:
    """Opens `path`. If need be, the module `builder` writes it first, through `run_build`.

    That runs in a process of its own, which gives its memory back when it ends.
    """
    command = [sys.executable, "-P", "-m", builder, str(weights), str(path), str(levels)]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            try:
                if path.exists():
                    return open_session(path)
            # ONNX Runtime's errors derive from Exception alone.
            except Exception:
                log.warning("The cached %s %s is damaged; building it again", what, path)
            # The build stops when its input closes, which happens however this process ends.
            with _BUILDING, subprocess.Popen(command, stdin=PIPE, stdout=DEVNULL) as run:
                if not (status := run.wait()):
                    return open_session(path)
        cause = f"the build ended with status {status}"
    except OSError as error:
        cause = error.strerror or str(error)
    raise UserError(
        f"The int8 {what} could not be built in {path.parent}: {cause}. It needs 1.6 GB of "
        "memory and 200 MB of disk; XDG_CACHE_HOME moves the folder."
    )


def run_build(build: Callable[[Path, Path, int], None]) -> None:
    """A builder's main. `build` gets the weights' folder, the file to write, and the levels."""

    def stop_when_input_closes() -> None:
        os.read(sys.stdin.fileno(), 1)
        signal.raise_signal(signal.SIGTERM)

    # By an exception, so that a half-written file is removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    Thread(target=stop_when_input_closes, daemon=True).start()
    try:
        build(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
    except OSError as error:
        sys.exit(f"\n{error}")
