"""Checkpoints that take no training."""

from functools import cache

import numpy as np
from onnx import parser

from oddframe.models.checkpoints.checkpoint import (
    SHIPPED_EVENTS,
    Checkpoint,
    Manifest,
    load_checkpoint,
    save_checkpoint,
)
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.core.types import State
from oddframe.models.pipeline.engine import Engine
from support.scenes import clips_of, walker


@cache
def _learned_walking():
    engine = Engine()
    watch = engine.pipeline(PipelineSettings(("scene",)))
    for clip in clips_of(walker(16)):
        engine.process([(watch, clip)])
    watch.flush()
    return watch.states()["scene"].arrays


def scene_checkpoint(folder, arrays=None, **fields):
    """It knows `walker` at its usual speed."""
    fields = {"method": "scene", "label": "x", "threshold": 0.5, "command": "", **fields}
    weights = State(arrays or _learned_walking(), {"trained": True})
    save_checkpoint(folder, Checkpoint(Manifest(training_data="", **fields), weights))
    return folder


# The error is how much each pixel of a window's last frame differs from its first.
CHANGE = """
    change (float[1, 2, 1, 48, 64] input0) => (float[1, 48, 64] errors)
    <int64[2] both = {1, 2}> {
        first, last = Split<axis = 1, num_outputs = 2>(input0)
        step = Sub(last, first)
        errors = ReduceSumSquare<keepdims = 0>(step, both)
    }"""
WINDOW = {"view": {"frames": 2, "side": 64}, "size": [64, 48], "measure": "error"}


def onnx_model(text=CHANGE):
    return parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]>{text}')


def window_checkpoint(folder, graph=None, arrays=None, **values):
    """A normal-only one, to which `walker` is usual at its own speed and not at four times that."""
    graph = onnx_model().SerializeToString() if graph is None else graph
    scale = {"level": 0.03, "power": 2.0}
    values = {"runner": "windows", "settings": WINDOW, "scale": scale, **values}
    weights = State({"graph": np.frombuffer(graph, np.uint8), **(arrays or {})}, values)
    manifest = Manifest(
        method="conv-ae", label="unusual", threshold=0.5, training_data="", command=""
    )
    save_checkpoint(folder, Checkpoint(manifest, weights))
    return folder


def head_checkpoint(folder, arrays=None, **fields):
    """The shipped `events`, with these changes."""
    shipped = load_checkpoint(SHIPPED_EVENTS)
    manifest = Manifest.model_validate(shipped.manifest.model_dump() | fields)
    weights = State({**shipped.weights.arrays, **(arrays or {})}, shipped.weights.values)
    save_checkpoint(folder, Checkpoint(manifest, weights))
    return folder
