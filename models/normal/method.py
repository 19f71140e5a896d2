"""What the training loop needs of a normal-only method."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from oddframe.models.detectors.base import State
from oddframe.models.errors import UserError
from oddframe.models.features.observation import Observation
from oddframe.models.normal.options import Options

Passage = Sequence[Observation]


@dataclass(frozen=True, slots=True)
class Card:
    """What `oddframe methods` and the leaderboard say. `paper_auc` is on Ped2, by `protocol`."""

    family: str
    source: str
    paper_auc: float | None = None
    protocol: str = ""
    delay_frames: int = 0


class Method(nn.Module):
    """`forward` is what a checkpoint's graph runs, on inputs like `example`.

    `rival` is a discriminator, trained in turn on `rival_loss`. `choices` are what `--variant` may
    set, each with its values, of which the first is the default.
    """

    card: ClassVar[Card]
    runner: ClassVar[str]
    choices: ClassVar[Mapping[str, Sequence[str]]] = {}
    refeeds: ClassVar[bool] = False
    steps: ClassVar[int] = 1000
    rate: ClassVar[float] = 2e-3
    decay: ClassVar[float] = 0.0
    rival: nn.Module

    def __init__(self, options: Options) -> None:
        super().__init__()
        if options.refeed and not self.refeeds:
            raise UserError("--refeed is for methods whose output is a picture like their input.")
        self.options = options
        self.variant = {name: values[0] for name, values in self.choices.items()}
        for name, value in options.variant:
            if value not in self.choices.get(name, ()):
                known = "; ".join(f"{key}={'|'.join(each)}" for key, each in self.choices.items())
                raise UserError(f"There is no variant {name}={value}. It has {known or 'none'}.")
            self.variant[name] = value
        self.build()

    def build(self) -> None:
        """Make the layers."""
        raise NotImplementedError

    def resume(self, trained: State) -> None:
        """Before `study`: take from a checkpoint what the shapes of its weights depend on."""

    def study(self, passages: Iterable[Passage], random: np.random.Generator) -> Iterator[Any]:
        """Read the footage, each passage an unbroken run of clips, and give batches without end."""
        raise NotImplementedError

    def prepare(self, batches: Iterator[Any]) -> None:
        """Fit what needs no gradient, before the loop."""

    def loss(self, batch: Any) -> Tensor:
        raise NotImplementedError

    def rival_loss(self, batch: Any) -> Tensor:
        """Called after `loss`, on the same batch."""
        raise NotImplementedError

    def conclude(self, batches: Iterator[Any]) -> None:
        """Fit what needs no gradient, after the loop."""

    def rehearse(self, batch: Any) -> None:
        """Run a batch as it would be scored, for batch normalisation to measure."""
        raise NotImplementedError

    def example(self) -> tuple[Tensor, ...]:
        raise NotImplementedError

    def settings(self) -> State:
        """What the runner reads besides the graph: its arrays, and its `settings` value."""
        raise NotImplementedError

    @property
    def free_axis(self) -> bool:
        """Whether the graph takes any number of examples at once."""
        return False
