"""/api/v1/cameras/{id}/certificate."""

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from oddframe.service.api.errors import TOO_LARGE, refusals
from oddframe.service.api.rights import Admin
from oddframe.service.api.role import ApiRole
from oddframe.service.config.source import tls_server


class CertificateView(BaseModel):
    """A camera's certificates, as SHA-256 fingerprints. One host and port shares them."""

    trusted: str | None = Field(
        description="Null without TLS, and before the first connection. `authority` stands for "
        "any certificate that a certificate authority has issued for the host."
    )
    offered: str | None = Field(description="What the camera shows instead. It gets no login.")


class Acceptance(BaseModel):
    model_config = ConfigDict(extra="forbid")

    fingerprint: str = Field(max_length=100, description="The `offered` one.")


def certificate_routes(api: ApiRole) -> APIRouter:
    router = APIRouter(prefix="/cameras", tags=["cameras"])

    def server_of(id: str) -> str:
        camera = api.directory.get(id).camera
        return tls_server(camera.display) if camera else ""

    @router.get("/{id}/certificate", summary="Get a camera's certificate", responses=refusals(404))
    def get_certificate(id: str) -> CertificateView:
        server, certificates = server_of(id), api.certificates
        return CertificateView(
            trusted=certificates.trusted.get(server), offered=certificates.offered(server)
        )

    @router.post(
        "/{id}/certificate",
        summary="Accept a camera's changed certificate",
        responses=refusals(400, 404, 409) | TOO_LARGE,
    )
    def accept_certificate(id: str, body: Acceptance, who: Admin) -> CertificateView:
        api.certificates.accept(server_of(id), body.fingerprint)
        api.access.audit(who, "camera.trust", body.fingerprint, id)
        return get_certificate(id)

    return router
