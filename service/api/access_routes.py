"""/api/v1/session, /api/v1/tokens and /api/v1/audit."""

import re
import unicodedata
from datetime import datetime
from typing import Annotated, Literal, Self

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, StrictBool

from oddframe.models.core.errors import UserError, suggest
from oddframe.service.access.principal import METRICS, Principal
from oddframe.service.access.tokens import (
    SESSION_LIFETIME_S,
    SessionRegistry,
    TokenRegistry,
    holder_of,
)
from oddframe.service.api.auth import BEARER, Admin, Holder
from oddframe.service.api.authenticator import Authenticator, set_cookie, signing_origin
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
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.camera import CameraId
from oddframe.service.config.settings import MAX_CAMERAS
from oddframe.service.runtime.errors import Unauthorized
from oddframe.service.store.audit import AuditEntry, entries
from oddframe.service.store.database import Database
from oddframe.service.store.tokens import NamedToken, Session
from oddframe.service.store.window import from_us

MAX_NAME_CHARS = 64
_WRONG = "that token is wrong, or has been revoked"


class SignIn(BaseModel):
    """A request to sign in."""

    model_config = ConfigDict(extra="forbid")

    token: SecretStr = Field(max_length=1024)


class Rights(BaseModel):
    """What a token may do."""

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
    """Who is asking."""

    expires_at: datetime | None = Field(description="Null for a request with a token.")


def session_routes(authenticator: Authenticator, sessions: SessionRegistry) -> APIRouter:
    router = APIRouter(prefix="/session", tags=["access"])

    @router.post(
        "", summary="Sign in: exchange a token for a cookie", responses=refusals(400) | TOO_LARGE
    )
    async def sign_in(body: SignIn, request: Request, response: Response) -> SessionView:
        origin = signing_origin(request)
        try:
            grant = await authenticator.check(body.token.get_secret_value().strip(), request)
        except Unauthorized:
            raise Unauthorized(_WRONG) from None
        if grant.who is METRICS:
            raise Unauthorized("that is the metrics token, which opens only /metrics")
        session, secret = await run_in_threadpool(sessions.begin, grant.token, origin)
        set_cookie(response, origin, secret, SESSION_LIFETIME_S)
        return _session_view(grant.who, session)

    @router.get("", summary="Who is asking, and what they may do", dependencies=[Depends(BEARER)])
    async def get_session(grant: Holder) -> SessionView:
        return _session_view(grant.who, grant.session)

    @router.delete("", summary="Sign out", status_code=204, dependencies=[Depends(BEARER)])
    def sign_out(grant: Holder, response: Response) -> None:
        """Ends this cookie and its websockets. The token stays good."""
        if grant.session:
            sessions.end(grant.session)
            set_cookie(response, grant.session.origin, "", 0)

    return router


def _session_view(who: Principal, session: Session | None) -> SessionView:
    return SessionView.of(who, expires_at=from_us(session.expires_us) if session else None)


def _check_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name.strip())
    # Many scripts write their vowels as marks, which `\w` leaves out.
    letters = "".join(char for char in name if not unicodedata.category(char).startswith("M"))
    if not re.fullmatch(r"\w[\w .@'()+-]*", letters) or len(name) > MAX_NAME_CHARS:
        raise ValueError("begin with a letter or digit, and use those, spaces and _.@'()+-")
    return name


class TokenRequest(BaseModel):
    """A token to make."""

    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra={"examples": [{"name": "gate", "may_review": True, "cameras": ["yard"]}]},
    )

    name: Annotated[str, Field(max_length=MAX_NAME_CHARS), AfterValidator(_check_name)]
    role: Literal["admin", "viewer"] = "viewer"
    may_review: StrictBool = Field(default=False, description="Lets a viewer give verdicts.")
    cameras: list[CameraId] | None = Field(
        default=None, min_length=1, max_length=MAX_CAMERAS, description="A viewer's. Null for all."
    )


class TokenView(Rights):
    """A named token, without its secret."""

    created_at: datetime
    created_by: str


class NewToken(TokenView):
    """A token that has just been made."""

    token: str = Field(description="Shown only now.")


def access_routes(tokens: TokenRegistry, database: Database, cameras: CameraRegistry) -> APIRouter:
    router = APIRouter(tags=["access"])

    @router.get("/tokens", summary="List the named tokens, by name")
    def list_tokens(limit: Limit = DEFAULT_PAGE, cursor: Cursor = None) -> Page[TokenView]:
        page, more = page_by_key(tokens.all(), lambda token: token.name, limit, cursor)
        return Page(items=[_token_view(token) for token in page], next=more)

    @router.post(
        "/tokens", summary="Make a token", status_code=201, responses=refusals(400, 409) | TOO_LARGE
    )
    def create_token(body: TokenRequest, who: Admin) -> NewToken:
        admin, ids = body.role == "admin", cameras.ids()
        if admin and body.cameras:
            raise UserError("cameras: an admin sees them all; make a viewer, or leave this out")
        if unknown := sorted(set(body.cameras or ()) - set(ids)):
            remedy = suggest(unknown[0], ids) if ids else "add it first"
            raise UserError(f"cameras: there is no camera {unknown[0]}; {remedy}")
        seen = frozenset(body.cameras) if body.cameras else None
        holder = Principal(body.name, admin, admin or body.may_review, seen)
        token, secret = tokens.create(holder, by=who)
        return NewToken(token=secret, **dict(_token_view(token)))

    @router.delete(
        "/tokens/{name}", summary="Revoke a token", status_code=204, responses=refusals(404, 409)
    )
    def revoke_token(name: str, who: Admin) -> None:
        """Its cookies and open websockets end at once."""
        tokens.revoke(unicodedata.normalize("NFC", name.strip()), by=who)

    @router.get("/audit", summary="List who changed what")
    def list_audit(
        window: TimeWindow,
        who: Annotated[str | None, Query(description="A token's name, or part of one.")] = None,
        camera: str | None = None,
    ) -> Page[AuditEntry]:
        with database.read() as db:
            items, position = entries(db, window, who, camera)
        return Page(items=items, next=to_cursor(position))

    return router


def _token_view(token: NamedToken) -> TokenView:
    return TokenView.of(holder_of(token), created_at=token.created_at, created_by=token.created_by)
