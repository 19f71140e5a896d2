"""Writes ONNX models, and opens them in ONNX Runtime."""

from collections.abc import Sequence
from pathlib import Path

import onnxruntime
from onnx import GraphProto, helper


def serialised(graph: GraphProto, domains: Sequence[str] = ()) -> bytes:
    """`domains` are those of any operators that are not ONNX's own."""
    opsets = [helper.make_opsetid("", 18), *(helper.make_opsetid(name, 1) for name in domains)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString())


def open_session(model: Path | bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
