"""A camera's bodies and replies in the API, derived from `CameraSettings`."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from typing import Annotated, Any, Literal, TypeVar, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    computed_field,
    create_model,
    field_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import to_json

from oddframe.models.core.types import Box, FixedObject, ObjectClass
from oddframe.service.alerts.health import CameraCondition
from oddframe.service.bus.messages import (
    CameraStatus,
    DetectorReport,
    InferenceReport,
    ScoreItem,
)
from oddframe.service.cameras.registry import CameraEntry, CameraRegistry
from oddframe.service.config.camera import (
    CAMERA_KEYS,
    EDITABLE_KEYS,
    LOGIN_KEYS,
    TUNING_KEYS,
    Assignment,
    CameraId,
    CameraSettings,
    Origin,
    detector_names,
)
from oddframe.service.config.rules import RuleSettings
from oddframe.service.config.source import MAX_LENGTH

M = TypeVar("M", bound=type[BaseModel])
Declaration = tuple[Any, Any]

_PLAIN = r"^[^\x00-\x1f\x7f]*$"
_MAX_CHARS = 200
_URL = Field(description="rtsp://, rtsps://, http://, https:// or `demo:`")

Text = Annotated[str, Field(max_length=_MAX_CHARS, pattern=_PLAIN)]
Secret = Annotated[str, Field(max_length=MAX_LENGTH, json_schema_extra={"writeOnly": True})]

_SHOWN_KEYS = tuple(key for key in CAMERA_KEYS if key not in LOGIN_KEYS)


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
    elif isinstance(value, RuleSettings):
        for key in sent.keys() & {"for_s", "at_least"}:
            _check_literal(sent[key], getattr(value, key))
    elif isinstance(value, tuple):
        for each in value:
            _check_literal(each, each)
    elif isinstance(value, str):
        if len(value) > _MAX_CHARS or not re.fullmatch(_PLAIN, value):
            raise ValueError(f"use up to {_MAX_CHARS} characters, and no control characters")
    elif type(value) in (int, float) and isinstance(sent, str | bool):
        raise ValueError("expected a number, without quotes")


class _SettingsBody(BaseModel):
    """A request's body that holds camera settings."""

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


class DeployedView(BaseModel):
    """An uploaded checkpoint on a camera. Until it runs, what it displaces does."""

    checkpoint: str
    shadow: bool
    replaces: str | None
    status: Literal["loading", "learning", "running", "unavailable"]
    detail: str = Field(description="Why it does not run.")


class FixedObjectView(BaseModel):
    """A thing that rules and the usual hours leave out for as long as it stands just there.

    It had not moved in a `rule` or `hours` alert that was a false alarm. The newest 32, of a
    camera's last 200 such verdicts, outlast their alerts. Undo, a later `real` verdict on the same
    thing, a reset of learning and `DELETE /cameras/{id}/fixed-objects` remove it.
    """

    kind: ObjectClass = Field(serialization_alias="class")
    box: Box


@with_settings(_SHOWN_KEYS, as_shown_or_empty)
class CameraView(BaseModel):
    """A camera's settings, without its login, and how it stands now."""

    id: str
    origin: Origin = Field(
        description=f"Of any but `api` cameras, only these can be set: {', '.join(EDITABLE_KEYS)}."
    )
    url: str | None = Field(description="Without secrets. Null for viewers.")
    has_login: bool
    deployed: list[DeployedView]
    deployment_heard: bool = Field(description="Whether inference has heard of `deployed`.")
    can_roll_back: bool
    reset_at: datetime | None = Field(description="When its learning was last reset.")
    overridden: list[str] = Field(description="The fields that were set over its file's.")
    fixed_objects: list[FixedObjectView] = Field(description="From false alarms, newest first.")
    status: CameraStatus = Field(
        description="`online`: video arrives and is scored. `degraded`: but its rules cannot run."
    )
    tamper: str | None = Field(description="The label of its open tamper alert.")
    detail: str = Field(
        description="Why it is not online, is tampered with or is not fully watched."
    )
    scored_share: float | None = Field(description="Of the last 50 s. Null before any score.")
    width: int | None
    height: int | None
    codec: str | None
    detector_reports: list[DetectorReport] = Field(description="Empty while inference is silent.")
    latest_scores: list[ScoreItem] = Field(description="One a detector, and only while fresh.")

    @computed_field(description="Changes with its settings. Send it with a change.")  # type: ignore[prop-decorator]
    @property
    def version(self) -> str:
        return version_of(self.url, self.has_login, _values(self, _SHOWN_KEYS))


