"""What a client may say of a camera, and how that becomes one."""

from contextlib import suppress
from pathlib import PurePath
from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from oddframe.models.errors import UserError
from oddframe.models.settings import BUILT_IN_DETECTORS, MAX_PROMPT_CHARS, MAX_PROMPTS
from oddframe.service.api.hidden_secrets import RETYPE, STARS, with_secrets
from oddframe.service.config.camera import MAX_DETECTORS, AlertRate, Camera, CameraId, suggest
from oddframe.service.config.settings import Settings
from oddframe.service.config.shapes import Shapes
from oddframe.service.ingest.source import MAX_LENGTH, Source, parse_source
from oddframe.service.messages import Learning

Fields = dict[str, Any]

Text = Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]
Secret = Annotated[str, Field(max_length=MAX_LENGTH, json_schema_extra={"writeOnly": True})]
_URL = Field(description="rtsp://, rtsps://, http://, https:// or `demo:`")
_SHAPES = Field(
    description="Each is [[x, y], ...] or [left, top, right, bottom], in shares of the picture."
)


class Login(BaseModel):
    model_config = ConfigDict(extra="forbid")

    username: Secret | None = None
    password: Secret | None = None


class TuningChange(BaseModel):
    """A field that is left out stays; null resets it."""

    model_config = ConfigDict(extra="forbid")

    prompts: list[Annotated[Text, Field(max_length=MAX_PROMPT_CHARS)]] | None = Field(
        default=None, max_length=MAX_PROMPTS
    )
    thresholds: dict[Text, Annotated[float, Field(gt=0, le=1, strict=True)]] | None = Field(
        default=None, max_length=MAX_DETECTORS
    )
    false_alerts_per_day: Annotated[AlertRate, Field(strict=True)] | None = None
    watch_zones: Annotated[Shapes | None, _SHAPES] = None
    ignore_zones: Annotated[Shapes | None, _SHAPES] = None
    privacy_masks: Annotated[Shapes | None, _SHAPES] = None


class _Optional(TuningChange, Login):
    name: Text | None = None
    detectors: list[Text] | None = Field(
        default=None,
        max_length=MAX_DETECTORS,
        description="Built-in detectors, or checkpoints that the config file already names.",
    )
    shadow: list[Text] | None = Field(
        default=None, max_length=MAX_DETECTORS, description="Like `detectors`, but with no alerts."
    )
    learning: Learning | None = None


class NewCamera(_Optional):
    """What is left out follows the config file's defaults, also when they change."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"id": "yard", "url": "rtsp://192.168.1.20/stream"}]}
    )

    id: CameraId
    url: Annotated[Secret, _URL]


class CameraChange(_Optional):
    """A field that is left out stays; null returns it to the default."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "Back yard"}]})

    url: Annotated[Secret | None, _URL] = None


def build_camera(settings: Settings, camera_id: str, fields: Fields) -> Camera:
    """Raises `UserError`, which never holds the password."""
    for key in fields.keys() & {"detectors", "shadow"}:
        fields = fields | {key: _resolve(settings, key, fields[key])}
    try:
        camera = settings.defaults.camera(id=camera_id, origin="api", **fields)
    except ValidationError as error:
        raise first_fault(error) from None
    camera.source()
    return camera


def first_fault(error: ValidationError) -> UserError:
    first = error.errors()[0]
    return UserError(f"{first['loc'][0]}: {first['msg'].removeprefix('Value error, ')}")


def changed(stored: Fields, change: Fields) -> Fields:
    """The fields after a change. A stored login is sent only to the server it was given for."""
    kept = dict(stored)
    if "url" in change and stored:
        if change["url"] is None:
            raise UserError("url: a camera needs one; leave the field out to keep it")
        old, new = source_in(stored), parse_source(change["url"], trusted=False)
        if change["url"] == old.display:
            # The client sent back what it was shown, from which the secrets were taken out.
            change = {name: value for name, value in change.items() if name != "url"}
        elif _server(new) != _server(old) or (new.has_login and urlsplit(new.target).password):
            kept |= {"username": None, "password": None}
        elif new.has_login:
            kept["username"] = None
        if STARS in change.get("url", "") and _server(new) == _server(old):
            change = change | {"url": _unstarred(change["url"], old)}
    if STARS in change.get("url", "") or change.get("password") == STARS:
        raise UserError(RETYPE)
    fields = {name: value for name, value in (kept | change).items() if value is not None}
    return _login_apart(fields)


def _unstarred(url: str, stored: Source) -> str:
    whole = with_secrets(url, stored)
    # In other surroundings a secret might not be recognised, and would be shown.
    if parse_source(whole, trusted=False).display.count(STARS) < url.count(STARS):
        raise UserError(RETYPE)
    return whole


def source_in(fields: Fields) -> Source:
    return parse_source(
        fields["url"], fields.get("username"), fields.get("password"), trusted=False
    )


def _server(source: Source) -> tuple[str, ...]:
    if source.kind == "demo":
        return ()
    return (urlsplit(source.display).scheme, *map(str, source.address))


def _login_apart(fields: Fields) -> Fields:
    """Move a login out of the URL, so that either can later be changed without the other."""
    source = source_in(fields)
    if source.has_login:
        parts = urlsplit(source.target)
        login, _, _ = parts.netloc.rpartition("@")
        apart = fields | {
            "url": source.target.replace(f"{login}@", "", 1),
            "username": unquote(parts.username or ""),
            "password": unquote(parts.password or ""),
        }
        # A login that is not text, such as %FF, can be written only in the URL.
        with suppress(UserError):
            if source_in(apart).target == source.target:
                return apart
    return fields


def _resolve(settings: Settings, key: str, names: list[str]) -> list[str]:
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
