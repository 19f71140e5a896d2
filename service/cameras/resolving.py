"""How the settings that were given through the API become a camera."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError

from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import BUILT_IN_DETECTORS
from oddframe.models.core.types import Polygon
from oddframe.service.config.camera import (
    EDITABLE_KEYS,
    TUNING_KEYS,
    Camera,
    detector_names,
    suggest,
)
from oddframe.service.config.settings import Settings
from oddframe.service.config.shapes import parse_shapes

Fields = dict[str, Any]


def build_camera(settings: Settings, id: str, fields: Fields) -> Camera:
    """An added camera. Raises `UserError`, which never holds the password."""
    for key in fields.keys() & {"detectors", "shadow"}:
        fields = fields | {key: _detector_sources(settings, key, fields[key])}
    camera = _validated(lambda: settings.defaults.camera(id=id, origin="api", **fields))
    camera.source()
    return camera


def override(configured: Camera, changes: Fields) -> Camera:
    """Thresholds merge by detector, masks add to the file's, and the other changes replace."""
    fields = dict(configured) | {key: changes[key] for key in EDITABLE_KEYS if key in changes}
    fields["thresholds"] = configured.thresholds | changes.get("thresholds", {})
    fields["privacy_masks"] = joined_masks(configured, changes)
    return _validated(lambda: Camera(**fields))


def joined_masks(configured: Camera | None, changes: Fields) -> tuple[Polygon, ...]:
    drawn = tuple(mask for each in changes.get("privacy_masks", ()) for mask in parse_shapes(each))
    return tuple(dict.fromkeys((configured.privacy_masks if configured else ()) + drawn))


def still_fitting(configured: Camera, changes: Fields) -> Fields:
    """The file may have changed since: it can have lost a detector, or mask all that a zone left.

    Masks are never left out.
    """
    known = detector_names(BUILT_IN_DETECTORS + configured.detectors + configured.shadow)
    thresholds = {name: at for name, at in changes.get("thresholds", {}).items() if name in known}
    changes = changes | {"thresholds": thresholds}
    with suppress(UserError):
        override(configured, changes)
        return changes
    return {key: changes[key] for key in changes.keys() - {"watch_zones", "ignore_zones"}}


def tuning_beyond(camera: Camera, base: Camera) -> Fields:
    """What must be stored to get from `base` to the camera's tuning: None where the two agree."""
    own = {key: getattr(camera, key) for key in TUNING_KEYS}
    own = {key: None if value == getattr(base, key) else value for key, value in own.items()}
    masks = tuple(mask for mask in camera.privacy_masks if mask not in base.privacy_masks)
    thresholds = dict(sorted(camera.thresholds.items() - base.thresholds.items()))
    return own | {"privacy_masks": masks or None, "thresholds": thresholds or None}


def _validated(build: Callable[[], Camera]) -> Camera:
    try:
        return build()
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        raise UserError(f"{first['loc'][0]}: {problem}") from None


def _detector_sources(settings: Settings, key: str, names: list[str]) -> list[str]:
    """A client never supplies a path: it could make a worker read any folder."""
    known: dict[str, set[str]] = {name: {name} for name in BUILT_IN_DETECTORS}
    for watched in (settings.defaults, *settings.cameras.values()):
        for detector in watched.detectors + watched.shadow:
            if (name := PurePath(detector).name) not in BUILT_IN_DETECTORS:
                known.setdefault(name, set()).add(detector)
    for name in names:
        if name not in known:
            raise UserError(
                f"{key}: {name} is neither built in nor a checkpoint named in the config file "
                f"(an uploaded one is deployed instead); {suggest(name, known)}"
            )
        if len(known[name]) > 1:
            raise UserError(f"{key}: the config has two checkpoints called {name}; rename one")
    return [min(known[name]) for name in names]
