"""Holds what a file proposes to what a camera may be."""

import re
from dataclasses import replace
from unicodedata import normalize

from pydantic import ValidationError

from oddframe.models.core.errors import UserError
from oddframe.service.config.camera import CameraSettings
from oddframe.service.config.settings import MAX_CAMERAS
from oddframe.service.importing.proposal import REFERENCE, Proposal

_MAX_NAME = 200


def check_count(cameras: int, name: str) -> None:
    if cameras > MAX_CAMERAS:
        raise UserError(f"{name} has over {MAX_CAMERAS:,} cameras, the limit of a site. Split it.")


def plain_name(text: str) -> str:
    """As a group, a zone or a rule may be called."""
    return re.sub(r"[^\w .-]+", "-", normalize("NFC", text)).lstrip(" .-")[:54].rstrip(" -") or "1"


def checked(camera: Proposal) -> Proposal:
    """With a `problem` if its address is not valid, and without the settings that are not."""
    # A stream may be named by its URL, password and all.
    name, id = (
        "" if re.search(r"://|:\S*@", text[:4096]) else text for text in (camera.name, camera.id)
    )
    name = re.sub(r"[\s\x00-\x1f\x7f\ud800-\udfff]+", " ", normalize("NFC", name[:_MAX_NAME]))
    camera = replace(camera, name=name.strip(), id=id[:_MAX_NAME])
    if camera.problem:
        return camera
    stand_in = "rtsp://host" if REFERENCE.fullmatch(camera.url) else "1"
    try:
        source = camera.filled(dict.fromkeys(camera.variables, stand_in)).source()
    except UserError as error:
        return replace(camera, problem=str(error))
    if not (camera.name or camera.id or camera.variables or source.kind == "demo"):
        camera = replace(camera, name=source.address[0])
    return _with_valid_settings(camera)


def _with_valid_settings(camera: Proposal) -> Proposal:
    try:
        CameraSettings(**camera.fields())
    except ValidationError as failure:
        error = failure.errors(include_input=False)[0]
        key, cause = error["loc"][0], error["msg"].removeprefix("Value error, ")
        if key not in camera.settings:
            return replace(camera, problem=f"{key}: {cause}")
        settings = {other: value for other, value in camera.settings.items() if other != key}
        notes = (*camera.notes, f"without its {key}: {cause}")
        return _with_valid_settings(replace(camera, settings=settings, notes=notes))
    return camera
