"""/api/v1/arming."""

from typing import Self

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field, model_validator

from oddframe.models.core.errors import suggest
from oddframe.service.alerts.arming import Action, ArmingControl, ArmingView
from oddframe.service.api.auth import Reviewer, Who
from oddframe.service.api.errors import TOO_LARGE, refusals
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.camera import CameraId, Delay
from oddframe.service.config.rules import Name
from oddframe.service.runtime.errors import Conflict, NotFound


class ArmingCommand(BaseModel):
    """What to do with a camera or a group. With neither, it is for all that the caller sees."""

    model_config = ConfigDict(
        extra="forbid", json_schema_extra={"examples": [{"action": "arm", "group": "outside"}]}
    )

    action: Action = Field(description="`schedule` takes back what was set by hand.")
    camera: CameraId | None = None
    group: Name | None = None
    exit_delay_s: Delay | None = Field(
        default=None, strict=True, description="For `arm`, in place of the cameras' own."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.camera and self.group:
            raise ValueError("give `camera` or `group`, not both")
        if self.exit_delay_s is not None and self.action != "arm":
            raise ValueError("`exit_delay_s` is only for the action `arm`; leave it out")
        return self


def arming_routes(arming: ArmingControl, cameras: CameraRegistry) -> APIRouter:
    router = APIRouter(prefix="/arming", tags=["arming"])

    @router.get("", summary="How the cameras and their groups are armed")
    def get_arming(who: Who) -> ArmingView:
        return arming.view(who.sees)

    @router.post("", summary="Arm or disarm by hand", responses=refusals(400, 404, 409) | TOO_LARGE)
    def set_arming(body: ArmingCommand, who: Reviewer) -> ArmingView:
        """It holds until the schedule's next change. An armed camera gets no new exit delay."""
        ids = arming.chosen(who.sees, body.group)
        if body.camera:
            who.require(body.camera)
            if fault := cameras.get(body.camera).fault:
                raise Conflict(f"{body.camera} is not running: {fault}")
            ids = [body.camera]
        elif body.group and not ids:
            names = [each.name for each in arming.view(who.sees).groups]
            remedy = suggest(body.group, names) if names else "give cameras a `group` first"
            raise NotFound(f"there is no such group; {remedy}")
        arming.command(who.name, body.action, ids, body.exit_delay_s)
        return arming.view(who.sees)

    return router
