"""/api/v1/imports, and copying a camera's settings to a group.

The server keeps nothing between a preview and the import: the client sends the file again. That is
how cameras get passwords that no reply has held.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import APIRouter
from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from oddframe.models.core.errors import UserError
from oddframe.service.access.control import AccessControl
from oddframe.service.access.principal import Principal
from oddframe.service.alerts.health import HealthTracker
from oddframe.service.api.auth import Admin
from oddframe.service.api.camera_routes import versioned_write
from oddframe.service.api.camera_schemas import Secret, Text
from oddframe.service.api.errors import TOO_LARGE, refusals
from oddframe.service.cameras.copying import Part, copy_settings, members
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.camera import Camera, CameraId
from oddframe.service.config.rules import Name
from oddframe.service.config.settings import MAX_CAMERAS
from oddframe.service.importing.files import read_cameras
from oddframe.service.importing.preview import ProposedCamera, preview
from oddframe.service.importing.proposal import Imported, Proposal
from oddframe.service.runtime.errors import Conflict
from oddframe.service.runtime.request_limit import RequestLimit

MAX_IMPORTS = 2


class CameraFile(BaseModel):
    """A spreadsheet of cameras, or Frigate's or go2rtc's config."""

    model_config = ConfigDict(extra="forbid")

    name: Text = Field(description="The file's name, with its ending.")
    content: Base64Bytes = Field(
        description="Up to 1 MB, in base64.", json_schema_extra={"writeOnly": True}
    )
    variables: dict[Text, Secret] = Field(
        default_factory=dict,
        max_length=4 * MAX_CAMERAS,
        description="Values for the preview's `variables`. The server's own are never read.",
    )


class ImportPreview(BaseModel):
    """What importing a file would add."""

    cameras: list[ProposedCamera]
    notes: list[str] = Field(description="What is not carried over, besides each camera's notes.")
    variables: list[str] = Field(description="Those that the file uses and does not define.")


class Choice(BaseModel):
    """A camera of the preview."""

    model_config = ConfigDict(extra="forbid")

    index: int = Field(ge=0, strict=True, description="Its place in `cameras`, from 0.")
    id: CameraId


class ImportRequest(CameraFile):
    """The file of a preview, and which of its cameras to add."""

    cameras: list[Choice] = Field(min_length=1, max_length=MAX_CAMERAS)


class Outcome(BaseModel):
    """What became of one camera."""

    id: str
    problem: str = Field(default="", description="Why nothing was done to it, or empty.")


class CopyRequest(BaseModel):
    """Which settings go to which group."""

    model_config = ConfigDict(extra="forbid")

    group: Name
    settings: list[Part] = Field(
        min_length=1,
        max_length=16,
        description="`sensitivity` is the alert rate and fixed thresholds. `arming` is the time "
        "zone, schedule, delays and usual hours.",
    )


class CopyOutcome(Outcome):
    """What one camera of the group was given."""

    changed: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list, description="What it was not given, and why.")


class Outcomes(BaseModel):
    """In the order of the request. One camera's problem does not stop the others."""

    cameras: list[Outcome]


class CopyOutcomes(BaseModel):
    """By id. One camera's problem does not stop the others."""

    cameras: list[CopyOutcome]


def import_routes(
    cameras: CameraRegistry, health: HealthTracker, access: AccessControl
) -> APIRouter:
    router = APIRouter(tags=["cameras"], responses=refusals(400) | TOO_LARGE)
    limit = RequestLimit(MAX_IMPORTS, "imports")

    @contextmanager
    def reading(file: CameraFile) -> Iterator[Imported]:
        with limit:
            yield read_cameras(file.content, file.name)

    def add(id: str, camera: Proposal, who: Principal) -> Outcome:
        if camera.obstacle:
            return Outcome(id=id, problem=camera.obstacle)
        try:
            cameras.add(id, camera.fields())
        except UserError as error:
            return Outcome(id=id, problem=str(error))
        health.restart(id)
        access.audit(who, "camera.import", id, id)
        return Outcome(id=id)

    def copy(source: Camera, id: str, parts: list[Part], who: Principal) -> CopyOutcome:
        try:
            changed, notes = copy_settings(cameras, source, id, parts)
        except UserError as error:
            return CopyOutcome(id=id, problem=str(error))
        if changed:
            access.audit(who, "camera.copy", f"{', '.join(changed)} from {source.id}", id)
        return CopyOutcome(id=id, changed=changed, notes=notes)

    @router.post("/imports/preview", summary="List the cameras in a file, and add none")
    def preview_import(body: CameraFile) -> ImportPreview:
        with reading(body) as imported:
            usable = [camera for camera in imported.cameras if not camera.problem]
            return ImportPreview(
                cameras=preview(
                    [each.filled(body.variables) for each in imported.cameras], cameras
                ),
                notes=imported.notes,
                variables=list(dict.fromkeys(name for each in usable for name in each.variables)),
            )

    @router.post("/imports", summary="Add cameras from a file")
    def import_cameras(body: ImportRequest, who: Admin) -> Outcomes:
        with reading(body) as imported, cameras.batch():
            found = [camera.filled(body.variables) for camera in imported.cameras]
            if max(choice.index for choice in body.cameras) >= len(found):
                raise UserError(f"cameras: the file has only {len(found)}; preview it again")
            return Outcomes(cameras=[add(each.id, found[each.index], who) for each in body.cameras])

    @router.post(
        "/cameras/{id}/copy",
        summary="Copy a camera's settings to a group",
        responses=refusals(404, 409),
    )
    def copy_to_group(id: str, body: CopyRequest, who: Admin) -> CopyOutcomes:
        """Never its address, login, name, detectors, zones, lines or masks. Rules add to a
        camera's own, and one that names a zone or line needs one of that name there."""
        if (source := cameras.get(id).camera) is None:
            raise Conflict(f"{id} cannot be copied now: {cameras.fault(id)}")
        with versioned_write(None, str), cameras.batch():
            targets = members(cameras, body.group, id)
            return CopyOutcomes(
                cameras=[copy(source, each, body.settings, who) for each in targets]
            )

    return router
