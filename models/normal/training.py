"""From normal footage to a checkpoint, for any normal-only method."""

import io
import warnings
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter

from oddframe.models.checkpoints.checkpoint import Checkpoint, Manifest
from oddframe.models.detectors.base import State
from oddframe.models.errors import UserError
from oddframe.models.features.backbone import torch_device
from oddframe.models.normal import registry
from oddframe.models.normal.footage import Footage
from oddframe.models.normal.gauge import LABEL, THRESHOLD, Scale, error_of, fit_scale
from oddframe.models.normal.graph import GRAPH
from oddframe.models.normal.loop import fit, measure_batch_norms, on_device
from oddframe.models.normal.method import Method
from oddframe.models.normal.options import Options
from oddframe.models.training.run import Run

_NETWORK = "network."
_OPTIONS = TypeAdapter(Options)


def train_normal(run: Run, name: str, options: Options) -> Checkpoint:
    method, batches = _begin(run, footage := Footage(run.videos), name, options)
    if (steps := method.steps if options.steps is None else options.steps) > 0:
        fit(method, batches, steps)
    return _finish(run, footage, name, method)


def adapt(run: Run, trained: Checkpoint) -> Checkpoint:
    """AdaBN: the same weights, with the statistics and the scale of this footage."""
    weights, name = trained.weights, trained.manifest.method
    options = _OPTIONS.validate_python(weights.values["options"])
    method, batches = _begin(run, footage := Footage(run.videos), name, options, weights)
    saved = {
        key.removeprefix(_NETWORK): torch.tensor(array)
        for key, array in weights.arrays.items()
        if key.startswith(_NETWORK)
    }
    shapes = [{key: each.shape for key, each in one.items()} for one in (saved, _own(method))]
    if shapes[0] != shapes[1]:
        raise UserError(f"The checkpoint's layers do not fit {name} on this footage. Train anew.")
    method.load_state_dict(saved, strict=False)
    measure_batch_norms(method, batches)
    return _finish(run, footage, name, method)


def _begin(
    run: Run, footage: Footage, name: str, options: Options, like: State | None = None
) -> tuple[Method, Iterator[Any]]:
    device = torch_device(run.device)
    torch.manual_seed(run.seed)
    method = registry.method(name)(options).to(device)
    if like:
        method.resume(like)
    batches = method.study(footage.fitted(), np.random.default_rng(run.seed))
    return method.to(device), on_device(batches, device)


def _finish(run: Run, footage: Footage, name: str, method: Method) -> Checkpoint:
    method.cpu().eval()
    cameras = {video.camera for video in run.videos}
    manifest = Manifest(
        method=name,
        label=LABEL,
        threshold=THRESHOLD,
        camera=(cameras.pop() or None) if len(cameras) == 1 else None,
        training_data=run.data,
        command=run.command,
    )
    own = method.settings()
    arrays = {_NETWORK + key: tensor.numpy() for key, tensor in _own(method).items()}
    arrays |= {**own.arrays, GRAPH: np.frombuffer(_export(method), np.uint8)}
    options = _OPTIONS.dump_python(method.options, mode="json")
    values = {**own.values, "runner": method.runner, "options": options, "scale": asdict(Scale())}
    errors = _usual_errors(footage, method.runner, Checkpoint(manifest, State(arrays, values)))
    metrics = {"median_error": float(np.median(errors)), "scale_scores": float(len(errors))}
    return Checkpoint(
        manifest.model_copy(update={"metrics": metrics}),
        State(arrays, values | {"scale": asdict(fit_scale(errors))}),
    )


def _own(method: Method) -> dict[str, torch.Tensor]:
    """All but a pretrained network, which the graph holds already."""
    return {key: each for key, each in method.state_dict().items() if "pretrained." not in key}


def _export(method: Method) -> bytes:
    content, example = io.BytesIO(), method.example()
    inputs = [f"input{number}" for number in range(len(example))]
    free = {name: {0: "count"} for name in inputs} if method.free_axis else None
    # The newer exporter takes many seconds, and writes this machine's paths into the graph.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            method,
            example,
            content,  # type: ignore[arg-type]
            input_names=inputs,
            dynamic_axes=free,
            opset_version=18,
            dynamo=False,
        )
    return content.getvalue()


def _usual_errors(footage: Footage, runner: str, checkpoint: Checkpoint) -> list[float]:
    """By the code that runs live."""
    detector = registry.load("runners", runner).detector(checkpoint)
    scorer, scores = detector.start(None), []
    for passage in footage.for_scale():
        for seen in passage:
            (features,) = detector.encode([replace(seen, learn=False)])
            scores += scorer.push(seen.clip.span, features)
        scores += scorer.flush()
    return [error_of(score.value) for score in scores]
