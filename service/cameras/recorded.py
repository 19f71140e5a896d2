"""Cameras that are only recordings: `oddframe replay` made them, and no worker opens them.

One runs as if the config file had it, with the settings of its replay. A live camera that takes
its id is therefore the same camera at a new address: it has its history and what it learned, for
as long as it shows the same view.
"""

from collections.abc import Mapping
from typing import Any

from oddframe.models.core.types import Polygon
from oddframe.service.cameras.identity import drawn_masks
from oddframe.service.config.camera import (
    CAMERA_KEYS,
    EDITABLE_KEYS,
    LOGIN_KEYS,
    Camera,
    CameraDefaults,
)
from oddframe.service.store.cameras import CameraRecord

RECORDED = "it is not watched live; to watch it, add a camera with its id"
URL = "recording:"


def portable_settings(camera: Camera) -> dict[str, Any]:
    """All but where its video comes from."""
    return camera.model_dump(mode="json", include={*CAMERA_KEYS} - {*LOGIN_KEYS, "node"})


def recorded_camera(id: str, settings: Mapping[str, Any]) -> Camera:
    return Camera.model_validate({**settings, "id": id, "url": URL, "origin": "replay"})


def recorded_cameras(records: Mapping[str, CameraRecord]) -> dict[str, Camera]:
    """One that the config has dropped is its recordings again, with the config's last masks."""
    return {
        id: recorded_camera(id, record.replayed.settings | {"privacy_masks": _file_masks(record)})
        for id, record in records.items()
        if record.replayed and not record.removed and record.origin != "api"
    }


def _file_masks(record: CameraRecord) -> list[Polygon]:
    drawn = drawn_masks(record)
    return [mask for mask in record.masks if mask not in drawn]


def inherited_settings(record: CameraRecord) -> dict[str, Any]:
    """What a camera that is added in a recording's place takes over, unless it is given others."""
    if not (record.replayed and record.origin == "replay"):
        return {}
    usual, own = (
        portable_settings(CameraDefaults().camera(id="a", url=URL)),
        record.replayed.settings,
    )
    # Its thresholds may be those of a checkpoint that an added camera lacks.
    keys = own.keys() & {*EDITABLE_KEYS} - {"thresholds"}
    return {key: own[key] for key in keys if own[key] != usual[key]}
