"""/api/v1/cameras, with each camera's tuning and scores."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from oddframe.service.access.principal import Principal
from oddframe.service.api.camera_fields import CameraChange, NewCamera, TuningChange
from oddframe.service.api.camera_view import CameraView, Tuning, camera_view, tuning_view
from oddframe.service.api.errors import TOO_LARGE, refusals
from oddframe.service.api.paging import DEFAULT_PAGE, Cursor, Limit, Page, TimeWindow, to_cursor
from oddframe.service.api.rights import Admin, Who
from oddframe.service.api.role import ApiRole
from oddframe.service.api.versions import Version, versioned_write
from oddframe.service.cameras.registry import CameraEntry
from oddframe.service.cameras.resolving import Fields
from oddframe.service.config.camera import LOGIN_KEYS, TUNING_KEYS
from oddframe.service.store.scores import StoredScore


def camera_routes(api: ApiRole) -> APIRouter:
    router = APIRouter(prefix="/cameras", tags=["cameras"])

    def view(entry: CameraEntry, *, admin: bool = True) -> CameraView:
        condition = api.health.condition(entry.id)
        return camera_view(entry, condition, api.deployments.unreadable, admin=admin)

    def changed(id: str, who: Principal, action: str, subject: str = "") -> CameraView:
        api.access.audit(who, f"camera.{action}", subject or id, id)
        return view(api.directory.get(id))

    def tune(id: str, change: Fields, version: Version, who: Principal, action: str) -> Tuning:
        with versioned_write(version, lambda: tuning_view(api.directory, id).version):
            api.directory.tune(id, change)
        api.access.audit(who, f"camera.{action}", ", ".join(sorted(change)), id)
        return tuning_view(api.directory, id)

    @router.get("", summary="List the cameras, by id")
    def list_cameras(
        who: Who, limit: Limit = DEFAULT_PAGE, cursor: Cursor = None
    ) -> Page[CameraView]:
        ids = [id for id in api.directory.ids() if id > (cursor or "") and who.sees(id)]
        entries = filter(None, map(api.directory.find, ids[:limit]))
        more = ids[limit - 1] if len(ids) > limit else None
        return Page(items=[view(entry, admin=who.admin) for entry in entries], next=more)

    @router.post(
        "", summary="Add a camera", status_code=201, responses=refusals(400, 409) | TOO_LARGE
    )
    def add_camera(body: NewCamera, response: Response, who: Admin) -> CameraView:
        entry = api.directory.add(body.id, body.change())
        api.health.restart(entry.id)
        response.headers["Location"] = f"/api/v1/cameras/{entry.id}"
        return changed(entry.id, who, "add")

    @router.get("/{id}", summary="Get a camera", responses=refusals(404))
    def get_camera(id: str, who: Who) -> CameraView:
        who.require(id)
        return view(api.directory.get(id), admin=who.admin)

    @router.patch(
        "/{id}", summary="Change a camera", responses=refusals(400, 404, 409, 412) | TOO_LARGE
    )
    def change_camera(
        id: str, body: CameraChange, who: Admin, version: Version = None
    ) -> CameraView:
        """`***` in `url` keeps the secret that it stands for. A `url` with another scheme, host or
        port gets no stored login or secret: send them again."""
        change = body.change()
        with versioned_write(version, lambda: view(api.directory.get(id)).version):
            before = api.directory.get(id).camera
            after = api.directory.change(id, change).camera
        if not (before and after) or any(
            getattr(before, key) != getattr(after, key) for key in LOGIN_KEYS
        ):
            api.health.restart(id)
        if before and after and before.address != after.address:
            api.wall.forget(id)
        # The names alone: a value may be a password.
        return changed(id, who, "change", ", ".join(sorted(change)))

    @router.get(
        "/{id}/tuning",
        summary="A camera's zones, masks, prompts and sensitivity",
        responses=refusals(404, 409),
    )
    def get_tuning(id: str, who: Who) -> Tuning:
        who.require(id)
        return tuning_view(api.directory, id)

    @router.patch(
        "/{id}/tuning",
        summary="Change those, wherever the camera was defined",
        responses=refusals(400, 404, 409, 412) | TOO_LARGE,
    )
    def change_tuning(id: str, body: TuningChange, who: Admin, version: Version = None) -> Tuning:
        """`privacy_masks` add to those of `base`, and `thresholds` merge with them by detector."""
        return tune(id, body.change(), version, who, "tune")

    @router.delete("/{id}/tuning", summary="Reset all of those", responses=refusals(404, 409, 412))
    def reset_tuning(id: str, who: Admin, version: Version = None) -> Tuning:
        return tune(id, dict.fromkeys(TUNING_KEYS), version, who, "untune")

    @router.post(
        "/{id}/reset",
        summary="Make a camera learn afresh",
        status_code=202,
        responses=refusals(404),
    )
    def reset_camera(id: str, who: Admin) -> CameraView:
        """Forgets what `scene` has learned, the thresholds and the tamper reference."""
        api.directory.reset(id)
        return changed(id, who, "reset")

    @router.post(
        "/{id}/rollback",
        summary="Undo the latest change to a camera's deployed checkpoints",
        status_code=202,
        responses=refusals(404, 409),
    )
    def roll_back_camera(id: str, who: Admin) -> CameraView:
        api.deployments.roll_back(id)
        return changed(id, who, "rollback")

    @router.delete(
        "/{id}/checkpoints/{checkpoint}",
        summary="Take a deployed checkpoint from a camera",
        status_code=202,
        responses=refusals(404),
    )
    def withdraw_checkpoint(id: str, checkpoint: str, who: Admin) -> CameraView:
        """The configured detector that it stood in for comes back."""
        api.deployments.withdraw(id, checkpoint)
        return changed(id, who, "withdraw", checkpoint)

    @router.delete(
        "/{id}", summary="Remove a camera", status_code=204, responses=refusals(404, 409)
    )
    def remove_camera(id: str, who: Admin) -> None:
        """Its name, masks and alerts stay, and so do its scores until they are too old. If a later
        camera takes its id, they move to a retired id such as `yard~1`."""
        api.directory.remove(id)
        api.wall.forget(id)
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
