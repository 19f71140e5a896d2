"""/api/v1/notifications and /api/v1/mute."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Query
from pydantic import BaseModel, ConfigDict, Field

from oddframe.service.access.principal import Principal
from oddframe.service.api.auth import Admin, Reviewer, Who
from oddframe.service.api.errors import TOO_LARGE, refusals
from oddframe.service.api.paging import Page
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.camera import CameraId
from oddframe.service.notify.delivery import DeliveryResult
from oddframe.service.notify.mutes import MAX_MUTE_MINUTES, Mute
from oddframe.service.notify.notifier import Notifier
from oddframe.service.notify.state import ReceiverState
from oddframe.service.runtime.errors import Forbidden

OneCamera = Annotated[
    str | None,
    Query(min_length=1, max_length=64, description="Leave it out for the mute of all cameras."),
]


Change = Annotated[dict[str, Any], Body(examples=[{"groups": ["outside"], "schedule": None}])]


class NewReceiver(BaseModel):
    """A name, and a receiver's keys as in the config file, but for `ca_file` and `commands`."""

    model_config = ConfigDict(
        extra="allow",
        json_schema_extra={"examples": [{"name": "guards", "apprise": "tgram://TOKEN/CHAT_ID"}]},
    )

    name: str = Field(max_length=64)


class NewMute(BaseModel):
    """A request for a mute."""

    model_config = ConfigDict(extra="forbid")

    minutes: float = Field(gt=0, le=MAX_MUTE_MINUTES, strict=True, description="From now.")
    camera: CameraId | None = Field(default=None, description="Null for all cameras.")


class BegunMute(Mute):
    """A mute that has just begun."""

    replaced: Mute | None = Field(description="The mute of the same cameras that was in force.")


def notification_routes(notifier: Notifier, cameras: CameraRegistry) -> APIRouter:
    router = APIRouter(tags=["notifications"])

    @router.get("/notifications", summary="List the receivers, and how delivery stands")
    def list_receivers() -> Page[ReceiverState]:
        return Page(items=notifier.receivers(), next=None)

    @router.post(
        "/notifications",
        summary="Add a receiver",
        status_code=201,
        responses={**refusals(400, 409), **TOO_LARGE},
    )
    def add_receiver(new: NewReceiver, who: Admin) -> ReceiverState:
        """Its URL, `secret` and `password` are never shown again."""
        return notifier.add(new.name, new.model_extra or {}, who.name)

    @router.patch(
        "/notifications/{name}",
        summary="Change an added receiver",
        responses={**refusals(400, 404, 409), **TOO_LARGE},
    )
    def change_receiver(name: str, change: Change, who: Admin) -> ReceiverState:
        """Null takes a key out. A URL on another server needs its `secret` or `password` anew."""
        return notifier.change(name, change, who.name)

    @router.delete(
        "/notifications/{name}",
        summary="Remove an added receiver",
        status_code=204,
        responses=refusals(404, 409),
    )
    def remove_receiver(name: str, who: Admin) -> None:
        """What waits for it is dropped, and what it has not acknowledged is escalated at once."""
        notifier.remove(name, who.name)

    @router.post(
        "/notifications/{name}/test",
        summary="Send a test notification",
        responses=refusals(404, 409),
    )
    def test_receiver(name: str, who: Admin) -> DeliveryResult:
        """One attempt, at once, even in a silence. Its result becomes the receiver's status."""
        return notifier.test(name, who.name)

    @router.get("/mute", summary="List the mutes in force")
    def list_mutes(who: Who) -> Page[Mute]:
        seen = [m for m in notifier.mutes.listed() if m.camera is None or who.sees(m.camera)]
        return Page(items=seen, next=None)

    @router.put(
        "/mute", summary="Silence notifications", responses={**refusals(400, 404), **TOO_LARGE}
    )
    def put_mute(mute: NewMute, who: Reviewer) -> BegunMute:
        """Scoring and alerts go on. It replaces that camera's earlier mute, and names it."""
        _check_reach(who, mute.camera)
        if mute.camera is not None:
            cameras.get(mute.camera)
        begun, replaced = notifier.mutes.begin(who.name, mute.camera, mute.minutes)
        return BegunMute(**dict(begun), replaced=replaced)

    @router.delete("/mute", summary="End a mute", status_code=204, responses=refusals(404))
    def delete_mute(who: Reviewer, camera: OneCamera = None) -> None:
        """Ending the mute of all cameras leaves those of single cameras."""
        _check_reach(who, camera)
        notifier.mutes.end(who.name, camera)

    return router


def _check_reach(who: Principal, camera: str | None) -> None:
    if camera is not None:
        who.require(camera)
    elif who.cameras is not None:
        raise Forbidden(f"{who.name} sees only some cameras; choose one of them")
