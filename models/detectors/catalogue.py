"""From a detector's name or checkpoint folder to its `DetectorSpec`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from oddframe.models.checkpoints.checkpoint import SHIPPED_EVENTS, Checkpoint, load_checkpoint
from oddframe.models.core.errors import UserError
from oddframe.models.detectors.base import DetectorSpec, Input
from oddframe.models.detectors.head import head_spec
from oddframe.models.detectors.prompts import prompts_spec
from oddframe.models.detectors.scene.detector import SCENE_SPEC, SceneDetector

# From a name or a folder, and the camera's prompts.
Find = Callable[[str, tuple[str, ...]], DetectorSpec]

# `BUILT_IN_DETECTORS` has the same names, for commands that must start without importing these.
BUILT_IN: dict[str, Callable[[tuple[str, ...]], DetectorSpec]] = {
    "scene": lambda prompts: SCENE_SPEC,
    "events": lambda prompts: checkpoint_spec("events", load_checkpoint(SHIPPED_EVENTS)),
    "prompts": prompts_spec,
}


def find_detector(name: str, prompts: tuple[str, ...]) -> DetectorSpec:
    if name in BUILT_IN:
        return BUILT_IN[name](prompts)
    folder = checkpoint_folder(name)
    return checkpoint_spec(folder.absolute().name, load_checkpoint(folder))


@cache
def built_in_with(input: Input) -> frozenset[str]:
    """The names of the built-in detectors that read this input."""
    return frozenset(name for name, spec in BUILT_IN.items() if input in spec(()).inputs)


def checkpoint_folder(name: str) -> Path:
    if not (folder := Path(name).expanduser()).is_dir():
        raise UserError(
            f"There is no detector {name!r}. Use {', '.join(BUILT_IN)}, or a checkpoint folder."
        )
    return folder


def checkpoint_spec(name: str, checkpoint: Checkpoint) -> DetectorSpec:
    manifest = checkpoint.manifest
    identity = manifest.model_dump_json(exclude_unset=True)
    if manifest.method == "scene":
        return replace(
            SCENE_SPEC,
            name=name,
            identity=identity,
            origin=manifest.weights_sha256,
            build=lambda backbone: SceneDetector(checkpoint.weights),
        )
    if "runner" in checkpoint.weights.values:
        from oddframe.models.detectors.normal.loading import normal_spec

        return normal_spec(name, identity, checkpoint)
    return head_spec(name, identity, checkpoint)
