"""How one detector does on labelled video: each figure, with a bootstrap interval, and caveats."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from oddframe.models.alerting.incidents import Incident
from oddframe.models.alerting.peaks import PeakHistogram
from oddframe.models.alerting.thresholds import ScoreJudge, Thresholds
from oddframe.models.checkpoints.checkpoint import (
    PRECOMPUTED,
    SHIPPED_EVENTS,
    Checkpoint,
    Manifest,
    check_reads_video,
    load_checkpoint,
)
from oddframe.models.core.errors import UserError
from oddframe.models.core.progress import track
from oddframe.models.core.settings import BUILT_IN_DETECTORS, PipelineSettings
from oddframe.models.datasets.footage import clips_of, row_spans, rows_of, times_of
from oddframe.models.datasets.video import LabelledVideo
from oddframe.models.detectors.base import Score
from oddframe.models.detectors.catalogue import checkpoint_folder
from oddframe.models.detectors.designs import DESIGNS
from oddframe.models.detectors.head import HEAD_BOUNDS, HeadDetector
from oddframe.models.evaluation.outcome import (
    Floats,
    Outcome,
    Ranking,
    ScoreRuns,
    join,
    score_places,
)
from oddframe.models.pipeline.camera import Result
from oddframe.models.pipeline.engine import Engine

RESAMPLES, SEED = 1000, 0
_PERCENTILES = (2.5, 97.5)


class Subject:
    """The detector under test, the only one of `settings`.

    `manifest` is None if nothing was trained."""

    def __init__(self, engine: Engine, settings: PipelineSettings) -> None:
        self._engine, self._settings = engine, settings
        (self.name,) = settings.detectors
        self._checkpoint = _checkpoint(self.name)
        self.manifest = self._checkpoint.manifest if self._checkpoint else None
        self.causal = self.manifest is None or self.manifest.causal

    def check_fits(self, videos: Sequence[LabelledVideo]) -> None:
        """Refuse the wrong kind of data before any of it is scored."""
        manifest = self.manifest
        if manifest and not all(video.features for video in videos):
            check_reads_video(self.name, manifest)
        reads_features = manifest and manifest.backbone and manifest.backbone.name == PRECOMPUTED
        if not reads_features and (rows := next((v for v in videos if v.features), None)):
            raise UserError(
                f"{self.name} needs video, but {rows.path.name} holds precomputed features. "
                "Evaluate it on the videos, or train a checkpoint on these features."
            )

    def replay(self, video: LabelledVideo) -> tuple[list[Score], list[Incident]]:
        """From a fresh start: the scores, and each alert as it was when it closed."""
        if video.features:
            results = self._replay_rows(video)
        else:
            results = self._engine.replay(self._settings, clips_of(video, sleeps=True))
        scores: list[Score] = []
        raised: list[Incident] = []
        for result in results:
            scores += [score for _, score in result.scores]
            raised += [change.incident for change in result.changes if change.type == "closed"]
        if not scores:
            raise UserError(f"{video.path} has no undamaged frame. Take it out of the data set.")
        return scores, raised

    @cached_property
    def _head(self) -> HeadDetector:
        assert self._checkpoint
        if (method := self._checkpoint.manifest.method) not in DESIGNS:
            raise UserError(f"{self.name} uses the unknown method {method!r}. Upgrade oddframe.")
        return HeadDetector(self._checkpoint)

    def _replay_rows(self, video: LabelledVideo) -> Iterator[Result]:
        rows = rows_of(video)
        if rows.shape[1] != self._head.width:
            raise UserError(
                f"{self.name} was trained on rows of {self._head.width} values, but those of "
                f"{video.path.name} have {rows.shape[1]}. Use the same features and streams."
            )
        scores = self._head.score_rows(rows, row_spans(video, len(rows)))
        thresholds = Thresholds(self._settings.detector_alerts_per_day, self._settings.thresholds)
        thresholds.add(self.name, HEAD_BOUNDS, PeakHistogram())
        alerting = ScoreJudge(thresholds)
        for known in [[score] for score in scores] if self.causal else [scores]:
            said = [(self.name, score) for score in known]
            yield Result(*alerting.push(said, known[-1].span.end_s))
        yield Result([], alerting.incidents.close())


def _checkpoint(name: str) -> Checkpoint | None:
    if name in BUILT_IN_DETECTORS:
        return load_checkpoint(SHIPPED_EVENTS) if name == "events" else None
    return load_checkpoint(checkpoint_folder(name))


@dataclass(frozen=True, slots=True)
class Estimate:
    """A figure and its interval. `value` is None where the videos do not define it.

    `interval` holds 95% of the resamples. It is None if they all agree, as with one video or with
    no false alert: a width of nothing would claim a certainty that is not there.
    """

    value: float | None
    interval: tuple[float, float] | None


def estimate(outcomes: Sequence[Outcome]) -> dict[str, Estimate]:
    """Frames of one video are far from independent, so whole videos are drawn."""
    figures, count = Figures(outcomes), len(outcomes)
    random = np.random.default_rng(SEED)
    draws = [
        figures.at(np.bincount(random.integers(count, size=count), minlength=count).astype(float))
        for _ in range(RESAMPLES)
    ]
    return {
        name: Estimate(None if math.isnan(value) else value, _interval([d[name] for d in draws]))
        for name, value in figures.at(np.ones(count)).items()
    }


def counts(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """What the figures rest on."""
    return {
        "videos": len(outcomes),
        "normal_videos": sum(not each.incidents for each in outcomes),
        "macro_videos": sum(not math.isnan(each.auc) for each in outcomes),
        "frames": sum(each.frames for each in outcomes),
        "anomalous_frames": sum(each.anomalous_frames for each in outcomes),
        "normal_hours": sum(each.normal_s for each in outcomes) / 3600,
        "incidents": sum(len(each.incidents) for each in outcomes),
        "incidents_caught": sum(len(each.incidents) - len(each.misses) for each in outcomes),
        "delay_incidents": sum(len(each.delays_s) for each in outcomes),
        "false_alerts": sum(len(each.false_alerts) for each in outcomes),
        "tamper_alerts": sum(each.tamper_alerts for each in outcomes),
    }


class Figures:
    """Every figure, as a function of how many times each video counts."""

    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        self._frames = Ranking([each.runs for each in outcomes])
        self._videos = Ranking([_as_one_frame(each) for each in outcomes])
        shares = [_shares(each) for each in outcomes]
        self._shares = {name: np.array([each[name] for each in shares]) for name in shares[0]}
        self._delays_s = np.array([delay_s for each in outcomes for delay_s in each.delays_s])
        self._delayed = np.repeat(np.arange(len(outcomes)), [len(o.delays_s) for o in outcomes])

    def at(self, weights: Floats) -> dict[str, float]:
        """`weights` holds whole numbers. An undefined figure is NaN."""
        curve = self._frames.curve(weights)
        figures = {
            "frame_auc": curve.auc(),
            "frame_ap": curve.average_precision(),
            "video_auc": self._videos.curve(weights).auc(),
        }
        for name, pairs in self._shares.items():
            part, whole = weights @ pairs
            figures[name] = float(part / whole) if whole else math.nan
        delays_s = np.repeat(self._delays_s, weights[self._delayed].astype(int))
        return figures | {"delay_s": float(np.median(delays_s)) if len(delays_s) else math.nan}


def _shares(video: Outcome) -> dict[str, tuple[float, float]]:
    """What one video adds to the numerator and the denominator of each ratio."""
    normal, incidents = not video.incidents, len(video.incidents)
    return {
        "macro_auc": (0, 0) if math.isnan(video.auc) else (video.auc, 1),
        "false_alarm_rate": (video.over_half, video.frames) if normal else (0, 0),
        "false_alarm_rate_at_threshold": (video.over_threshold, video.frames) if normal else (0, 0),
        "caught_share": (incidents - len(video.misses), incidents),
        "false_alerts_per_hour": (len(video.false_alerts), video.normal_s / 3600),
    }


def _as_one_frame(video: Outcome) -> ScoreRuns:
    anomalous = np.array([bool(video.incidents)], np.int64)
    return ScoreRuns(np.array([video.peak]), anomalous, 1 - anomalous)


def _interval(draws: Sequence[float]) -> tuple[float, float] | None:
    defined = [value for value in draws if not math.isnan(value)]
    if not defined:
        return None
    low, high = map(float, np.percentile(defined, _PERCENTILES))
    return None if math.isclose(low, high) else (low, high)


@dataclass(frozen=True, slots=True)
class Evaluation:
    """One detector's figures on the folder named `dataset`. Each video starts at `threshold`."""

    detector: str
    dataset: str
    causal: bool
    threshold: float
    figures: Mapping[str, Estimate]
    counts: Mapping[str, float]
    warnings: Sequence[str]
    outcomes: Sequence[Outcome]

    def as_json(self) -> dict[str, Any]:
        return {
            "detector": self.detector,
            "causal": self.causal,
            "threshold": self.threshold,
            **{name: figure.value for name, figure in self.figures.items()},
            **self.counts,
            "intervals": {name: figure.interval for name, figure in self.figures.items()},
            "warnings": self.warnings,
        }


