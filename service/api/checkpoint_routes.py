"""/api/v1/checkpoints."""

from asyncio import Lock
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from oddframe.models.checkpoints.checkpoint import CheckpointBundle, Manifest, check_name
from oddframe.service.access.control import AccessControl
from oddframe.service.api.auth import Admin
from oddframe.service.api.camera_schemas import Text
from oddframe.service.api.errors import TOO_LARGE, refusals
from oddframe.service.api.paging import DEFAULT_PAGE, Cursor, Limit, Page, page_by_key
from oddframe.service.cameras.deployments import Deployments
from oddframe.service.config.camera import CameraId
from oddframe.service.config.settings import MAX_CAMERAS
from oddframe.service.store.checkpoints import Upload

# Any content type is taken, and this is one that generated clients can send.
_ZIP = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


class CheckpointView(BaseModel):
    """An uploaded checkpoint."""

    id: str = Field(description="`name@version`. Its scores and alerts name this as the detector.")
    name: str
    version: int
    size_bytes: int
    uploaded_at: datetime
    manifest: Manifest
    cameras: list[str] = Field(description="Those that use it, in shadow too.")


class DeployRequest(BaseModel):
    """A request to give a checkpoint to cameras."""

    model_config = ConfigDict(
        extra="forbid", json_schema_extra={"examples": [{"cameras": ["yard"], "shadow": True}]}
    )

    cameras: list[CameraId] = Field(min_length=1, max_length=MAX_CAMERAS)
    shadow: bool = Field(default=False, description="Score, but open no alert.")
    replaces: Text | None = Field(
        default=None, description="A detector that stops once this one is live, such as `events`."
    )


def checkpoint_routes(deployments: Deployments, access: AccessControl) -> APIRouter:
    router = APIRouter(prefix="/checkpoints", tags=["checkpoints"])
    unpacking = Lock()

    def view(upload: Upload) -> CheckpointView:
        return CheckpointView(
            id=upload.id,
            name=upload.name,
            version=upload.version,
            size_bytes=upload.size_bytes,
            uploaded_at=upload.uploaded_at,
            manifest=upload.manifest,
            cameras=deployments.users(upload),
        )

    @router.get("", summary="List the uploaded checkpoints, by name and version")
    def list_checkpoints(
        limit: Limit = DEFAULT_PAGE, cursor: Cursor = None
    ) -> Page[CheckpointView]:
        uploads, more = page_by_key(deployments.uploads(), _position, limit, cursor)
        return Page(items=[view(upload) for upload in uploads], next=more)

    @router.post(
        "",
        summary="Upload a checkpoint, as a zip archive of its folder",
        status_code=201,
        responses={
            200: {"model": CheckpointView, "description": "It is the latest version already"}
        }
        | refusals(409)
        | TOO_LARGE,
        openapi_extra={"requestBody": {"required": True, "content": _ZIP}},
    )
    async def upload_checkpoint(
        name: Annotated[str, AfterValidator(check_name), Query()],
        request: Request,
        response: Response,
        who: Admin,
    ) -> CheckpointView:
        """Under a name that exists it becomes the next version, and the earlier ones stay."""
        archive = await request.body()
        # Checking takes several times its size in memory.
        async with unpacking:
            bundle = await run_in_threadpool(CheckpointBundle.unzip, archive)
            upload, new = await run_in_threadpool(deployments.upload, name, bundle)
        if new:
            await run_in_threadpool(access.audit, who, "checkpoint.upload", upload.id)
        response.status_code = 201 if new else 200
        response.headers["Location"] = f"/api/v1/checkpoints/{upload.id}"
        return view(upload)

    @router.get("/{id}", summary="Get a checkpoint", responses=refusals(404))
    def get_checkpoint(id: str) -> CheckpointView:
        """A name alone means its latest version."""
        return view(deployments.get(id))

    @router.delete(
        "/{id}", summary="Delete an unused version", status_code=204, responses=refusals(404, 409)
    )
    def delete_checkpoint(id: str, who: Admin) -> None:
        deployments.delete(id)
        access.audit(who, "checkpoint.delete", id)

    @router.post(
        "/{id}/deploy",
        summary="Give a checkpoint to cameras, or promote it from shadow",
        status_code=202,
        responses=refusals(400, 404) | TOO_LARGE,
    )
    def deploy_checkpoint(id: str, body: DeployRequest, who: Admin) -> CheckpointView:
        """Each camera's `deployed` then says whether it runs. Until it does, the old one does."""
        upload = deployments.deploy(id, body.cameras, body.shadow, body.replaces)
        how = " in shadow" * body.shadow + f", replacing {body.replaces}" * bool(body.replaces)
        access.audit(who, "checkpoint.deploy", upload.id + how, *sorted({*body.cameras}))
        return view(upload)

    return router


def _position(upload: Upload) -> str:
    return f"{upload.name}@{upload.version:09}"
