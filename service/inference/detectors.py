"""Which of a camera's detectors can run just now, what runs for those that cannot, and why."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from oddframe.models.backbones.backbone import Backbone
from oddframe.models.core.errors import UserError
from oddframe.models.detectors.base import DetectorSpec
from oddframe.models.detectors.catalogue import BUILT_IN
from oddframe.models.pipeline.detectors import DetectorRunner
from oddframe.service.bus.messages import DetectorReport
from oddframe.service.config.camera import Assignment, Camera, detector_names
from oddframe.service.inference.loader import CheckpointCache, ModelLoaders
from oddframe.service.inference.shedding import OVERLOADED

WAITS_FOR_BACKBONE = "it waits for the backbone"
_WAITS_FOR_COPY = "it waits for its files from the API"
_WAITS_FOR_MODEL = "its model is loading"
_FROZEN_EARLY = "it cannot alert: learning is frozen before it has learned enough; set it to `on`"

_Absence = tuple[Literal["loading", "unavailable"], str]


@dataclass(slots=True)
class ResolvedDetectors:
    """The detectors that a camera can run, by built-in name or folder.

    `deployed` ones came through the API, and `specs` are those of the checkpoints. `absent` says
    why each other that is wanted does not run, and `missing` checkpoints have not arrived.
    """

    detectors: tuple[str, ...] = ()
    shadow: tuple[str, ...] = ()
    deployed: tuple[str, ...] = ()
    specs: dict[str, DetectorSpec] = field(default_factory=dict)
    absent: list[DetectorReport] = field(default_factory=list)
    missing: list[Assignment] = field(default_factory=list)

    @property
    def waits_for_backbone(self) -> bool:
        return any(each.detail == WAITS_FOR_BACKBONE for each in self.absent)

    @property
    def refusals(self) -> list[str]:
        return [each.detail for each in self.absent if each.status == "unavailable"]


def resolve_detectors(
    camera: Camera,
    cache: CheckpointCache,
    loaders: ModelLoaders,
    backbone: Backbone | None,
    loaded: Mapping[str, DetectorSpec],
    running: Collection[str],
    failed: Mapping[str, str],
) -> ResolvedDetectors:
    """A checkpoint that is missing or damaged must not take the other detectors with it.

    A deployed one takes another's place only once it can score the next clip. `loaded` ones are
    not opened again, `running` ones not even looked for, and `failed` ones broke as they ran.
    """
    resolved, taken = ResolvedDetectors(), set(detector_names(camera.detectors + camera.shadow))

    def why_absent(source: str, assignment: Assignment | None) -> _Absence | None:
        if source in failed:
            return "unavailable", failed[source]
        if source in BUILT_IN:
            return None
        if assignment and source not in running and not cache.holds(assignment):
            resolved.missing.append(assignment)
            problem = cache.problem(assignment)
            return ("unavailable", problem) if problem else ("loading", _WAITS_FOR_COPY)
        try:
            spec = loaded.get(source) or loaders.checkpoint(source, backbone)
        except UserError as error:
            return "unavailable", str(error)
        if spec is None:
            return "loading", _WAITS_FOR_MODEL
        # One of the config displaces nothing, so it can wait for the backbone in the pipeline.
        if assignment and spec.needs_backbone and backbone is None:
            return "loading", WAITS_FOR_BACKBONE
        resolved.specs[source] = spec
        return None

    def can_run(source: str, shadow: bool, assignment: Assignment | None = None) -> bool:
        if absence := why_absent(source, assignment):
            resolved.absent.append(absent_report(source, shadow, *absence))
        return absence is None

    def choose(assignments: tuple[Assignment, ...]) -> list[Assignment]:
        # Those that were asked for come first: one of them may also be another's fallback.
        new = [each for each in assignments if each.checkpoint not in taken]
        taken.update(each.checkpoint for each in new)
        chosen = []
        for each in new:
            ready = can_run(str(cache.folder(each)), each.shadow, each)
            chosen += [each] if ready else choose(each.fallback)
        return chosen

    chosen = choose(camera.deployed)
    replaced = {each.replaces for each in chosen if not each.shadow}
    live = [s for s in camera.detectors if Path(s).name not in replaced and can_run(s, False)]
    shadow = [source for source in camera.shadow if can_run(source, True)]
    resolved.deployed = tuple(str(cache.folder(each)) for each in chosen)
    for each, source in zip(chosen, resolved.deployed, strict=True):
        (shadow if each.shadow else live).append(source)
    resolved.detectors, resolved.shadow = tuple(live), tuple(shadow)
    return resolved


def absent_report(
    source: str, shadow: bool, status: Literal["loading", "unavailable"], why: str
) -> DetectorReport:
    name = Path(source).name
    return DetectorReport(name=name, status=status, progress=0.0, detail=why, shadow=shadow)


def running_report(
    runner: DetectorRunner,
    state_problem: str,
    object_problem: str,
    *,
    frozen: bool,
    overloaded: bool,
) -> DetectorReport:
    """Of a detector in a pipeline, which may still wait for its model."""
    name, status = runner.spec.name, runner.status
    if status == "loading":
        detail = WAITS_FOR_BACKBONE
    elif status == "learning" and frozen:
        detail = _FROZEN_EARLY
    else:
        starved = overloaded and runner.spec.shed != "never"
        detail = runner.problem or state_problem or (OVERLOADED if starved else "")
        detail = detail or (object_problem if "objects" in runner.spec.inputs else "")
    return DetectorReport(
        name=name, status=status, progress=runner.progress, detail=detail, shadow=runner.shadow
    )
