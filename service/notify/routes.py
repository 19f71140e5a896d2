"""/api/v1/notifications and /api/v1/mute."""

from typing import Annotated

from fastapi import APIRouter, Query

from oddframe.service.access.principal import Admin, Reviewer, Who
from oddframe.service.api.errors import TOO_LARGE, refusals
from oddframe.service.api.paging import Page
from oddframe.service.api.role import ApiRole
from oddframe.service.notify.replies import BegunMute, Mute, NewMute, ReceiverState, Trial

OneCamera = Annotated[
    str | None,
    Query(min_length=1, max_length=64, description="Leave it out for the mute of all cameras."),
]


def notify_routes(api: ApiRole) -> APIRouter:
    router = APIRouter(tags=["notifications"])

    @router.get("/notifications", summary="List the receivers, and how delivery stands")
    def list_receivers() -> Page[ReceiverState]:
        return Page(items=api.notify.receivers(), next=None)

    @router.post(
        "/notifications/{name}/test",
        summary="Send a test notification",
        responses=refusals(404, 409),
    )
    def test_receiver(name: str, who: Admin) -> Trial:
        """One attempt, at once, even in a silence. Its result becomes the receiver's status."""
        return api.notify.test(name, who)

    @router.get("/mute", summary="List the mutes in force")
    def list_mutes(who: Who) -> Page[Mute]:
        return Page(items=api.notify.mutes.listed(who), next=None)

    @router.put(
        "/mute", summary="Silence notifications", responses={**refusals(400, 404), **TOO_LARGE}
    )
    def put_mute(mute: NewMute, who: Reviewer) -> BegunMute:
        """Scoring and alerts go on. It replaces that camera's earlier mute, and names it."""
        return api.notify.mutes.begin(who, mute.camera, mute.minutes)

    @router.delete("/mute", summary="End a mute", status_code=204, responses=refusals(404))
    def delete_mute(who: Reviewer, camera: OneCamera = None) -> None:
        """Ending the mute of all cameras leaves those of single cameras."""
        api.notify.mutes.end(who, camera)

    return router
