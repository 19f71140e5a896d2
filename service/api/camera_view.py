"""A camera as the API shows it."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field, computed_field

from oddframe.models.errors import UserError
from oddframe.models.settings import Polygon
from oddframe.service.api.directory import Entry, Origin
from oddframe.service.api.role import ApiRole
from oddframe.service.api.versions import version_of
from oddframe.service.config.camera import detector_names
from oddframe.service.control import Overrides
from oddframe.service.ingest.source import Source
from oddframe.service.messages import (
    Assignment,
    CameraStatus,
    DetectorReport,
    InferenceReport,
    Learning,
    ScoreItem,
)

_SETTINGS = ("name", "url", "has_login", "detectors", "shadow", "learning", *Overrides.model_fields)


class DeployedView(BaseModel):
    """An uploaded checkpoint on a camera. Until it runs, what it displaces does."""

    checkpoint: str
    shadow: bool
    replaces: str | None
    status: Literal["loading", "learning", "running", "unavailable"]
    detail: str = Field(description="Why it does not run.")


class CameraView(BaseModel):
    """A camera's settings, without its login, and how it stands now."""

    id: str
    name: str | None
    origin: Origin = Field(
        description="Of any but `api` cameras, only `learning` and `/tuning` can be changed."
    )
    url: str | None = Field(
        description="Without secrets. Null for viewers, and if only a worker knows it."
    )
    has_login: bool
    detectors: list[str] = Field(description="As configured; `detector_reports` says what runs.")
    shadow: list[str]
    deployed: list[DeployedView]
    deployment_heard: bool = Field(description="Whether inference has heard of `deployed`.")
    can_roll_back: bool
    prompts: list[str]
    thresholds: dict[str, float] = Field(description="Fixed ones. Scores carry the one in force.")
    false_alerts_per_day: float | None
    learning: Learning | None
    reset_at: datetime | None = Field(description="When its learning was last reset.")
    watch_zones: tuple[Polygon, ...]
    ignore_zones: tuple[Polygon, ...]
    privacy_masks: tuple[Polygon, ...]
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
        return version_of(*(getattr(self, key) for key in _SETTINGS))


def source_of(entry: Entry) -> Source | None:
    with suppress(UserError):
        return entry.camera.source() if entry.camera else None
    return None


def camera_view(api: ApiRole, entry: Entry, *, admin: bool = True) -> CameraView:
    control, condition = api.controls.of(entry.id), api.health.condition(entry.id)
    deployed, report = api.deployments.of(entry.id), condition.inference
    camera, ingest = entry.camera and entry.camera.under(control), condition.ingest
    source = source_of(entry) if admin else None
    return CameraView(
        id=entry.id,
        name=camera.name if camera else None,
        origin=entry.origin,
        url=camera.display if camera and admin else None,
        has_login=source.has_login if source else False,
        detectors=detector_names(camera.detectors) if camera else [],
        shadow=detector_names(camera.shadow) if camera else [],
        deployed=[
            _deployed(each, report, api.deployments.unreadable.get(each.digest, ""))
            for each in deployed
        ],
        deployment_heard=report is not None and report.deployed == deployed,
        can_roll_back=api.deployments.can_roll_back(entry.id),
        prompts=list(camera.prompts) if camera else [],
        thresholds=camera.thresholds if camera else {},
        false_alerts_per_day=camera.false_alerts_per_day if camera else None,
        learning=control.learning or (camera.learning if camera else None),
        reset_at=datetime.fromtimestamp(control.reset_at_s, UTC) if control.reset_at_s else None,
        watch_zones=camera.watch_zones if camera else (),
        ignore_zones=camera.ignore_zones if camera else (),
        privacy_masks=camera.privacy_masks if camera else api.directory.masks(entry.id),
        overridden=[key for key, value in control.overrides if value is not None],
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
