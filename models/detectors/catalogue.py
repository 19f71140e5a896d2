"""From a detector's name or checkpoint folder to the detector."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oddframe.models.checkpoints.checkpoint import (
    SHIPPED_EVENTS,
    Checkpoint,
    check_reads_video,
    load_checkpoint,
)
from oddframe.models.detectors.base import Detector
from oddframe.models.detectors.designs import DESIGNS
from oddframe.models.detectors.head import HeadDetector
from oddframe.models.detectors.prompts import PromptDetector
from oddframe.models.detectors.scene.detector import SceneDetector
from oddframe.models.errors import UserError
from oddframe.models.features.backbone import Backbone
from oddframe.models.features.descriptor import MOTION_VALUES
from oddframe.models.settings import BUILT_IN_DETECTORS


@dataclass(frozen=True, slots=True)
class Entry:
    """A detector that is ready, or one to `build` once the backbone is.

    Entries with equal `identity` are the same detector. `origin` tells checkpoints apart. A
    `costly` one runs a network of its own on every clip. `prepare` downloads and loads what its
    first clip would otherwise wait for.
    """

    name: str
    identity: Hashable
    detector: Detector[Any] | None = None
    build: Callable[[Backbone], Detector[Any]] | None = None
    origin: str = ""
    costly: bool = False
    prepare: Callable[[], None] | None = None


# From a name or a folder, and the prompts.
Find = Callable[[str, tuple[str, ...]], Entry]


def find_detector(name: str, prompts: tuple[str, ...]) -> Entry:
    if name == "scene":
        return Entry(name, name, SceneDetector())
    if name == "prompts":
        return Entry(
            name, (name, prompts), build=lambda backbone: PromptDetector(backbone, prompts)
        )
    if name == "events":
        return entry_of(name, load_checkpoint(SHIPPED_EVENTS))
    folder = Path(name).expanduser()
    if not folder.is_dir():
        raise UserError(
            f"There is no detector {name!r}. Use {', '.join(BUILT_IN_DETECTORS)}, "
            "or a checkpoint folder."
        )
    return entry_of(folder.absolute().name, load_checkpoint(folder))


def entry_of(name: str, checkpoint: Checkpoint) -> Entry:
    manifest = checkpoint.manifest
    identity = manifest.model_dump_json(exclude_unset=True)
    if manifest.method == "scene":
        detector = SceneDetector(checkpoint.weights)
        return Entry(name, identity, detector, origin=manifest.weights_sha256)
    if "runner" in checkpoint.weights.values:
        from oddframe.models.normal.loading import shared_detector

        shared = shared_detector(name, checkpoint)
        origin, prepare = manifest.weights_sha256, getattr(shared, "prepare", None)
        return Entry(name, identity, shared, origin=origin, costly=True, prepare=prepare)
    if manifest.method not in DESIGNS:
        raise UserError(f"{name} uses the unknown method {manifest.method!r}. Upgrade oddframe.")
    check_reads_video(name, manifest)

    def build(backbone: Backbone) -> Detector[Any]:
        if manifest.backbone is None or manifest.backbone.fingerprint != backbone.fingerprint:
            raise UserError(
                f"{name} was trained on another backbone than the one that is loaded "
                f"({backbone.name}). Load its own, train it again, or leave it out."
            )
        detector = HeadDetector(checkpoint)
        if detector.width != backbone.dimensions + MOTION_VALUES:
            raise UserError(f"{name}'s weights do not fit its backbone. Train it again.")
        return detector

    return Entry(name, identity, build=build)
