"""/api/v1/session."""

from datetime import datetime
from typing import Literal, Self

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field, SecretStr

from oddframe.service.access.browser import set_cookie, signing_origin
from oddframe.service.access.gate import Gate, Unauthorized
from oddframe.service.access.principal import METRICS, Principal
from oddframe.service.access.sessions import LIFETIME_S, Session, Sessions
from oddframe.service.api.auth import BEARER, Holder
from oddframe.service.api.errors import TOO_LARGE, refusals
from oddframe.service.store.window import from_us

_WRONG = "that token is wrong, or has been revoked"


class SignIn(BaseModel):
    model_config = ConfigDict(extra="forbid")

    token: SecretStr = Field(max_length=1024)


class Rights(BaseModel):
    name: str
    role: Literal["admin", "viewer"]
    admin: bool
    may_review: bool
    cameras: list[str] | None = Field(description="Null for all of them.")

    @classmethod
    def of(cls, who: Principal, **more: object) -> Self:
        return cls(
            name=who.name,
            role="admin" if who.admin else "viewer",
            admin=who.admin,
            may_review=who.may_review,
            cameras=None if who.cameras is None else sorted(who.cameras),
            **more,
        )


class SessionView(Rights):
    expires_at: datetime | None = Field(description="Null for a request with a token.")


def session_routes(gate: Gate, sessions: Sessions) -> APIRouter:
    router = APIRouter(prefix="/session", tags=["access"])

    @router.post(
        "", summary="Sign in: exchange a token for a cookie", responses=refusals(400) | TOO_LARGE
    )
    async def sign_in(body: SignIn, request: Request, response: Response) -> SessionView:
        origin = signing_origin(request)
        try:
            grant = await gate.check(body.token.get_secret_value().strip(), request)
        except Unauthorized:
            raise Unauthorized(_WRONG) from None
        if grant.who is METRICS:
            raise Unauthorized("that is the metrics token, which opens only /metrics")
        session, secret = await run_in_threadpool(sessions.begin, grant.token, origin)
        set_cookie(response, origin, secret, LIFETIME_S)
        return _view(grant.who, session)

    @router.get("", summary="Who is asking, and what they may do", dependencies=[Depends(BEARER)])
    async def get_session(grant: Holder) -> SessionView:
        return _view(grant.who, grant.session)

    @router.delete("", summary="Sign out", status_code=204, dependencies=[Depends(BEARER)])
    def sign_out(grant: Holder, response: Response) -> None:
        """Ends this cookie and its websockets. The token stays good."""
        if grant.session:
            sessions.end(grant.session)
            set_cookie(response, grant.session.origin, "", 0)

    return router


def _view(who: Principal, session: Session | None) -> SessionView:
    return SessionView.of(who, expires_at=from_us(session.expires_us) if session else None)
