"""The one training loop of the normal-only methods, and AdaBN."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from oddframe.models.errors import UserError
from oddframe.models.normal.method import Method
from oddframe.models.progress import track

_MEASURED_BATCHES = 60
_LONGEST_GRADIENT = 5.0


def fit(method: Method, batches: Iterator[Any], steps: int) -> None:
    """AdamW, warmed up and then falling along a cosine. The last weights are kept."""
    method.train()
    with torch.no_grad():
        method.prepare(batches)
    rival = _fitted(method.rival) if hasattr(method, "rival") else []
    own = [each for each in _fitted(method) if not any(each is other for other in rival)]
    players = [
        _Player(parameters, loss, method, steps)
        for parameters, loss in ((own, method.loss), (rival, method.rival_loss))
        if parameters
    ]
    for batch in track(islice(batches, steps), "Training", steps) if players else ():
        for player in players:
            player.step(batch)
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
            method.rehearse(batch)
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


class _Player:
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
