"""The models that all cameras share, and the way to run pipelines with them."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from oddframe.models.backbones.backbone import ON_CPU, Backbone
from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import DEFAULT_BACKBONE, PipelineSettings
from oddframe.models.core.types import State
from oddframe.models.detectors.base import Detector, DetectorSpec
from oddframe.models.detectors.catalogue import Find, find_detector
from oddframe.models.detectors.prompts import ORDINARY
from oddframe.models.pipeline.camera import CameraPipeline, Result
from oddframe.models.pipeline.detectors import Budget
from oddframe.models.video.clip import Clip

# After this many failures of a GPU that passed its trial, `auto` gives it up.
_MOST_GPU_FAILURES = 3


class Engine:
    """Holds the backbone and the detectors' weights. Only `load_backbone` is thread-safe.

    A backbone that fails is dropped until it is loaded again, and `failure` says why. `problem`
    says why the CPU runs in place of the GPU. `build` makes a detector, or gives None while
    another thread does.
    """

    def __init__(self, backbone: str = DEFAULT_BACKBONE, device: str = "auto") -> None:
        self._source, self._device = backbone, device
        self.failure = self.problem = ""
        self.build: Callable[[DetectorSpec, Backbone | None], Detector[Any] | None]
        self.build = lambda spec, backbone: spec.build(backbone)
        self._gpu_failures = 0
        self._backbone: Backbone | None = None
        self._detectors: WeakValueDictionary[Hashable, Detector[Any]] = WeakValueDictionary()

    def load_backbone(self, prompts: Sequence[str] = ()) -> Backbone:
        """Slow the first time. Detectors that wait for it start at their camera's next clip.

        `prompts` are read beforehand, so that their detectors start with the others.
        """
        if self._backbone is None:
            backbone = Backbone(self._source, self._device)
            # Without a text tower, `prompts` reports it when it is built.
            with suppress(UserError):
                if prompts:
                    backbone.embed_sentences([*prompts, *ORDINARY])
            self.failure, self.problem = "", backbone.gpu_problem or self.problem
            self._backbone = backbone
        return self._backbone

    @property
    def backbone(self) -> Backbone | None:
        """None until it is loaded."""
        return self._backbone

    def pipeline(
        self,
        settings: PipelineSettings,
        states: Mapping[str, State] | None = None,
        find: Find = find_detector,
    ) -> CameraPipeline:
        """A pipeline for one camera or video, with the detectors started that can start."""
        pipeline = CameraPipeline(settings, states or {}, find)
        self.start_detectors(pipeline, self._backbone)
        return pipeline

    def start_detectors(self, pipeline: CameraPipeline, backbone: Backbone | None) -> None:
        """Start those whose models are ready, and stop those whose backbone has gone."""
        for runner in pipeline.detectors.runners:
            spec = runner.spec
            if spec.needs_backbone and backbone is None:
                runner.stop()
            elif not (runner.scorer or runner.failed):
                try:
                    detector = self._detectors.get(spec.identity) or self.build(spec, backbone)
                except UserError as error:
                    runner.problem = str(error)
                    continue
                if detector:
                    self._detectors[spec.identity] = detector
                    runner.start(detector)

    def process(
        self, batch: Sequence[tuple[CameraPipeline, Clip]], budgets: Sequence[Budget] = ()
    ) -> list[Result]:
        """Score one clip for each of several cameras. Without `budgets`, nothing is shed."""
        backbone, errors = self._backbone, list[UserError]()
        for pipeline, _ in batch:
            self.start_detectors(pipeline, backbone)
        budgets = budgets or [Budget()] * len(batch)
        results = CameraPipeline.process(batch, budgets, backbone, errors.append)
        if backbone and errors:
            self._drop(backbone, errors[0])
        return results

    def replay(self, settings: PipelineSettings, clips: Iterable[Clip]) -> Iterator[Result]:
        """Score a whole video from a fresh start. A detector that cannot run is an error."""
        pipeline = self.pipeline(settings)
        if pipeline.detectors.need_backbone:
            self.start_detectors(pipeline, self.load_backbone())
        self._check(pipeline)
        try:
            for clip in clips:
                yield from self.process([(pipeline, clip)])
                self._check(pipeline)
        except UserError:
            yield pipeline.flush(last=True)
            raise
        yield pipeline.flush(last=True)
        self._check(pipeline)

    def _check(self, pipeline: CameraPipeline) -> None:
        if self.failure and pipeline.detectors.need_backbone:
            raise UserError(self.failure)
        for runner in pipeline.detectors.runners:
            if runner.problem:
                raise UserError(runner.problem)

    def _drop(self, backbone: Backbone, error: UserError) -> None:
        self.failure, self._backbone = str(error), None
        self._gpu_failures += backbone.batches
        if self._device == "auto" and self._gpu_failures >= _MOST_GPU_FAILURES:
            self._device, self.problem = "cpu", f"{ON_CPU} {error}"
