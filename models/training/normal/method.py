"""What the training loop needs of a normal-only method, and the base of most of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from oddframe.models.core.errors import UserError
from oddframe.models.core.types import State
from oddframe.models.detectors.normal.objects import ObjectDetector
from oddframe.models.detectors.normal.options import Options
from oddframe.models.detectors.normal.planes import InputView, Size
from oddframe.models.detectors.normal.windows import (
    MEMORY,
    Memory,
    WindowDetector,
    WindowSettings,
    window_places,
)
from oddframe.models.perception.observation import Observation
from oddframe.models.training.normal.footage import sample
from oddframe.models.video.clip import STEP_FRAMES

Passage = Sequence[Observation]

MAX_FOOTAGE_BYTES = 1 << 30
# Most of a view is still. This share of the samples is drawn by motion, and the rest lie anywhere.
ON_MOTION = 0.85
_CENTRES = 2048
# A run's first window is partly mirrored. A network that had never seen that would alert at it.
_AS_AT_A_START = 0.1


@dataclass(frozen=True, slots=True)
class MethodCard:
    """What `oddframe methods` and the leaderboard say. `paper_auc` is on Ped2, by `protocol`."""

    family: str
    source: str
    paper_auc: float | None = None
    protocol: str = ""
    delay_frames: int = 0


class Method(nn.Module):
    """A normal-only method. `forward` is what a checkpoint's graph runs, on inputs like `example`.

    `rival` is a discriminator, trained in turn on `rival_loss`. `choices` are what `--variant` may
    set, each with its values, of which the first is the default.
    """

    card: ClassVar[MethodCard]
    runner: ClassVar[type[WindowDetector | ObjectDetector]]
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
        """Before `read_batches`: take from a checkpoint what its weights' shapes depend on."""

    def read_batches(
        self, passages: Iterable[Passage], random: np.random.Generator
    ) -> Iterator[Any]:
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

    def run_as_scored(self, batch: Any) -> None:
        """Run a batch as it would be scored, for batch normalisation to measure."""
        raise NotImplementedError

    def example(self) -> tuple[Tensor, ...]:
        raise NotImplementedError

    def settings(self) -> State:
        """What the runner reads besides the graph: its arrays, and its `settings` value."""
        raise NotImplementedError


class WindowMethod(Method):
    """A method that reads windows of whole pictures, and trains on crops of them. `forward` takes
    windows, `(batch, frames, channels, h, w)`, to errors, `(batch, h', w')`.

    Batches are `batch` windows, cut to squares of `crop` unless that is None.
    """

    runner = WindowDetector
    view: ClassVar[InputView]
    crop: ClassVar[int | None] = 32
    batch: ClassVar[int] = 32
    memory: ClassVar[Memory] = "none"
    size: Size
    shape: tuple[int, ...]

    def first_memory(self) -> Tensor:
        raise NotImplementedError

    def resume(self, trained: State) -> None:
        self.size = WindowSettings.model_validate(trained.values["settings"]).size

    def read_batches(
        self, passages: Iterable[Passage], random: np.random.Generator
    ) -> Iterator[Any]:
        kept = self._keep(passages, random, MAX_FOOTAGE_BYTES, self.view.frames)
        return self._batches(kept, random)

    def run_as_scored(self, batch: Any) -> None:
        self(batch)

    def example(self) -> tuple[Tensor, ...]:
        window = torch.zeros(1, self.view.frames, *self.shape)
        return (window,) if self.memory == "none" else (window, self.first_memory())

    def settings(self) -> State:
        score = self.options.score
        settings = WindowSettings(view=self.view, size=self.size, measure=score, memory=self.memory)
        arrays = {} if self.memory == "none" else {MEMORY: self.first_memory().detach().numpy()}
        return State(arrays, {"settings": settings.model_dump(mode="json")})

    def _keep(
        self, passages: Iterable[Passage], random: np.random.Generator, most_bytes: int, frames: int
    ) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        """Planes and moving places, of sampled passages that hold `frames` at any stride."""
        kept = sample(self._read(passages, random), most_bytes, random)
        reach = (frames - 1) * max(self.options.strides) + 1
        if not (kept := [each for each in kept if len(each[0]) >= reach]):
            raise UserError(f"No video has {reach / 10:.1f} s of normal footage in one piece.")
        self.shape = kept[0][0].shape[1:]
        return kept

    def _read(
        self, passages: Iterable[Passage], random: np.random.Generator
    ) -> Iterator[tuple[tuple[NDArray[Any], NDArray[Any]], int]]:
        if len(self.options.strides) > 1 and (self.view.frames == 1 or self.view.planes != "grey"):
            raise UserError("--max-stride is for methods that read several plain frames.")
        for passage in passages:
            if not hasattr(self, "size"):
                self.size = self.view.size_for(passage[0].clip.width, passage[0].clip.height)
            frames = np.concatenate([self.view.read(seen, self.size) for seen in passage])
            yield (frames, _moving_places(passage, random)), frames.nbytes

    def _batches(
        self, kept: Sequence[tuple[NDArray[Any], NDArray[Any]]], random: np.random.Generator
    ) -> Iterator[Tensor]:
        weights = np.array([len(frames) * (0.05 + bool(len(places))) for frames, places in kept])
        while True:
            chosen = random.choice(len(kept), self.batch, p=weights / weights.sum())
            windows = [self._cut(*kept[number], random) for number in map(int, chosen)]
            yield torch.from_numpy(np.stack(windows)).float()

    def _cut(self, frames: NDArray[Any], places: NDArray[Any], random: np.random.Generator) -> Any:
        *place, lot, pick = random.random(5).tolist()
        if len(places) and lot < ON_MOTION:
            place = places[random.integers(len(places))].tolist()
        stride = self.options.strides[int(pick * len(self.options.strides))]
        sides = frames.shape[2:]
        extents = [(self.view.frames - 1) * stride + 1, *(min(self.crop or s, s) for s in sides)]
        first, top, left = (
            min(max(0, round(share * whole - extent / 2)), whole - extent)
            for share, whole, extent in zip(place, (len(frames), *sides), extents, strict=True)
        )
        window = frames[first : first + extents[0] : stride]
        window = window[:, :, top : top + extents[1], left : left + extents[2]]
        if len(window) > STEP_FRAMES and random.random() < _AS_AT_A_START:
            return window[window_places(STEP_FRAMES - 1, len(window))]
        return window


def _moving_places(passage: Passage, random: np.random.Generator) -> NDArray[Any]:
    """Time, row and column as shares of the passage, a little scattered."""
    speed = np.concatenate([seen.motion.speed[seen.clip.context :] for seen in passage])
    moving = np.argwhere(speed > 0)
    chosen = moving[random.integers(len(moving), size=_CENTRES)] if len(moving) else moving
    return np.asarray((chosen + random.normal(0.5, 2, chosen.shape)) / speed.shape, np.float32)
