"""`events` and other trained checkpoints: MCR (Gong et al., ICME 2022) in a causal form.

A small network scores each clip. Trailing means of those scores are mixed by an attention that
reads the mean of the latest hidden vectors. The paper centres its means and attends over the
whole video; here nothing later than the clip is read. `training/mcr_network.py` is the same
computation in torch, for whole bags at once.

Delay: none. Blind to: what it was not trained on, and all but the strongest motion in the view.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oddframe.models.checkpoints.checkpoint import Checkpoint
from oddframe.models.detectors.base import Box, Score, State
from oddframe.models.detectors.smoothing import SCALES, TrailingMeans, sigmoid
from oddframe.models.errors import UserError
from oddframe.models.features.descriptor import DESCRIPTOR_SIZE, describe
from oddframe.models.features.observation import Observation
from oddframe.models.video.clip import Span

ATTENTION_CLIPS = 32


@dataclass(frozen=True, slots=True, eq=False)
class ClipScore:
    """`votes` is the hidden vector, already multiplied by the attention's weights."""

    value: float
    votes: NDArray[np.float64]
    region: Box | None
    skipped: bool


class McrDetector:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.label, self.threshold = checkpoint.manifest.label, checkpoint.manifest.threshold
        self.weights = {k: v.astype(np.float64) for k, v in checkpoint.weights.arrays.items()}
        width = np.size(self.weights.get("hidden.bias", ()))
        expected = {
            "centre": (DESCRIPTOR_SIZE,),
            "scale": (DESCRIPTOR_SIZE,),
            "hidden.weight": (width, DESCRIPTOR_SIZE),
            "hidden.bias": (width,),
            "score.weight": (1, width),
            "score.bias": (1,),
            "attention.weight": (len(SCALES), width),
            "attention.bias": (len(SCALES),),
        }
        if {name: array.shape for name, array in self.weights.items()} != expected:
            raise UserError("The checkpoint's weights are not those of `mcr`. Train it again.")

    def encode(self, clips: Sequence[Observation]) -> Sequence[ClipScore]:
        return [self.score_clip(describe(seen), seen.region) for seen in clips]

    def score_clip(self, descriptor: NDArray[np.float32] | None, region: Box | None) -> ClipScore:
        if descriptor is None:
            return ClipScore(0.0, np.zeros(len(SCALES)), None, True)
        w = self.weights
        x = (descriptor - w["centre"]) * w["scale"]
        hidden = np.maximum(w["hidden.weight"] @ x + w["hidden.bias"], 0)
        value = sigmoid(w["score.weight"] @ hidden + w["score.bias"])
        return ClipScore(value.item(), w["attention.weight"] @ hidden, region, False)

    def start(self, state: State | None) -> "McrScorer":
        return McrScorer(self)


class McrScorer:
    def __init__(self, detector: McrDetector) -> None:
        self._detector = detector
        self._means = TrailingMeans()
        self._votes: deque[NDArray[np.float64]] = deque(maxlen=ATTENTION_CLIPS)

    def push(self, span: Span, features: ClipScore) -> list[Score]:
        detector = self._detector
        self._votes.append(features.votes)
        logits = np.mean(self._votes, axis=0) + detector.weights["attention.bias"]
        attention = np.exp(logits - logits.max())
        value = float(attention @ self._means.push(features.value) / attention.sum())
        alarming = value >= detector.threshold
        return [
            Score(
                span,
                value,
                detector.threshold,
                detector.label,
                skipped=features.skipped,
                boxes=(features.region,) if features.region else (),
                reason=f"looks like: {detector.label}" if alarming else "",
            )
        ]

    def flush(self) -> list[Score]:
        self._means.clear()
        self._votes.clear()
        return []

    def state(self) -> State:
        return State()

    def progress(self) -> float:
        return 1.0
