"""The interface that every detector has, live and offline."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

from oddframe.models.core.timing import Stage
from oddframe.models.core.types import Box, State, TrackedObject
from oddframe.models.perception.similarity import Descriptor
from oddframe.models.video.clip import Span

if TYPE_CHECKING:
    from oddframe.models.backbones.backbone import Backbone
    from oddframe.models.perception.observation import Observation

F = TypeVar("F")
F_contra = TypeVar("F_contra", contravariant=True)

# What a detector may read: a clip's pixels, their optical flow, the backbone's vector, the
# camera's sentences, and the tracked objects.
Input = Literal["frames", "motion", "embedding", "prompts", "objects"]


@dataclass(frozen=True, slots=True)
class Score:
    """One detector's verdict on one span. `value` and `threshold` lie in 0..1.

    `skipped` means that nothing moved, so the backbone did not look. `learning` means that the
    detector has too little to go on, and the score cannot open an alert. `things` are what
    `scene` found unusual, and None from any other detector. `objects` are those that it is
    about; a detector that names none gets those in its boxes, or only the people if it is
    `of_people`. `unchecked`: none were looked for. The detector can score the next `spare_clips`
    without their embeddings.
    """

    span: Span
    value: float
    threshold: float
    label: str
    skipped: bool = False
    learning: bool = False
    boxes: tuple[Box, ...] = ()
    reason: str = ""
    things: tuple[Descriptor, ...] | None = None
    objects: tuple[TrackedObject, ...] = ()
    of_people: bool = False
    unchecked: bool = False
    spare_clips: int = 0


class Scorer(Protocol[F_contra]):
    """One detector's memory of one camera."""

    def push(self, span: Span, features: F_contra) -> list[Score]:
        """Score the next clip. A method that looks ahead delays its output."""

    def flush(self) -> list[Score]:
        """At a gap or the end: drain, forget the context, keep what was learned."""

    def state(self) -> State: ...

    def progress(self) -> float:
        """How much of the learning that alerts need is done, 0..1."""


class Detector(Protocol[F]):
    """A detector's weights, shared by all cameras."""

    def encode(self, clips: Sequence["Observation"]) -> Sequence[F]:
        """Stateless, so the clips may be of different cameras."""

    def start(self, state: State | None) -> Scorer[F]:
        """Raises `UserError` if the state is not this detector's."""


@dataclass(frozen=True, slots=True)
class ThresholdBounds:
    """How far a camera may move a detector's threshold from the one that its scores carry.

    `floor` is a share of that threshold, and `ceiling` a share of the way from it to 1. The
    ceiling must lie under what real events score, so that no camera learns to ignore them.
    """

    floor: float
    ceiling: float

    def around(self, own: float) -> tuple[float, float]:
        return self.floor * own, own + (1 - own) * self.ceiling


@dataclass(frozen=True, slots=True, kw_only=True)
class DetectorSpec:
    """What a detector declares about itself. The pipeline knows nothing else of it."""

    name: str
    # Specs with equal identities share one detector. Saved thresholds are stamped with it.
    identity: Hashable
    # A pipeline gives it the backbone if it reads embeddings. Raises `UserError` if it cannot run.
    build: Callable[["Backbone | None"], Detector[Any]]
    inputs: set[Input]
    # The threshold that a camera starts from.
    threshold: float
    bounds: ThresholdBounds
    # Under overload it loses single clips with the backbone, or runs of clips as a gap. One that
    # is never shed is essential: its failure is the camera's.
    shed: Literal["never", "with the backbone", "in runs"]
    # It is shown the clips that the backbone has lost too, and follows what it can in them.
    follows_shed_clips: bool = False
    # It has learned one view: it passes over another, and starts afresh if the camera is turned.
    tied_to_view: bool = False
    # It learns only the watched part of the view, and starts afresh if that grows.
    tied_to_zones: bool = False
    tolerates_blur: bool = True
    # A score may depend on frames after its span.
    looks_ahead: bool = False
    # It spends its time outside the GIL, so it runs on the pool of threads.
    parallel: bool = False
    # Where `oddframe bench` counts its time.
    stage: Stage = "other detectors, alerts"
    # Its learned state is stamped with this, and dropped if a checkpoint with another takes over.
    origin: str = ""
    # Downloads and loads what its first clip would otherwise wait for.
    prepare: Callable[[], None] | None = None

    @property
    def needs_backbone(self) -> bool:
        return "embedding" in self.inputs
