"""The API's bodies and replies for a camera's settings, derived from `CameraSettings`."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, create_model, field_validator
from pydantic.fields import FieldInfo

from oddframe.service.config.camera import (
    CAMERA_KEYS,
    LOGIN_KEYS,
    TUNING_KEYS,
    CameraId,
    CameraSettings,
)
from oddframe.service.config.source import MAX_LENGTH

M = TypeVar("M", bound=type[BaseModel])
Declaration = tuple[Any, Any]

_PLAIN = r"^[^\x00-\x1f\x7f]*$"
_MAX_CHARS = 200
_URL = Field(description="rtsp://, rtsps://, http://, https:// or `demo:`")

Text = Annotated[str, Field(max_length=_MAX_CHARS, pattern=_PLAIN)]
Secret = Annotated[str, Field(max_length=MAX_LENGTH, json_schema_extra={"writeOnly": True})]


def with_settings(
    keys: Iterable[str], declare: Callable[[FieldInfo], Declaration]
) -> Callable[[M], M]:
    """Gives a model a field for each of these settings, unless it declares that one itself."""

    def extend(model: type[BaseModel]) -> Any:
        schema = CameraSettings.model_fields
        fields: dict[str, Any] = {
            key: declare(schema[key]) for key in keys if key not in model.model_fields
        }
        return create_model(model.__name__, __base__=model, __doc__=model.__doc__, **fields)

    return extend


def as_sent(field: FieldInfo) -> Declaration:
    return field.rebuild_annotation() | None, Field(default=None, description=field.description)


def as_shown(field: FieldInfo) -> Declaration:
    return field.annotation, Field(description=field.description)


def as_shown_or_empty(field: FieldInfo) -> Declaration:
    """For a camera whose settings may not resolve."""
    if (collection := get_origin(field.annotation)) in (tuple, dict):
        return field.annotation, Field(default_factory=collection, description=field.description)
    kind: Any = field.annotation
    return kind | None, Field(default=None, description=field.description)


def _check_literal(sent: Any, value: Any) -> None:
    """A config file has only text, so the schema converts it. JSON has types, and must use them."""
    if isinstance(value, dict):
        for key, each in value.items():
            _check_literal(key, key)
            _check_literal(sent[key], each)
    elif isinstance(value, tuple):
        for each in value:
            _check_literal(each, each)
    elif isinstance(value, str):
        if len(value) > _MAX_CHARS or not re.fullmatch(_PLAIN, value):
            raise ValueError(f"use up to {_MAX_CHARS} characters, and no control characters")
    elif type(value) in (int, float) and isinstance(sent, str | bool):
        raise ValueError("expected a number, without quotes")


class _SettingsBody(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @field_validator("*", mode="wrap")
    @classmethod
    def _literal(cls, sent: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
        value = validate(sent)
        if info.field_name not in LOGIN_KEYS:
            _check_literal(sent, value)
        return value

    def change(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True, exclude={"id"})


class Login(BaseModel):
    """A camera's login, which no reply holds."""

    model_config = ConfigDict(extra="forbid")

    username: Secret | None = None
    password: Secret | None = None


@with_settings(TUNING_KEYS, as_sent)
class TuningChange(_SettingsBody):
    """A change to a camera's tuning. A field that is left out stays; null resets it."""


@with_settings(CAMERA_KEYS, as_sent)
class NewCamera(_SettingsBody, Login):
    """A camera to add. What is left out follows the config's defaults, also when they change."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"id": "yard", "url": "rtsp://192.168.1.20/stream"}]}
    )

    id: CameraId
    url: Annotated[Secret, _URL]


@with_settings(CAMERA_KEYS, as_sent)
class CameraChange(_SettingsBody, Login):
    """A change to a camera. A field that is left out stays; null returns it to the default."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "Back yard"}]})

    url: Annotated[Secret | None, _URL] = None
