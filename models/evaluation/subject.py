"""The detector under test, and the way from a video to its scores and alerts."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from oddframe.models.alerting.incidents import Incident
from oddframe.models.alerting.judge import ScoreJudge
from oddframe.models.alerting.peaks import PeakHistogram
from oddframe.models.alerting.thresholds import Thresholds
from oddframe.models.checkpoints.checkpoint import (
    PRECOMPUTED,
    SHIPPED_EVENTS,
    Checkpoint,
    check_reads_video,
    load_checkpoint,
)
from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import BUILT_IN_DETECTORS, PipelineSettings
from oddframe.models.datasets.footage import clips_of, row_spans, rows_of
from oddframe.models.datasets.video import LabelledVideo
from oddframe.models.detectors.base import Score
from oddframe.models.detectors.catalogue import checkpoint_folder
from oddframe.models.detectors.designs import DESIGNS
from oddframe.models.detectors.head import HEAD_BOUNDS, HeadDetector
from oddframe.models.pipeline.camera import Result
from oddframe.models.pipeline.engine import Engine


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

    def watch(self, video: LabelledVideo) -> tuple[list[Score], list[Incident]]:
        """From a fresh start: the scores, and each alert as it was when it closed."""
        if video.features:
            results = self._replay_rows(video)
        else:
            results = self._engine.replay(self._settings, clips_of(video))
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
        thresholds = Thresholds(self._settings.false_alerts_per_day, self._settings.thresholds)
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
