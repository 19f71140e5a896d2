"""/api/v1/cameras, with each camera's tuning, scores and certificate."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from oddframe.service.access.control import AccessControl
from oddframe.service.access.principal import Principal
from oddframe.service.alerts.health import HealthTracker
from oddframe.service.api.auth import Admin, Who
from oddframe.service.api.camera_schemas import (
    CameraChange,
    CameraView,
    NewCamera,
    Tuning,
    TuningChange,
    camera_view,
    tuning_view,
)
from oddframe.service.api.errors import TOO_LARGE, refusals
from oddframe.service.api.paging import (
    DEFAULT_PAGE,
    Cursor,
    Limit,
    Page,
    TimeWindow,
    page_by_key,
    to_cursor,
)
from oddframe.service.cameras.certificates import Certificates
from oddframe.service.cameras.deployments import Deployments
from oddframe.service.cameras.registry import CameraEntry, CameraRegistry
from oddframe.service.cameras.resolving import Fields
from oddframe.service.config.camera import LOGIN_KEYS, TUNING_KEYS
from oddframe.service.config.source import tls_server
from oddframe.service.history.wall import Wall
from oddframe.service.runtime.errors import StaleWrite
from oddframe.service.store.fixed_objects import FixedObjectStore
from oddframe.service.store.scores import ScoreStore, StoredScore

Version = Annotated[
    str | None,
    Query(description="The `version` that was read. If the setting has changed since: 412."),
]

# One for all settings: they change seldom, and several routes write the same ones.
_WRITING = Lock()


def camera_routes(
    cameras: CameraRegistry,
    health: HealthTracker,
    deployments: Deployments,
    scores: ScoreStore,
    wall: Wall,
    fixed: FixedObjectStore,
    access: AccessControl,
) -> APIRouter:
    router = APIRouter(prefix="/cameras", tags=["cameras"])

    def view(entry: CameraEntry, *, admin: bool = True) -> CameraView:
        condition = health.condition(entry.id)
        silenced = cameras.fixed_objects(entry.id)
        return camera_view(entry, condition, deployments.unreadable, silenced, admin=admin)

    def forget_fixed(id: str) -> None:
        fixed.forget(cameras.get(id).id)
        cameras.set_fixed_objects(fixed.by_camera())

    def changed(id: str, who: Principal, action: str, subject: str = "") -> CameraView:
        access.audit(who, f"camera.{action}", subject or id, id)
        return view(cameras.get(id))

    def tune(id: str, change: Fields, version: Version, who: Principal, action: str) -> Tuning:
        with versioned_write(version, lambda: tuning_view(cameras, id).version):
            cameras.tune(id, change)
        access.audit(who, f"camera.{action}", ", ".join(sorted(change)), id)
        return tuning_view(cameras, id)

    @router.get("", summary="List the cameras, by id")
    def list_cameras(
        who: Who, limit: Limit = DEFAULT_PAGE, cursor: Cursor = None
    ) -> Page[CameraView]:
        ids, more = page_by_key(filter(who.sees, cameras.ids()), str, limit, cursor)
        entries = filter(None, map(cameras.find, ids))
        return Page(items=[view(entry, admin=who.admin) for entry in entries], next=more)

    @router.post(
        "", summary="Add a camera", status_code=201, responses=refusals(400, 409) | TOO_LARGE
    )
    def add_camera(body: NewCamera, response: Response, who: Admin) -> CameraView:
        entry = cameras.add(body.id, body.change())
        health.restart(entry.id)
        response.headers["Location"] = f"/api/v1/cameras/{entry.id}"
        return changed(entry.id, who, "add")

    @router.get("/{id}", summary="Get a camera", responses=refusals(404))
    def get_camera(id: str, who: Who) -> CameraView:
        who.require(id)
        return view(cameras.get(id), admin=who.admin)

    @router.patch(
        "/{id}", summary="Change a camera", responses=refusals(400, 404, 409, 412) | TOO_LARGE
    )
    def change_camera(
        id: str, body: CameraChange, who: Admin, version: Version = None
    ) -> CameraView:
        """`***` in `url` keeps the secret that it stands for. A `url` with another scheme, host or
        port gets no stored login or secret: send them again."""
        change = body.change()
        with versioned_write(version, lambda: view(cameras.get(id)).version):
            before = cameras.get(id).camera
            after = cameras.change(id, change).camera
        if not (before and after) or any(
            getattr(before, key) != getattr(after, key) for key in LOGIN_KEYS
        ):
            health.restart(id)
        if before and after and before.address != after.address:
            wall.forget(id)
        # The names alone: a value may be a password.
        return changed(id, who, "change", ", ".join(sorted(change)))

    @router.get(
        "/{id}/tuning",
        summary="A camera's zones, masks, prompts and sensitivity",
        responses=refusals(404, 409),
    )
    def get_tuning(id: str, who: Who) -> Tuning:
        who.require(id)
        return tuning_view(cameras, id)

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
        """Forgets what `scene` has learned, the thresholds, the tamper reference, the usual
        hours and the `fixed_objects`."""
        cameras.reset(id)
        forget_fixed(id)
        return changed(id, who, "reset")

    @router.delete(
        "/{id}/fixed-objects",
        summary="Let the things that false alarms have silenced alert again",
        status_code=204,
        responses=refusals(404),
    )
    def forget_fixed_objects(id: str, who: Admin) -> None:
        forget_fixed(id)
        access.audit(who, "camera.unsilence", id, id)

    @router.post(
        "/{id}/rollback",
        summary="Undo the latest change to a camera's deployed checkpoints",
        status_code=202,
        responses=refusals(404, 409),
    )
    def roll_back_camera(id: str, who: Admin) -> CameraView:
        deployments.roll_back(id)
        return changed(id, who, "rollback")

    @router.delete(
        "/{id}/checkpoints/{checkpoint}",
        summary="Take a deployed checkpoint from a camera",
        status_code=202,
        responses=refusals(404),
    )
    def withdraw_checkpoint(id: str, checkpoint: str, who: Admin) -> CameraView:
        """The configured detector that it stood in for comes back."""
        deployments.withdraw(id, checkpoint)
        return changed(id, who, "withdraw", checkpoint)

    @router.delete(
        "/{id}", summary="Remove a camera", status_code=204, responses=refusals(404, 409)
    )
    def remove_camera(id: str, who: Admin) -> None:
        """Its name, masks and alerts stay, and so do its scores until they are too old. If a later
        camera takes its id, they move to a retired id such as `yard~1`."""
        cameras.remove(id)
        wall.forget(id)
        access.audit(who, "camera.remove", id, id)

    @router.get("/{id}/scores", summary="List a camera's scores", responses=refusals(404))
    def list_scores(
        id: str,
        who: Who,
        window: TimeWindow,
        detector: Annotated[str | None, Query(max_length=200)] = None,
    ) -> Page[StoredScore]:
        """Time that was not scored has no item: a gap is a hole, never a zero."""
        who.require(id)
        if not scores.knows(id):
            cameras.get(id)
        items, more = scores.page(id, detector or None, window)
        return Page(items=items, next=to_cursor(more))

    return router


class CertificateView(BaseModel):
    """A camera's certificates, as SHA-256 fingerprints. One host and port shares them."""

    trusted: str | None = Field(
        description="Null without TLS, and before the first connection. `authority` stands for "
        "any certificate that a certificate authority has issued for the host."
    )
    offered: str | None = Field(description="What the camera shows instead. It gets no login.")


