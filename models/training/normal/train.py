"""From normal footage to a checkpoint, for any normal-only method: the one loop, and AdaBN.

The scale of the scores is set on the held-out passages and the busiest of the others.
"""

import io
import warnings
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from oddframe.models.backbones.backbone import torch_device
from oddframe.models.checkpoints.checkpoint import Checkpoint, Manifest
from oddframe.models.core.errors import UserError
from oddframe.models.core.progress import track
from oddframe.models.core.types import UNUSUAL, State
from oddframe.models.detectors.base import Detector
from oddframe.models.detectors.normal.calibration import THRESHOLD, ErrorScale, error_of, fit_scale
from oddframe.models.detectors.normal.graph import GRAPH
from oddframe.models.detectors.normal.options import Options
from oddframe.models.training.normal.footage import NormalFootage
from oddframe.models.training.normal.method import Method
from oddframe.models.training.normal.methods import normal_method
from oddframe.models.training.run import TrainingRun

_NETWORK = "network."
_OPTIONS = TypeAdapter(Options)

_MEASURED_BATCHES = 60
_LONGEST_GRADIENT = 5.0


def train_normal(run: TrainingRun, name: str, options: Options) -> Checkpoint:
    method, batches = _begin(run, footage := NormalFootage(run.videos), name, options)
    if (steps := method.steps if options.steps is None else options.steps) > 0:
        fit(method, batches, steps)
    return _finish(run, footage, name, method)


def adapt_normal(run: TrainingRun, trained: Checkpoint) -> Checkpoint:
    """AdaBN: the same weights, with the statistics and the scale of this footage."""
    weights, name = trained.weights, trained.manifest.method
    options = _OPTIONS.validate_python(weights.values["options"])
    method, batches = _begin(run, footage := NormalFootage(run.videos), name, options, weights)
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
    run: TrainingRun, footage: NormalFootage, name: str, options: Options, like: State | None = None
) -> tuple[Method, Iterator[Any]]:
    device = torch_device(run.device)
    torch.manual_seed(run.seed)
    method = normal_method(name)(options).to(device)
    if like:
        method.resume(like)
    batches = method.read_batches(footage.fitted(), np.random.default_rng(run.seed))
    return method.to(device), on_device(batches, device)


def _finish(run: TrainingRun, footage: NormalFootage, name: str, method: Method) -> Checkpoint:
    method.cpu().eval()
    cameras = {video.camera for video in run.videos}
    manifest = Manifest(
        method=name,
        label=UNUSUAL,
        threshold=THRESHOLD,
        camera=(cameras.pop() or None) if len(cameras) == 1 else None,
        training_data=run.data,
        command=run.command,
    )
    own = method.settings()
    arrays = {_NETWORK + key: tensor.numpy() for key, tensor in _own(method).items()}
    arrays |= {**own.arrays, GRAPH: np.frombuffer(_export(method), np.uint8)}
    options = _OPTIONS.dump_python(method.options, mode="json")
    values = {
        **own.values,
        "runner": method.runner.name,
        "options": options,
        "scale": asdict(ErrorScale()),
    }
    errors = _usual_errors(footage, method.runner(State(arrays, values)))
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
    # The newer exporter takes many seconds, and writes this machine's paths into the graph.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            method,
            example,
            content,  # type: ignore[arg-type]
            input_names=inputs,
            opset_version=18,
            dynamo=False,
        )
    return content.getvalue()


def _usual_errors(footage: NormalFootage, detector: Detector[Any]) -> list[float]:
    """By the code that runs live."""
    scorer, scores = detector.start(None), []
    for passage in footage.for_scale():
        for seen in passage:
            (features,) = detector.encode([replace(seen, learn=False)])
            scores += scorer.push(seen.clip.span, features)
        scores += scorer.flush()
    return [error_of(score.value) for score in scores]


def fit(method: Method, batches: Iterator[Any], steps: int) -> None:
    """AdamW, warmed up and then falling along a cosine. The last weights are kept."""
    method.train()
    with torch.no_grad():
        method.prepare(batches)
    rival = _fitted(method.rival) if hasattr(method, "rival") else []
    own = [each for each in _fitted(method) if not any(each is other for other in rival)]
    fitters = [
        _Fitter(parameters, loss, method, steps)
        for parameters, loss in ((own, method.loss), (rival, method.rival_loss))
        if parameters
    ]
    for batch in track(islice(batches, steps), "Training", steps) if fitters else ():
        for fitter in fitters:
            fitter.step(batch)
    measure_batch_norms(method, batches)
    with torch.no_grad():
        method.conclude(batches)


def measure_batch_norms(method: Method, batches: Iterator[Any]) -> None:
    """Every weight stays as it is. On another camera's footage, this is AdaBN."""
    method.eval()
    norms = batch_norms(method)
    for norm in norms:
        norm.reset_running_stats()
        norm.momentum = None
        norm.train()
    with torch.no_grad():
        for batch in islice(batches, _MEASURED_BATCHES if norms else 0):
            method.run_as_scored(batch)
    method.eval()


def batch_norms(method: Method) -> list[_BatchNorm]:
    """Those that scoring may use: not the frozen ones of a pretrained network."""
    return [each for each in method.modules() if isinstance(each, _BatchNorm) and _fitted(each)]


def on_device(batches: Iterator[Any], device: str) -> Iterator[Any]:
    """A batch is a tensor, or a tuple of them."""
    for batch in batches:
        yield batch.to(device) if isinstance(batch, Tensor) else tuple(t.to(device) for t in batch)


def _fitted(module: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


class _Fitter:
    """Fits one set of parameters to one loss."""

    def __init__(self, parameters: list[nn.Parameter], loss: Any, of: Method, steps: int) -> None:
        self._parameters, self._loss = parameters, loss
        self._optimiser = torch.optim.AdamW(parameters, of.rate, weight_decay=of.decay, fused=True)
        self._schedule = torch.optim.lr_scheduler.OneCycleLR(
            self._optimiser, of.rate, max(steps, 40), pct_start=0.05, cycle_momentum=False
        )

    def step(self, batch: Any) -> None:
        self._optimiser.zero_grad()
        loss = self._loss(batch)
        if not loss.isfinite():
            raise UserError(f"Training diverged, to a loss of {loss:.3g}. Try another --seed.")
        loss.backward(inputs=self._parameters)
        nn.utils.clip_grad_norm_(self._parameters, _LONGEST_GRADIENT)
        self._optimiser.step()
        self._schedule.step()