@with_settings(TUNING_KEYS, as_shown)
class TuningValues(BaseModel):
    """A camera's zones, masks, prompts and sensitivity."""


class Tuning(TuningValues):
    """The tuning in force. `privacy_masks` begin with those of `base`, which cannot be removed."""

    origin: Origin
    base: TuningValues = Field(description="What a reset returns to.")
    overridden: list[str] = Field(description="The fields that do not follow `base`.")
    version: str = Field(description="Changes with these settings. Send it with a change.")


def tuning_view(cameras: CameraRegistry, id: str) -> Tuning:
    base, entry = _values(cameras.base(id), TUNING_KEYS), cameras.get(id)
    now = _values(entry.camera, TUNING_KEYS)
    return Tuning(
        **now,
        origin=entry.origin,
        base=TuningValues(**base),
        overridden=[key for key in now if now[key] != base[key] or key in _overridden(entry)],
        version=version_of(now),
    )


def camera_view(
    entry: CameraEntry,
    condition: CameraCondition,
    unreadable: Mapping[str, str],
    fixed: Sequence[FixedObject],
    *,
    admin: bool,
) -> CameraView:
    """`unreadable` says, by digest, why a deployed checkpoint cannot be sent."""
    camera, record, ingest = entry.camera, entry.record, condition.ingest
    deployed, report = record.deployments[-1], condition.inference
    settings = _shown(entry)
    return CameraView(
        **settings,
        id=entry.id,
        origin=entry.origin,
        url=camera.display if camera and admin else None,
        has_login=camera.source().has_login if camera and camera.display and admin else False,
        deployed=[_deployed(each, report, unreadable.get(each.digest, "")) for each in deployed],
        deployment_heard=report is not None and report.deployed == deployed,
        can_roll_back=len(record.deployments) > 1,
        reset_at=datetime.fromtimestamp(record.reset_at_s, UTC) if record.reset_at_s else None,
        overridden=_overridden(entry),
        fixed_objects=[FixedObjectView(kind=each.kind, box=each.box) for each in fixed],
        status=condition.status,
        tamper=condition.tamper,
        detail=condition.detail if admin else condition.plain_detail,
        scored_share=condition.scored_share,
        width=ingest.width if ingest else None,
        height=ingest.height if ingest else None,
        codec=ingest.codec if ingest else None,
        detector_reports=list(report.detectors) if report else [],
        latest_scores=list(condition.scores),
    )


def _values(model: BaseModel | None, keys: Iterable[str]) -> dict[str, Any]:
    return {key: getattr(model, key) for key in keys}


def _shown(entry: CameraEntry) -> dict[str, Any]:
    if entry.camera is None:
        return {"name": entry.record.name, "privacy_masks": entry.record.masks}
    # A checkpoint's folder is a path on the server.
    names = {key: detector_names(getattr(entry.camera, key)) for key in ("detectors", "shadow")}
    return _values(entry.camera, _SHOWN_KEYS) | names


def _overridden(entry: CameraEntry) -> list[str]:
    return [key for key in EDITABLE_KEYS if entry.origin != "api" and key in entry.record.settings]


def _deployed(assignment: Assignment, report: InferenceReport | None, fault: str) -> DeployedView:
    name, shadow = assignment.checkpoint, assignment.shadow
    stage = DetectorReport(name=name, status="loading", detail="inference has not taken it up yet")
    for each in report.detectors if report else ():
        if (each.name, each.shadow) == (name, shadow):
            stage = each
    lost = fault and stage.status == "loading"
    return DeployedView(
        checkpoint=name,
        shadow=shadow,
        replaces=assignment.replaces,
        status="unavailable" if lost else stage.status,
        detail=fault if lost else stage.detail,
    )


def version_of(*values: object) -> str:
    """A digest, so nothing is stored. Give it only what the reader may see: it can be guessed."""
    return sha256(to_json(values)).hexdigest()[:16]
