"""`prompts`: how much more a clip looks like a sentence than like everyday life.

A plain cosine mostly measures the camera: a dark street is nearer to every violent sentence.
Taking away the clip's likeness to a list of ordinary scenes cancels that. Each sentence's score
then goes through MCR's trailing means, mixed with fixed weights since nothing is trained, and the
best sentence is the label. `usual.py` learns what is ordinary on this camera.

Likeness alone does not do for three kinds of sentence. The default one about a fall is scored by
`falls.py`. The one about a fight gets the score of `events`, so that the two are not two chances of
a false alert. One about a crowd needs people, and must last.

Only the fall and the fight can spare the backbone a clip: other sentences can alert on a lone one.

Delay: none, but for those.
Blind to: figures a few pixels tall, and all but the strongest motion in the view.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from oddframe.models.backbones.backbone import Backbone
from oddframe.models.checkpoints.checkpoint import SHIPPED_EVENTS, load_checkpoint
from oddframe.models.core.types import State
from oddframe.models.detectors.base import DetectorSpec, Score, ThresholdBounds
from oddframe.models.detectors.falls import FALL_SENTENCE, FallScorer
from oddframe.models.detectors.fights import FIGHT_SENTENCE
from oddframe.models.detectors.head import HeadDetector, HeadScorer
from oddframe.models.detectors.smoothing import TrailingMeans, sigmoid
from oddframe.models.detectors.usual import UsualActivity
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
# In log odds, for each person that a crowd lacks.
_CROWD_PEOPLE, _MISSING_PERSON_DOUBT = 3, 1.5
_LASTING_CLIPS = 3


def prompts_spec(sentences: tuple[str, ...]) -> DetectorSpec:
    def build(backbone: Backbone | None) -> PromptDetector:
        assert backbone
        return PromptDetector(backbone, sentences)

    return DetectorSpec(
        name="prompts",
        identity=("prompts", sentences),
        build=build,
        inputs={"embedding", "prompts", "frames", "motion", "objects"},
        threshold=THRESHOLD,
        bounds=PROMPTS_BOUNDS,
        shed="with the backbone",
        follows_shed_clips=FALL_SENTENCE in sentences,
    )


@dataclass(frozen=True, slots=True, eq=False)
class Likeness:
    """A clip's likeness to each sentence, in log odds."""

    logits: NDArray[np.float64]
    seen: Observation


class PromptDetector:
    """Compares a clip's embedding with those of some sentences.

    `events` scores the fight sentence, unless it was trained on another backbone.
    """

    def __init__(self, backbone: Backbone, sentences: tuple[str, ...]) -> None:
        self.sentences = sentences
        vectors = backbone.embed_sentences(sentences + ORDINARY).astype(np.float64)
        self._wanted, self._ordinary = vectors[: len(sentences)], vectors[len(sentences) :]
        rivals = self._wanted @ self._ordinary.T < _SAME_MEANING
        self._rival_shares = rivals / rivals.sum(1, keepdims=True)
        self.crowds = np.array([bool(re.search(r"(?i)\bcrowds?\b", each)) for each in sentences])
        self.events: HeadDetector | None = None
        if FIGHT_SENTENCE in sentences:
            shipped = load_checkpoint(SHIPPED_EVENTS)
            if (own := shipped.manifest.backbone) and own.fingerprint == backbone.fingerprint:
                self.events = HeadDetector(shipped)

    def encode(self, clips: Sequence[Observation]) -> Sequence[Likeness]:
        return [Likeness(self.logits(seen), seen) for seen in clips]

    def start(self, state: State | None) -> "PromptScorer":
        return PromptScorer(self, state)

    def logits(self, seen: Observation) -> NDArray[np.float64]:
        if (embedding := seen.embedding) is None:
            return np.full(len(self.sentences), -np.inf)
        rival = _SOFTNESS * np.log(
            self._rival_shares @ np.exp(self._ordinary @ embedding / _SOFTNESS)
        )
        logits = (self._wanted @ embedding - rival - _EVEN_LEAD) / _LEAD_STEP
        if seen.objects:
            people = max(sum(o.kind == "person" for o in each.objects) for each in seen.objects)
            logits -= self.crowds * _MISSING_PERSON_DOUBT * max(0, _CROWD_PEOPLE - people)
        return np.asarray(logits)


class PromptScorer:
    """Smooths one camera's likeness to each sentence, and scores the best."""

    def __init__(self, detector: PromptDetector, state: State | None) -> None:
        self._detector, self._sentences, events = detector, detector.sentences, detector.events
        self._lasting = detector.crowds | np.equal(self._sentences, FIGHT_SENTENCE)
        self._means, self._lasting_means = (
            TrailingMeans(),
            TrailingMeans((_LASTING_CLIPS,), padded=True),
        )
        self._usual = UsualActivity(state)
        self._falls, self._fallen = FallScorer(THRESHOLD), 0.0
        self._fights = events and HeadScorer(events, UsualActivity(state, "usual.fights"))

    def push(self, span: Span, features: Likeness) -> list[Score]:
        seen = features.seen
        if seen.shed:
            # A fall is over within one clip, and takes the backbone only to confirm it.
            fall = self._falls.push(seen, 0.0)
            return [fall] if self._falls.suspects else []
        own = sigmoid(features.logits - self._usual.doubt(seen))
        values = _SCALE_WEIGHTS @ self._means.push(own)
        values = np.where(self._lasting, self._lasting_means.push(own)[0], values)
        scores, plain, spare_clips = [], [], 0
        for place, label in enumerate(self._sentences):
            if label == FALL_SENTENCE:
                scores.append(self._score_fall(features, place))
            elif label == FIGHT_SENTENCE and self._fights:
                (fight,) = self._fights.push(span, *self._fights.detector.encode([seen]))
                scores.append(replace(_score(seen, fight.value, label), skipped=fight.skipped))
                spare_clips = fight.spare_clips
            else:
                scores.append(_score(seen, float(values[place]), label))
                plain.append(place)
        best = max(scores, key=lambda score: score.value)
        if plain:
            self._usual.learn(seen, float(own[plain].max()), alerts=best.value >= THRESHOLD)
        return [replace(best, spare_clips=0 if plain else spare_clips)]

    def flush(self) -> list[Score]:
        self._means.clear()
        self._lasting_means.clear()
        self._usual.flush()
        self._falls.flush()
        if self._fights:
            self._fights.flush()
        return []

    def state(self) -> State:
        of_fights = self._fights.state().arrays if self._fights else {}
        return State({**self._usual.state().arrays, **of_fights})

    def progress(self) -> float:
        return 1.0

    def _score_fall(self, features: Likeness, place: int) -> Score:
        seen = features.seen
        if embed := seen.embed_later:
            return self._falls.push(
                seen, self._fallen, lambda: float(sigmoid(self._detector.logits(embed()))[place])
            )
        self._fallen = float(sigmoid(features.logits)[place])
        return self._falls.push(seen, self._fallen)


def _score(seen: Observation, value: float, label: str) -> Score:
    return Score(
        seen.clip.span,
        value,
        THRESHOLD,
        label,
        skipped=seen.region is None,
        boxes=(seen.region,) if seen.region else (),
        reason=f"looks like: {label}" if value >= THRESHOLD else "",
        of_people=label == FIGHT_SENTENCE,
    )