def evaluate(subject: Subject, videos: Sequence[LabelledVideo], dataset: str) -> Evaluation:
    """A video that cannot be read is an error: figures without it would be of another set."""
    outcomes = [
        join(video, times_of(video), *subject.replay(video), causal=subject.causal)
        for video in track(videos, "Scoring")
    ]
    return Evaluation(
        detector=subject.name,
        dataset=dataset,
        causal=subject.causal,
        threshold=float(outcomes[0].trace.thresholds[0]),
        figures=estimate(outcomes),
        counts=counts(outcomes),
        warnings=list(caveats(subject.manifest, outcomes, dataset)),
        outcomes=outcomes,
    )


def frame_values(scores: Sequence[Score], times_s: Floats) -> Floats:
    """Each frame takes the score of the span that it lies in."""
    return np.array([score.value for score in scores])[score_places(scores, times_s)]


def caveats(manifest: Manifest | None, outcomes: Sequence[Outcome], dataset: str) -> Iterator[str]:
    if manifest and not manifest.causal:
        yield (
            f"Non-causal: {manifest.method} reads later video, so no camera can reach these "
            "figures, and there is no delay."
        )
    if not outcomes[0].video.split:
        yield f"The data set has no splits, so every video is used.{_overlap(manifest, dataset)}"
    frames = sum(each.frames for each in outcomes)
    anomalous = sum(each.anomalous_frames for each in outcomes)
    if anomalous in (0, frames):
        kind = "normal" if anomalous else "anomalous"
        yield f"The videos have no {kind} frame, so there is nothing to rank: no AUC and no AP."
    if whole := sum(not incident.timed for each in outcomes for incident in each.incidents):
        yield (
            f"Videos that are labelled whole: {whole}. All their frames count as anomalous, "
            "and they give no delay."
        )
    if learning := sum(each.learning for each in outcomes):
        yield (
            f"Frames that could raise no alert: {learning:,} of {frames:,}. The detector was "
            "still learning the view, or the picture was in doubt."
        )


def _overlap(manifest: Manifest | None, dataset: str) -> str:
    """A manifest names its data set but not the videos, so only the name can be compared."""
    if manifest is None:
        return ""
    if manifest.training_data.startswith(f"{dataset}, "):
        return (
            f" The checkpoint was trained on a data set of this name ({manifest.training_data}): "
            "these are figures on training videos, and too good. Set a test split aside."
        )
    return (
        f" If any is among those that the checkpoint was trained on ({manifest.training_data}), "
        "the figures are too good."
    )
