"""`events`, and every checkpoint of a weakly supervised method: a small network on clip features.

`designs.py` lists the methods. `training/events/network.py` is the same computation in torch, for
whole bags at once. On video, a clip's log odds are also revised by `fights.py`, if the checkpoint
is of fights, and by what `usual.py` has learned of the camera.

A `lasting` design can spare the backbone some clips, and repeats its score for them. While it is
calm, that is every second one: a lone clip cannot alert, and if the next is not calm, the spared
one is embedded after all. While it is far over its threshold, that is three in four.

Delay: none, but a lasting event takes two or three clips, and a non-causal design says nothing
until the video ends.
Blind to: what it was not trained on and, with X-CLIP, all but the strongest motion in the view.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from oddframe.models.backbones.backbone import Backbone
from oddframe.models.checkpoints.checkpoint import Checkpoint, check_reads_video
from oddframe.models.core.errors import UserError
from oddframe.models.core.types import Box, State
from oddframe.models.detectors.base import DetectorSpec, Score, ThresholdBounds
from oddframe.models.detectors.designs import ATTENTION_CLIPS, DESIGNS, LEAST_DISTANCE
from oddframe.models.detectors.fights import SENTENCE_ARRAYS, FightEvidence
from oddframe.models.detectors.smoothing import TrailingMeans, centred_means, sigmoid
from oddframe.models.detectors.usual import UsualActivity
from oddframe.models.perception.observation import MOTION_VALUES, Observation, describe
from oddframe.models.video.clip import Span

Vector = NDArray[np.float64]

HEAD_BOUNDS = ThresholdBounds(floor=1.0, ceiling=0.4)
# Real fights on real cameras score from 0.6 up.
_FIGHT_BOUNDS = ThresholdBounds(floor=1.0, ceiling=0.2)
# Of a clip's own score. Five clips in six of ordinary motion are under it.
_CALM = 0.05
# A share of the way from the threshold to 1, and above any ceiling.
_PLAINLY_OVER = 0.5
# A fresh score then comes well within the quiet time that closes an alert.
_SPARED_IN_ALERT = 3


def head_spec(name: str, identity: str, checkpoint: Checkpoint) -> DetectorSpec:
    manifest = checkpoint.manifest
    if manifest.method not in DESIGNS:
        raise UserError(f"{name} uses the unknown method {manifest.method!r}. Upgrade oddframe.")
    check_reads_video(name, manifest)
    of_fights = SENTENCE_ARRAYS[0] in checkpoint.weights.arrays

    def build(backbone: Backbone | None) -> HeadDetector:
        """Without a backbone, it checks all that it can."""
        if manifest.backbone is None:
            raise UserError(f"{name} does not say which backbone it needs. Train it again.")
        if backbone and manifest.backbone.fingerprint != backbone.fingerprint:
            raise UserError(
                f"{name} was trained on another backbone than the one that is loaded "
                f"({backbone.name}). Load its own, train it again, or leave it out."
            )
        detector = HeadDetector(checkpoint)
        if backbone and detector.width != backbone.dimensions + MOTION_VALUES:
            raise UserError(f"{name}'s weights do not fit its backbone. Train it again.")
        return detector

    return DetectorSpec(
        name=name,
        identity=identity,
        build=build,
        inputs={"motion", "embedding", "objects"} if of_fights else {"motion", "embedding"},
        threshold=manifest.threshold,
        bounds=_FIGHT_BOUNDS if of_fights else HEAD_BOUNDS,
        shed="with the backbone",
    )


@dataclass(frozen=True, slots=True, eq=False)
class Projected:
    """A clip's normalised `row`, and that times each first layer. Zeros if it was skipped.

    Precomputed features have no `seen`.
    """

    row: Vector
    layers: dict[str, Vector]
    seen: Observation | None
    skipped: bool


class HeadDetector:
    """A weakly supervised checkpoint's network, in numpy."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        manifest = checkpoint.manifest
        self.design = design = DESIGNS[manifest.method]
        self.label, self.threshold = manifest.label, manifest.threshold
        self.weights = {k: v.astype(np.float64) for k, v in checkpoint.weights.arrays.items()}
        self.width = np.size(self.weights.get("centre", ()))
        windows = {"memory": design.memory_clips, "contrast": design.contrast_clips}
        self.windows = {name: clips for name, clips in windows.items() if clips}
        hidden = np.size(self.weights.get("hidden.bias", ()))
        expected = {
            "centre": (self.width,),
            "scale": (self.width,),
            **{f"{name}.weight": (hidden, self.width) for name in ("hidden", *self.windows)},
            "hidden.bias": (hidden,),
            "score.weight": (1, hidden),
            "score.bias": (1,),
        }
        if design.contrast_clips:
            expected["distance.weight"] = (1, 2)
        if scales := len(design.scales):
            expected |= {"attention.weight": (scales, hidden), "attention.bias": (scales,)}
        shapes = {name: array.shape for name, array in self.weights.items()}
        if of_fights := SENTENCE_ARRAYS[0] in shapes:
            dimensions = self.width - MOTION_VALUES
            expected |= {name: (*shapes.get(name, ())[:1], dimensions) for name in SENTENCE_ARRAYS}
        if shapes != expected or manifest.causal != design.causal:
            raise UserError(
                f"The checkpoint's weights are not those of `{manifest.method}`. Train it again."
            )
        self.fights = FightEvidence(checkpoint.weights.arrays) if of_fights else None

    def encode(self, clips: Sequence[Observation]) -> Sequence[Projected]:
        return [self._project(describe(seen), seen) for seen in clips]

    def start(self, state: State | None) -> "HeadScorer":
        return HeadScorer(self, UsualActivity(state))

    def score_rows(self, rows: NDArray[np.float32], spans: Sequence[Span]) -> list[Score]:
        """One video's precomputed features, `(clips, width)`. A row of zeros is a skipped clip."""
        scorer, scores = self.start(None), []
        for row, span in zip(rows, spans, strict=True):
            scores += scorer.push(span, self._project(row if row.any() else None, None))
        return scores + scorer.flush()

    def _project(self, row: NDArray[np.float32] | None, seen: Observation | None) -> Projected:
        w = self.weights
        x = np.zeros(self.width) if row is None else (row - w["centre"]) * w["scale"]
        layers = {name: w[f"{name}.weight"] @ x for name in ("hidden", *self.windows)}
        return Projected(x, layers, seen, row is None)


