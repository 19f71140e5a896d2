"""/api/v1/cameras, with each camera's scores."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from oddframe.models.errors import UserError
from oddframe.models.settings import Polygon
from oddframe.service.alerts.health import Condition
from oddframe.service.api.camera_fields import CameraChange, NewCamera
from oddframe.service.api.directory import Entry, Origin
from oddframe.service.api.errors import refusals
from oddframe.service.api.paging import DEFAULT_PAGE, Cursor, Limit, Page, TimeWindow, to_cursor
from oddframe.service.api.role import ApiRole
from oddframe.service.config.camera import detector_names
from oddframe.service.ingest.source import Source
from oddframe.service.messages import CameraStatus, Control, DetectorReport, Learning, ScoreItem
from oddframe.service.store.scores import StoredScore

_TOO_LARGE = {413: {"description": "The body is too large"}}


class CameraView(BaseModel):
    """A camera's settings, without its login, and how it stands now."""

    id: str
    name: str | None
    origin: Origin = Field(
        description="Of any but `api` cameras, only `learning` can be changed here."
    )
    url: str | None = Field(description="Without secrets. Null if only a worker knows it.")
    has_login: bool
    detectors: list[str]
    prompts: list[str]
    thresholds: dict[str, float] = Field(description="Fixed ones. Scores carry the one in force.")
    false_alerts_per_day: float | None
    learning: Learning | None
    reset_at: datetime | None = Field(description="When its learning was last reset.")
    watch_zones: tuple[Polygon, ...]
    ignore_zones: tuple[Polygon, ...]
    privacy_masks: tuple[Polygon, ...]
    status: CameraStatus = Field(description="`online` means that video arrives and is scored.")
    tamper: str | None = Field(description="The label of its open tamper alert.")
    detail: str = Field(description="Why the camera is not online, or how it is tampered with.")
    width: int | None
    height: int | None
    codec: str | None
    detector_reports: list[DetectorReport] = Field(description="Empty while inference is silent.")
    latest_scores: list[ScoreItem] = Field(description="One a detector, and only while fresh.")


def camera_routes(api: ApiRole) -> APIRouter:
    router = APIRouter(prefix="/cameras", tags=["cameras"])

    def view(entry: Entry) -> CameraView:
        return _view(entry, api.controls.of(entry.id), api.health.condition(entry.id))

    @router.get("", summary="List the cameras, by id")
    def list_cameras(limit: Limit = DEFAULT_PAGE, cursor: Cursor = None) -> Page[CameraView]:
        ids = [id for id in api.directory.ids() if id > (cursor or "")]
        entries = filter(None, map(api.directory.find, ids[:limit]))
        more = ids[limit - 1] if len(ids) > limit else None
        return Page(items=[view(entry) for entry in entries], next=more)

    @router.post(
        "", summary="Add a camera", status_code=201, responses=refusals(400, 409) | _TOO_LARGE
    )
    def add_camera(body: NewCamera, response: Response) -> CameraView:
        entry = api.directory.add(body.id, body.model_dump(exclude={"id"}))
        # A config file may once have had this id.
        api.controls.change(entry.id, learning=None)
        api.health.restart(entry.id)
        api.cameras_changed()
        response.headers["Location"] = f"/api/v1/cameras/{entry.id}"
        return view(entry)

    @router.get("/{id}", summary="Get a camera", responses=refusals(404))
    def get_camera(id: str) -> CameraView:
        return view(api.directory.get(id))

    @router.patch(
        "/{id}", summary="Change a camera", responses=refusals(400, 404, 409) | _TOO_LARGE
    )
    def change_camera(id: str, body: CameraChange) -> CameraView:
        """A `url` with another scheme, host or port drops the stored login: send it again."""
        entry = before = api.directory.get(id)
        change = body.model_dump(exclude_unset=True)
        if before.origin != "api" and change.keys() == {"learning"}:
            api.controls.change(id, **change)
        else:
            entry = api.directory.change(id, change)
        if _source(entry) != _source(before):
            api.health.restart(id)
        api.cameras_changed()
        return view(entry)

    @router.post(
        "/{id}/reset",
        summary="Make a camera learn afresh",
        status_code=202,
        responses=refusals(404),
    )
    def reset_camera(id: str) -> CameraView:
        """Forgets what `scene` has learned, the thresholds and the tamper reference."""
        entry = api.directory.get(id)
        api.controls.reset(id)
        api.cameras_changed()
        return view(entry)

    @router.delete(
        "/{id}", summary="Remove a camera", status_code=204, responses=refusals(404, 409)
    )
    def remove_camera(id: str) -> None:
        """Its alerts stay, and its scores stay until they are too old."""
        api.directory.remove(id)
        api.controls.forget(id)
        api.cameras_changed()

    @router.get("/{id}/scores", summary="List a camera's scores", responses=refusals(404))
    def list_scores(
        id: str, window: TimeWindow, detector: Annotated[str | None, Query(max_length=200)] = None
    ) -> Page[StoredScore]:
        """Time that was not scored has no item: a gap is a hole, never a zero."""
        if not api.scores.knows(id):
            api.directory.get(id)
        scores, more = api.scores.page(id, detector or None, window)
        return Page(items=scores, next=to_cursor(more))

    return router


def _source(entry: Entry) -> Source | None:
    with suppress(UserError):
        return entry.camera.source() if entry.camera else None
    return None


def _view(entry: Entry, control: Control, condition: Condition) -> CameraView:
    camera, source, ingest = entry.camera, _source(entry), condition.ingest
    return CameraView(
        id=entry.id,
        name=camera.name if camera else None,
        origin=entry.origin,
        url=camera.view if camera else None,
        has_login=source.has_login if source else False,
        detectors=detector_names(camera.detectors) if camera else [],
        prompts=list(camera.prompts) if camera else [],
        thresholds=camera.thresholds if camera else {},
        false_alerts_per_day=camera.false_alerts_per_day if camera else None,
        learning=control.learning or (camera.learning if camera else None),
        reset_at=datetime.fromtimestamp(control.reset_at_s, UTC) if control.reset_at_s else None,
        watch_zones=camera.watch_zones if camera else (),
        ignore_zones=camera.ignore_zones if camera else (),
        privacy_masks=camera.privacy_masks if camera else (),
        status=condition.status,
        tamper=condition.tamper,
        detail=condition.detail,
        width=ingest.width if ingest else None,
        height=ingest.height if ingest else None,
        codec=ingest.codec if ingest else None,
        detector_reports=list(condition.inference.detectors) if condition.inference else [],
        latest_scores=list(condition.scores),
    )
