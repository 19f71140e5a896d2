"""A camera as the API shows it."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field, computed_field

from oddframe.service.alerts.health import CameraCondition
from oddframe.service.api.camera_fields import as_shown, as_shown_or_empty, with_settings
from oddframe.service.api.versions import version_of
from oddframe.service.bus.messages import (
    Assignment,
    CameraStatus,
    DetectorReport,
    InferenceReport,
    ScoreItem,
)
from oddframe.service.cameras.registry import CameraEntry, CameraRegistry
from oddframe.service.config.camera import (
    CAMERA_KEYS,
    LOGIN_KEYS,
    TUNING_KEYS,
    Origin,
    detector_names,
)

_SHOWN_KEYS = tuple(key for key in CAMERA_KEYS if key not in LOGIN_KEYS)


class DeployedView(BaseModel):
    """An uploaded checkpoint on a camera. Until it runs, what it displaces does."""

    checkpoint: str
    shadow: bool
    replaces: str | None
    status: Literal["loading", "learning", "running", "unavailable"]
    detail: str = Field(description="Why it does not run.")


@with_settings(_SHOWN_KEYS, as_shown_or_empty)
class CameraView(BaseModel):
    """A camera's settings, without its login, and how it stands now."""

    id: str
    origin: Origin = Field(
        description="Of any but `api` cameras, only `learning` and `/tuning` can be changed."
    )
    url: str | None = Field(description="Without secrets. Null for viewers.")
    has_login: bool
    deployed: list[DeployedView]
    deployment_heard: bool = Field(description="Whether inference has heard of `deployed`.")
    can_roll_back: bool
    reset_at: datetime | None = Field(description="When its learning was last reset.")
    overridden: list[str] = Field(description="The fields that `/tuning` has laid over its file.")
    status: CameraStatus = Field(description="`online` means that video arrives and is scored.")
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
    entry: CameraEntry, condition: CameraCondition, unreadable: Mapping[str, str], *, admin: bool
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
    return [key for key in TUNING_KEYS if entry.origin != "api" and key in entry.record.settings]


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