@dataclass(frozen=True, slots=True, eq=False)
class _Clip:
    """One clip, as a scorer remembers it.

    `votes` is the hidden vector, already multiplied by the attention's weights.
    """

    span: Span
    value: float
    votes: Vector
    region: Box | None
    skipped: bool


class HeadScorer:
    """Scores one camera's clips with a weakly supervised network, given the clips before."""

    def __init__(self, detector: HeadDetector, usual: UsualActivity) -> None:
        self.detector, self._design, self._usual = detector, detector.design, usual
        self._past = {name: deque[Vector](maxlen=clips) for name, clips in detector.windows.items()}
        self._rows = deque[Vector](maxlen=self._design.contrast_clips)
        self._means = TrailingMeans(self._design.scales or (1,), padded=self._design.lasting)
        # A non-causal design holds a few numbers for each clip of its file, and never runs live.
        self._clips = deque[_Clip](maxlen=ATTENTION_CLIPS if self._design.causal else None)
        self._last: Score | None = None
        self._embed_spared: Callable[[], Observation] | None = None

    def push(self, span: Span, features: Projected) -> list[Score]:
        if (seen := features.seen) and seen.embed_later and self._last:
            return [self._repeat(self._last, seen)]
        clip = self._classify(span, features)
        if not self._design.causal:
            self._clips.append(clip)
            return []
        embed_spared, self._embed_spared = self._embed_spared, None
        if embed_spared and self._clips[-1].value < _CALM <= clip.value:
            spared = embed_spared()
            self._take(self._classify(spared.clip.span, *self.detector.encode([spared])), spared)
        return [self._take(clip, seen)]

    def flush(self) -> list[Score]:
        scores = []
        if self._clips and not self._design.causal:
            means = centred_means([clip.value for clip in self._clips], self._design.scales)
            scores = list(map(self._score, self._clips, self._attention() @ means))
        self._last = self._embed_spared = None
        self._means.clear()
        self._clips.clear()
        self._usual.flush()
        for context in (self._rows, *self._past.values()):
            context.clear()
        return scores

    def state(self) -> State:
        return self._usual.state()

    def progress(self) -> float:
        return 1.0

    def _take(self, clip: _Clip, seen: Observation | None) -> Score:
        self._clips.append(clip)
        attention = self._attention()
        score = self._score(clip, attention @ self._means.push(clip.value))
        if seen:
            self._usual.learn(seen, clip.value, alerts=score.value >= score.threshold)
        self._last = replace(score, spare_clips=self._spare_clips(score, attention))
        return self._last

    def _spare_clips(self, score: Score, attention: Vector) -> int:
        if not self._design.lasting or len(self._clips) < 2:
            return 0
        if score.value >= score.threshold + _PLAINLY_OVER * (1 - score.threshold):
            return _SPARED_IN_ALERT
        calm = max(score.value, self._clips[-1].value, self._clips[-2].value) < _CALM
        lone_clip = float(attention @ np.divide(1, self._design.scales))
        return int(calm and lone_clip + _CALM < score.threshold)

    def _repeat(self, last: Score, seen: Observation) -> Score:
        self._embed_spared = seen.embed_later
        self._last = replace(
            last,
            span=seen.clip.span,
            skipped=seen.motion.still,
            boxes=(seen.region,) if seen.region else (),
            spare_clips=max(0, last.spare_clips - 1),
        )
        return self._last

    def _classify(self, span: Span, features: Projected) -> _Clip:
        w, looked = self.detector.weights, not features.skipped
        total = features.layers["hidden"] + w["hidden.bias"]
        for name, past in self._past.items():
            now = features.layers[name]
            before = np.mean(past, axis=0) if past else now
            total += before if name == "memory" else np.abs(now - before)
            past.append(now)
        hidden = np.maximum(total, 0) * looked
        logit = w["score.weight"] @ hidden + w["score.bias"]
        if self._design.contrast_clips:
            distance = np.linalg.norm(features.row - np.mean(self._rows or [features.row], axis=0))
            logit += w["distance.weight"] @ [distance, np.log(distance + LEAST_DISTANCE)]
            self._rows.append(features.row)
        if looked and (seen := features.seen):
            if fights := self.detector.fights:
                logit[0] = fights.revise(logit.item(), seen)
            logit -= self._usual.doubt(seen)
        value = sigmoid(logit).item() * looked
        votes = w["attention.weight"] @ hidden if self._design.scales else np.zeros(1)
        region = features.seen.region if features.seen else None
        return _Clip(span, value, votes, region, features.skipped)

    def _attention(self) -> Vector:
        logits = np.mean([clip.votes for clip in self._clips], axis=0)
        logits += self.detector.weights.get("attention.bias", 0)
        shares = np.exp(logits - logits.max())
        return np.asarray(shares / shares.sum())

    def _score(self, clip: _Clip, value: Vector) -> Score:
        label, threshold = self.detector.label, self.detector.threshold
        return Score(
            clip.span,
            min(float(value), 1.0),
            threshold,
            label,
            skipped=clip.skipped,
            boxes=(clip.region,) if clip.region else (),
            reason=f"looks like: {label}" if value >= threshold else "",
            of_people=self.detector.fights is not None,
        )
