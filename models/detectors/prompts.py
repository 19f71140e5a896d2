"""`prompts`: how much more a clip looks like a sentence than like everyday life.

A plain cosine mostly measures the camera: a dark street is nearer to every violent sentence.
Taking away the clip's likeness to a list of ordinary scenes cancels that. Each sentence's score
then goes through MCR's trailing means, mixed with fixed weights since nothing is trained, and the
best sentence is the label.

Delay: none. Blind to: figures a few pixels tall, and all but the strongest motion in the view.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oddframe.models.backbones.backbone import Backbone
from oddframe.models.core.types import Box, State
from oddframe.models.detectors.base import DetectorSpec, Score, ThresholdBounds
from oddframe.models.detectors.smoothing import TrailingMeans, sigmoid
from oddframe.models.perception.observation import Observation
from oddframe.models.video.clip import Span

THRESHOLD = 0.55
PROMPTS_BOUNDS = ThresholdBounds(floor=1.0, ceiling=1 / 9)
ORDINARY = (
    "a person walking",
    "people walking",
    "a person standing",
    "people standing and talking",
    "a person sitting",
    "people sitting",
    "an empty room",
    "an empty street",
    "cars driving on a road",
    "a parked car",
    "a person working at a desk",
    "people shopping in a store",
    "a person opening a door",
    "a person riding a bicycle",
    "a crowd walking slowly",
    "people waiting in line",
    "a person carrying a bag",
    "trees moving in the wind",
    "a person using a phone",
    "a person cleaning",
    "a crowd of people walking around, seen from above",
    "people hugging",
    "people shaking hands",
    "a person bending over",
    "a group of people standing close together",
    "a blurry security camera picture",
    "a dog or a cat",
    "a person climbing stairs",
)
_SCALE_WEIGHTS = np.array([0.7, 0.2, 0.06, 0.04])
# All three are cosines: how softly the nearest ordinary scene is picked, the lead over it that
# scores 0.5, and the further lead that multiplies the odds by e.
_SOFTNESS, _EVEN_LEAD, _LEAD_STEP = 0.03, 0.04, 0.02
# An ordinary scene that says the same as a prompt is what the user wants, not a rival to it.
_SAME_MEANING = 0.96


def prompts_spec(sentences: tuple[str, ...]) -> DetectorSpec:
    def build(backbone: Backbone | None) -> PromptDetector:
        assert backbone
        return PromptDetector(backbone, sentences)

    return DetectorSpec(
        name="prompts",
        identity=("prompts", sentences),
        build=build,
        inputs={"embedding", "prompts"},
        threshold=THRESHOLD,
        bounds=PROMPTS_BOUNDS,
        shed="with the backbone",
    )


@dataclass(frozen=True, slots=True, eq=False)
class Likeness:
    """A clip's likeness, in 0..1, to each sentence."""

    values: NDArray[np.float64]
    region: Box | None


class PromptDetector:
    """Compares a clip's embedding with those of some sentences."""

    def __init__(self, backbone: Backbone, sentences: tuple[str, ...]) -> None:
        self._sentences = sentences
        vectors = backbone.embed_sentences(sentences + ORDINARY).astype(np.float64)
        self._wanted, self._ordinary = vectors[: len(sentences)], vectors[len(sentences) :]
        rivals = self._wanted @ self._ordinary.T < _SAME_MEANING
        self._rival_shares = rivals / rivals.sum(1, keepdims=True)

    def encode(self, clips: Sequence[Observation]) -> Sequence[Likeness]:
        return [Likeness(self._values(seen.embedding), seen.region) for seen in clips]

    def start(self, state: State | None) -> "PromptScorer":
        return PromptScorer(self._sentences)

    def _values(self, embedding: NDArray[np.float32] | None) -> NDArray[np.float64]:
        if embedding is None:
            return np.zeros(len(self._sentences))
        rival = _SOFTNESS * np.log(
            self._rival_shares @ np.exp(self._ordinary @ embedding / _SOFTNESS)
        )
        return sigmoid((self._wanted @ embedding - rival - _EVEN_LEAD) / _LEAD_STEP)


class PromptScorer:
    """Smooths one camera's likeness to each sentence, and scores the best."""

    def __init__(self, sentences: tuple[str, ...]) -> None:
        self._sentences = sentences
        self._means = TrailingMeans()

    def push(self, span: Span, features: Likeness) -> list[Score]:
        values = _SCALE_WEIGHTS @ self._means.push(features.values)
        value, label = float(values.max()), self._sentences[values.argmax()]
        return [
            Score(
                span,
                value,
                THRESHOLD,
                label,
                skipped=features.region is None,
                boxes=(features.region,) if features.region else (),
                reason=f"looks like: {label}" if value >= THRESHOLD else "",
            )
        ]

    def flush(self) -> list[Score]:
        self._means.clear()
        return []

    def state(self) -> State:
        return State()

    def progress(self) -> float:
        return 1.0
