"""The models that all cameras share, and the way to run pipelines with them."""

import logging
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from oddframe.models.backbones.backbone import ON_CPU, Backbone
from oddframe.models.backbones.object_detector import ObjectDetector
from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import (
    DEFAULT_BACKBONE,
    DEFAULT_OBJECT_MODEL,
    NO_OBJECT_MODEL,
    PipelineSettings,
)
from oddframe.models.core.types import State
from oddframe.models.detectors.base import Detector, DetectorSpec
from oddframe.models.detectors.catalogue import Find, find_detector
from oddframe.models.detectors.prompts import ORDINARY
from oddframe.models.perception.objects import CLASSES, membership
from oddframe.models.pipeline.camera import CameraPipeline, Result
from oddframe.models.pipeline.detectors import Budget
from oddframe.models.pipeline.networks import Networks
from oddframe.models.pipeline.rule_stage import blind_rule
from oddframe.models.video.clip import Clip

# After this many failures of a GPU that passed its trial, `auto` gives it up.
_MOST_GPU_FAILURES = 3

log = logging.getLogger(__name__)


class Engine:
    """Holds the networks and the detectors' weights. Only the `load_` methods are thread-safe.

    A network that fails is dropped until it is loaded again, and `failure` or `object_failure` says
    why. `problem` says why the CPU runs in place of the GPU. `build` makes a detector, or gives
    None while another thread does.
    """

    # False if another process runs them for it.
    holds_networks = True

    def __init__(
        self,
        backbone: str = DEFAULT_BACKBONE,
        device: str = "auto",
        object_model: str = DEFAULT_OBJECT_MODEL,
    ) -> None:
        self._source, self._device, self._object_model = backbone, device, object_model
        self.failure = self.object_failure = self.problem = ""
        self.object_detector: ObjectDetector | None = None
        self.build: Callable[[DetectorSpec, Backbone | None], Detector[Any] | None]
        self.build = lambda spec, backbone: spec.build(backbone)
        self._gpu_failures = 0
        # A clip that was put off may fail in a later call of `process`.
        self._errors: list[tuple[Backbone | ObjectDetector, UserError]] = []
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

    def load_object_detector(self) -> ObjectDetector:
        """Slow the first time. Until then, alerts go out unchecked."""
        if self._object_model == NO_OBJECT_MODEL:
            raise UserError(f"Objects are turned off: the object model is `{NO_OBJECT_MODEL}`.")
        if self.object_detector is None:
            detector = ObjectDetector(self._object_model, self._device)
            # To find nobody, ever, would pass for a check, and rule out every fall.
            if not membership(tuple(detector.labels)).any():
                raise UserError(
                    f"The object detector {self._object_model} can name nothing. In its "
                    f"config.json, give `id2label` COCO's labels, or these: {', '.join(CLASSES)}."
                )
            self.object_detector, self.object_failure = detector, ""
        return self.object_detector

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
        backbone = self._backbone
        for pipeline, _ in batch:
            self.start_detectors(pipeline, backbone)
        budgets = budgets or [Budget()] * len(batch)
        networks = Networks(backbone, self.object_detector, self._errors.append)
        results = CameraPipeline.process(batch, budgets, networks)
        while self._errors:
            self._drop(*self._errors.pop(0))
        return results

    def prepare(self, pipeline: CameraPipeline) -> None:
        """Load all that it needs. Raises `UserError` if a detector or a rule cannot run."""
        settings = pipeline.settings
        if pipeline.detectors.need_backbone:
            self.start_detectors(pipeline, self.load_backbone())
        self.check(pipeline)
        if pipeline.needs_objects:
            self._try_object_detector(required=settings.requires_objects)
        if self.object_detector and (
            blind := blind_rule(settings, tuple(self.object_detector.labels))
        ):
            raise UserError(f"A rule cannot run: {blind}.")

    def replay(self, settings: PipelineSettings, clips: Iterable[Clip]) -> Iterator[Result]:
        """Score a whole video from a fresh start. A detector that cannot run is an error."""
        self.prepare(pipeline := self.pipeline(settings))
        try:
            for clip in clips:
                yield from self.process([(pipeline, clip)])
                self.check(pipeline)
        except UserError:
            yield pipeline.flush(last=True)
            raise
        yield pipeline.flush(last=True)
        self.check(pipeline)

    def _try_object_detector(self, *, required: bool) -> None:
        """Detectors can do without it, so it is tried once."""
        if required or not (self.object_failure or self._object_model == NO_OBJECT_MODEL):
            try:
                self.load_object_detector()
            except UserError as error:
                if required:
                    raise
                self.object_failure = str(error)
                log.warning("%s", error)

    def check(self, pipeline: CameraPipeline) -> None:
        if self.object_failure and pipeline.settings.requires_objects:
            raise UserError(self.object_failure)
        if self.failure and pipeline.detectors.need_backbone:
            raise UserError(self.failure)
        for runner in pipeline.detectors.runners:
            if runner.problem:
                raise UserError(runner.problem)

    def _drop(self, network: Backbone | ObjectDetector, error: UserError) -> None:
        """Several clips of a batch may have met the same failure."""
        if network is self.object_detector:
            log.warning("%s", error)
            self.object_failure, self.object_detector = str(error), None
        elif network is self._backbone:
            self.failure, self._backbone = str(error), None
        else:
            return
        self._gpu_failures += network.batches
        if self._device == "auto" and self._gpu_failures >= _MOST_GPU_FAILURES:
            self._device, self.problem = "cpu", f"{ON_CPU} {error}"
