"""/api/v1/cameras, with each camera's scores."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from oddframe.service.access.principal import Admin, Principal, Who
from oddframe.service.api.camera_fields import CameraChange, NewCamera
from oddframe.service.api.camera_view import CameraView, camera_view, source_of
from oddframe.service.api.directory import Entry
from oddframe.service.api.errors import TOO_LARGE, refusals
from oddframe.service.api.paging import DEFAULT_PAGE, Cursor, Limit, Page, TimeWindow, to_cursor
from oddframe.service.api.role import ApiRole
from oddframe.service.api.versions import Version, versioned_write
from oddframe.service.control import Overrides
from oddframe.service.store.scores import StoredScore


def camera_routes(api: ApiRole) -> APIRouter:
    router = APIRouter(prefix="/cameras", tags=["cameras"])

    def changed(entry: Entry, who: Principal, action: str, subject: str = "") -> CameraView:
        api.cameras_changed()
        api.access.audit(who, f"camera.{action}", subject or entry.id, entry.id)
        return camera_view(api, entry)

    @router.get("", summary="List the cameras, by id")
    def list_cameras(
        who: Who, limit: Limit = DEFAULT_PAGE, cursor: Cursor = None
    ) -> Page[CameraView]:
        ids = [id for id in api.directory.ids() if id > (cursor or "") and who.sees(id)]
        entries = filter(None, map(api.directory.find, ids[:limit]))
        more = ids[limit - 1] if len(ids) > limit else None
        return Page(
            items=[camera_view(api, entry, admin=who.admin) for entry in entries], next=more
        )

    @router.post(
        "", summary="Add a camera", status_code=201, responses=refusals(400, 409) | TOO_LARGE
    )
    def add_camera(body: NewCamera, response: Response, who: Admin) -> CameraView:
        entry = api.directory.add(body.id, body.model_dump(exclude={"id"}))
        # A config file may once have had this id.
        api.controls.change(entry.id, learning=None, overrides=Overrides())
        api.deployments.forget(entry.id)
        api.health.restart(entry.id)
        response.headers["Location"] = f"/api/v1/cameras/{entry.id}"
        return changed(entry, who, "add")

    @router.get("/{id}", summary="Get a camera", responses=refusals(404))
    def get_camera(id: str, who: Who) -> CameraView:
        who.require(id)
        return camera_view(api, api.directory.get(id), admin=who.admin)

    @router.patch(
        "/{id}", summary="Change a camera", responses=refusals(400, 404, 409, 412) | TOO_LARGE
    )
    def change_camera(
        id: str, body: CameraChange, who: Admin, version: Version = None
    ) -> CameraView:
        """`***` in `url` keeps the secret that it stands for. A `url` with another scheme, host or
        port gets no stored login or secret: send them again."""
        change = body.model_dump(exclude_unset=True)
        with versioned_write(version, lambda: camera_view(api, api.directory.get(id)).version):
            entry = before = api.directory.get(id)
            if before.origin != "api" and change.keys() == {"learning"}:
                api.controls.change(id, **change)
            else:
                entry = api.directory.change(id, change)
                # A config file that hid this camera may have left overrides, which would win.
                api.controls.override(id, dict.fromkeys(change))
        if source_of(entry) != source_of(before):
            api.health.restart(id)
        if entry.camera and before.camera and entry.camera.view != before.camera.view:
            api.wall.forget(id)
        # The names alone: a value may be a password.
        return changed(entry, who, "change", ", ".join(sorted(change)))

    @router.post(
        "/{id}/reset",
        summary="Make a camera learn afresh",
        status_code=202,
        responses=refusals(404),
    )
    def reset_camera(id: str, who: Admin) -> CameraView:
        """Forgets what `scene` has learned, the thresholds and the tamper reference."""
        entry = api.directory.get(id)
        api.controls.reset(id)
        return changed(entry, who, "reset")

    @router.post(
        "/{id}/rollback",
        summary="Undo the latest change to a camera's deployed checkpoints",
        status_code=202,
        responses=refusals(404, 409),
    )
    def roll_back_camera(id: str, who: Admin) -> CameraView:
        entry = api.directory.get(id)
        api.deployments.roll_back(id)
        return changed(entry, who, "rollback")

    @router.delete(
        "/{id}/checkpoints/{checkpoint}",
        summary="Take a deployed checkpoint from a camera",
        status_code=202,
        responses=refusals(404),
    )
    def withdraw_checkpoint(id: str, checkpoint: str, who: Admin) -> CameraView:
        """The configured detector that it stood in for comes back."""
        entry = api.directory.get(id)
        api.deployments.withdraw(id, checkpoint)
        return changed(entry, who, "withdraw", checkpoint)

    @router.delete(
        "/{id}", summary="Remove a camera", status_code=204, responses=refusals(404, 409)
    )
    def remove_camera(id: str, who: Admin) -> None:
        """Its alerts stay, and its scores stay until they are too old."""
        api.directory.remove(id)
        api.controls.forget(id)
        api.deployments.forget(id)
        api.wall.forget(id)
        api.cameras_changed()
        api.access.audit(who, "camera.remove", id, id)

    @router.get("/{id}/scores", summary="List a camera's scores", responses=refusals(404))
    def list_scores(
        id: str,
        who: Who,
        window: TimeWindow,
        detector: Annotated[str | None, Query(max_length=200)] = None,
    ) -> Page[StoredScore]:
        """Time that was not scored has no item: a gap is a hole, never a zero."""
        who.require(id)
        if not api.scores.knows(id):
            api.directory.get(id)
        scores, more = api.scores.page(id, detector or None, window)
        return Page(items=scores, next=to_cursor(more))

    return router