class Acceptance(BaseModel):
    """A request to trust a certificate."""

    model_config = ConfigDict(extra="forbid")

    fingerprint: str = Field(max_length=100, description="The `offered` one.")


def certificate_routes(
    cameras: CameraRegistry, certificates: Certificates, access: AccessControl
) -> APIRouter:
    router = APIRouter(prefix="/cameras", tags=["cameras"])

    def server_of(id: str) -> str:
        camera = cameras.get(id).camera
        return tls_server(camera.display) if camera else ""

    @router.get("/{id}/certificate", summary="Get a camera's certificate", responses=refusals(404))
    def get_certificate(id: str) -> CertificateView:
        server = server_of(id)
        return CertificateView(
            trusted=certificates.trusted.get(server), offered=certificates.offered(server)
        )

    @router.post(
        "/{id}/certificate",
        summary="Accept a camera's changed certificate",
        responses=refusals(400, 404, 409) | TOO_LARGE,
    )
    def accept_certificate(id: str, body: Acceptance, who: Admin) -> CertificateView:
        certificates.accept(server_of(id), body.fingerprint)
        access.audit(who, "camera.trust", body.fingerprint, id)
        return get_certificate(id)

    return router


@contextmanager
def versioned_write(read: str | None, current: Callable[[], str]) -> Iterator[None]:
    """Refuses a change to an earlier state. Nothing else is written until the block ends."""
    with _WRITING:
        if read is not None and read != current():
            raise StaleWrite("somebody else has changed this meanwhile; look at it again")
        yield
