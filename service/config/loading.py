"""Settings from their three places. An option beats a variable, and a variable beats the file."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from oddframe.models.core.errors import UserError, suggest
from oddframe.models.core.settings import BUILT_IN_DETECTORS, NO_OBJECT_MODEL
from oddframe.service.config.camera import (
    CAMERA_KEYS,
    LOGIN_KEYS,
    Camera,
    CameraDefaults,
    check_camera_id,
)
from oddframe.service.config.document import ConfigDocument, KeyPath, beside, section, validated
from oddframe.service.config.receiver_loading import read_receivers
from oddframe.service.config.settings import MAX_CAMERAS, Settings
from oddframe.service.config.source import DEMO

PREFIX = "ODDFRAME_"
_SECTIONS = ("defaults", "cameras", "notifications")
PLAIN_KEYS = tuple(key for key in Settings.model_fields if key not in _SECTIONS)


def load_settings(
    config: Path | None,
    environ: Mapping[str, str],
    options: Mapping[str, Any] | None = None,
    sources: Sequence[str] = (),
    *,
    unopened: str | None = None,
) -> Settings:
    """Raises `UserError` naming the place, the key and the remedy, and never a password.

    The camera `unopened` is read for its settings alone, so it needs no source.
    """
    document = None if config is None else ConfigDocument(config, environ)
    settings = _plain(document, environ, options)
    settings = settings.model_copy(update={"defaults": CameraDefaults(timezone=settings.timezone)})
    if document is not None:
        settings = _with_file_cameras(settings, document, unopened)
        receivers = read_receivers(document, settings.timezone, sends=settings.runs("api"))
        settings = settings.model_copy(update={"notifications": receivers})
    return _with_sources(settings, sources)


def load_plain_settings(
    config: Path | None, environ: Mapping[str, str], options: Mapping[str, Any]
) -> Settings:
    """Without the cameras, whose files a client of the service need not have."""
    return _plain(None if config is None else ConfigDocument(config, environ), environ, options)


def _plain(
    document: ConfigDocument | None, environ: Mapping[str, str], options: Mapping[str, Any] | None
) -> Settings:
    in_file = {} if document is None else _file_values(document)
    variables = {key: value for key in PLAIN_KEYS if (value := environ.get(PREFIX + key.upper()))}
    given = {key: value for key, value in (options or {}).items() if value is not None}

    def blame(keys: KeyPath, problem: str) -> UserError:
        key = str(keys[0])
        if key in given:
            return UserError(f"--{key.replace('_', '-')}: {problem}")
        if key in variables or document is None:
            return UserError(f"{PREFIX}{key.upper()}: {problem}")
        return document.error(keys, problem)

    values: dict[str, Any] = {}
    for layer in ({key: in_file[key] for key in PLAIN_KEYS if key in in_file}, variables, given):
        for key in ("token", "metrics_token"):
            if f"{key}_file" in layer:
                values.pop(key, None)
        values |= layer
    settings = validated(lambda: Settings(**values), (), blame)
    if settings.role != "all" and settings.redis is None:
        raise blame(("role",), "separate roles talk through Redis; add --redis redis://HOST:6379")
    if settings.redis and settings.processes not in ("auto", 1):
        raise blame(("processes",), "with Redis each replica is one process; start more replicas")
    return settings


def _file_values(document: ConfigDocument) -> dict[str, Any]:
    # As in compose files, `x-` keys are a place for YAML anchors.
    values = {key: value for key, value in document.values.items() if not key.startswith("x-")}
    values = section(document, (), values, Settings.model_fields, _misplaced)
    for key, value in values.items():
        if not isinstance(value, str):
            continue
        path = beside(document, value)
        is_path = value.startswith((".", "~")) or _is(Path.exists, path)
        is_model = key in ("backbone", "object_model", "search_model") and value != NO_OBJECT_MODEL
        if key.endswith(("_dir", "_file")) or (is_model and is_path):
            values[key] = str(path)
    return values


def _misplaced(key: str) -> str | None:
    return "belongs to a camera; indent it under one's id" if key in CAMERA_KEYS else None


def _with_file_cameras(
    settings: Settings, document: ConfigDocument, unopened: str | None
) -> Settings:
    fields = _camera_fields(settings, document, ("defaults",), document.values.get("defaults"))
    fields.setdefault("timezone", settings.timezone)
    defaults = validated(lambda: CameraDefaults(**fields), ("defaults",), document.error)
    settings = settings.model_copy(update={"defaults": defaults})
    listed = document.values.get("cameras") or {}
    if not isinstance(listed, dict):
        raise document.error(("cameras",), "expected a map by id: `door:`, then `url:` below it")
    if len(listed) > MAX_CAMERAS:
        raise document.error(("cameras",), f"over {MAX_CAMERAS}; split them between installations")
    if unopened in listed:
        own = listed[unopened] if isinstance(listed[unopened], dict) else {}
        kept = {key: value for key, value in own.items() if key not in LOGIN_KEYS}
        listed = listed | {unopened: kept | {"url": DEMO}}
    cameras = {name: _file_camera(settings, document, name, listed[name]) for name in listed}
    return settings.model_copy(update={"cameras": cameras})


def _file_camera(settings: Settings, document: ConfigDocument, name: str, values: Any) -> Camera:
    keys = ("cameras", name)
    if (problem := _misplaced(name)) and not isinstance(values, dict):
        raise document.error(keys, problem)
    try:
        check_camera_id(name)
    except ValueError as error:
        raise document.error(keys, str(error)) from None
    values = {"url": values} if isinstance(values, str) else values
    fields = _camera_fields(settings, document, keys, values)
    camera = validated(lambda: settings.defaults.camera(id=name, **fields), keys, document.error)
    try:
        return _located(camera, document.path.absolute().parent, settings)
    except UserError as error:
        raise document.error((*keys, "url"), str(error)) from None


def _camera_fields(
    settings: Settings, document: ConfigDocument, keys: KeyPath, values: Any
) -> dict[str, Any]:
    known = CameraDefaults.model_fields if keys == ("defaults",) else CAMERA_KEYS
    fields = section(document, keys, values, known, _misplaced)
    needed = settings.runs("inference") and fields.get("node") in (None, settings.node)
    if isinstance(fields.get("prompts"), str):
        fields["prompts"] = [fields["prompts"]]
    for key in ("detectors", "shadow"):
        if isinstance(fields.get(key), str):
            fields[key] = [name.strip() for name in fields[key].split(",")]
        detectors = fields.get(key)
        for number, name in enumerate(detectors if isinstance(detectors, list) else ()):
            if isinstance(name, str) and name not in BUILT_IN_DETECTORS:
                try:
                    fields[key][number] = _checkpoint(document, name, needed_here=needed)
                except UserError as error:
                    raise document.error((*keys, key, number), str(error)) from None
    return fields


def _checkpoint(document: ConfigDocument, name: str, *, needed_here: bool) -> str:
    """Only the machine that runs inference needs to have the folder."""
    folder = beside(document, name)
    if "/" in name and not needed_here:
        return str(folder)
    if not name or not _is(Path.is_dir, folder):
        raise UserError(
            f"{name} is neither a detector nor a checkpoint folder; "
            f"{suggest(name, BUILT_IN_DETECTORS)}"
            + ("" if needed_here else f" (write a folder that only a worker has as ./{name})")
        )
    from oddframe.models.detectors.vetting import vet

    vet(folder)
    return str(folder)


def _with_sources(settings: Settings, sources: Sequence[str]) -> Settings:
    cameras = dict(settings.cameras)
    free_ids = (f"cam{n}" for n in range(1, 2 * MAX_CAMERAS) if f"cam{n}" not in cameras)
    if len(cameras) + len(sources) > MAX_CAMERAS:
        raise UserError(f"over {MAX_CAMERAS} cameras; split them between installations")
    for number, (url, name) in enumerate(zip(sources, free_ids, strict=False), start=1):
        try:
            if url.lower().endswith((".yml", ".yaml")):
                raise UserError("this looks like a config file; put --config before it")
            camera = settings.defaults.camera(id=name, url=url, numbered=True)
            cameras[name] = _located(camera, Path.cwd(), settings)
        except UserError as error:
            raise UserError(f"source {number}: {error}") from None
        except ValidationError:
            raise UserError(f"source {number} is too long to be a URL") from None
    return settings.model_copy(update={"cameras": cameras})


def _located(camera: Camera, folder: Path, settings: Settings) -> Camera:
    """Checks the source, and makes a file's path absolute."""
    source = camera.source()
    if source.kind != "file":
        return camera
    path = folder / source.target
    opened_here = settings.role == "all" and camera.node in (None, settings.node)
    if opened_here and not _is(Path.is_file, path):
        raise UserError(f"there is no file {path}; a camera's URL starts with rtsp:// or http://")
    return Camera(**camera.model_dump(exclude={"key", "address", "view_key"}) | {"url": str(path)})


def _is(test: Callable[[Path], bool], path: Path) -> bool:
    try:
        return test(path)
    except OSError:
        return False
