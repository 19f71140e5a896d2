"""The interface that every detector has, live and offline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeVar

from oddframe.models.core.types import Box as Box
from oddframe.models.core.types import State as State
from oddframe.models.likeness import Glimpse
from oddframe.models.video.clip import Span

if TYPE_CHECKING:
    from oddframe.models.features.observation import Observation

F = TypeVar("F")
F_contra = TypeVar("F_contra", contravariant=True)


@dataclass(frozen=True, slots=True)
class Score:
    """One detector's verdict on one span. `value` and `threshold` lie in 0..1.

    `skipped` means that nothing moved, so the backbone did not look. `learning` means that the
    detector has too little to go on, and the score cannot open an alert. `things` are what
    `scene` found unusual, and None from any other detector.
    """

    span: Span
    value: float
    threshold: float
    label: str
    skipped: bool = False
    learning: bool = False
    boxes: tuple[Box, ...] = ()
    reason: str = ""
    things: tuple[Glimpse, ...] | None = None


class Scorer(Protocol[F_contra]):
    """One camera's memory."""

    def push(self, span: Span, features: F_contra) -> list[Score]:
        """Score the next clip. A method that looks ahead delays its output."""

    def flush(self) -> list[Score]:
        """At a gap or the end: drain, forget the context, keep what was learned."""

    def state(self) -> State: ...

    def progress(self) -> float:
        """How much of the learning that alerts need is done, 0..1."""


class Detector(Protocol[F]):
    """Weights, shared by all cameras."""

    def encode(self, clips: Sequence["Observation"]) -> Sequence[F]:
        """Stateless, and batched across cameras."""

    def start(self, state: State | None) -> Scorer[F]:
        """Raises `UserError` if the state is not this detector's."""
