"""/api/v1/tokens and /api/v1/audit."""

import re
import unicodedata
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool

from oddframe.models.errors import UserError
from oddframe.service.access.audit import AuditEntry, entries
from oddframe.service.access.keyring import NamedToken
from oddframe.service.access.principal import Admin, Principal
from oddframe.service.access.session_routes import Rights
from oddframe.service.api.errors import TOO_LARGE, refusals
from oddframe.service.api.paging import DEFAULT_PAGE, Cursor, Limit, Page, TimeWindow, to_cursor
from oddframe.service.api.role import ApiRole
from oddframe.service.config.camera import CameraId, suggest
from oddframe.service.config.settings import MAX_CAMERAS

MAX_NAME_CHARS = 64


def _check_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name.strip())
    # Many scripts write their vowels as marks, which `\w` leaves out.
    letters = "".join(char for char in name if not unicodedata.category(char).startswith("M"))
    if not re.fullmatch(r"\w[\w .@'()+-]*", letters) or len(name) > MAX_NAME_CHARS:
        raise ValueError("begin with a letter or digit, and use those, spaces and _.@'()+-")
    return name


class TokenRequest(BaseModel):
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
    created_at: datetime
    created_by: str


class NewToken(TokenView):
    token: str = Field(description="Shown only now.")


def access_routes(api: ApiRole) -> APIRouter:
    router = APIRouter(tags=["access"])
    keyring = api.access.keyring

    @router.get("/tokens", summary="List the named tokens, by name")
    def list_tokens(limit: Limit = DEFAULT_PAGE, cursor: Cursor = None) -> Page[TokenView]:
        later = [token for token in keyring.all() if token.who.name > (cursor or "")]
        more = later[limit - 1].who.name if len(later) > limit else None
        return Page(items=[_view(token) for token in later[:limit]], next=more)

    @router.post(
        "/tokens", summary="Make a token", status_code=201, responses=refusals(400, 409) | TOO_LARGE
    )
    def create_token(body: TokenRequest, who: Admin) -> NewToken:
        admin, ids = body.role == "admin", api.directory.ids()
        if admin and body.cameras:
            raise UserError("cameras: an admin sees them all; make a viewer, or leave this out")
        if unknown := sorted(set(body.cameras or ()) - set(ids)):
            remedy = suggest(unknown[0], ids) if ids else "add it first"
            raise UserError(f"cameras: there is no camera {unknown[0]}; {remedy}")
        cameras = frozenset(body.cameras) if body.cameras else None
        holder = Principal(body.name, admin, admin or body.may_review, cameras)
        token, secret = keyring.create(holder, by=who)
        return NewToken(token=secret, **dict(_view(token)))

    @router.delete(
        "/tokens/{name}", summary="Revoke a token", status_code=204, responses=refusals(404, 409)
    )
    def revoke_token(name: str, who: Admin) -> None:
        """Its cookies and open websockets end at once."""
        keyring.revoke(unicodedata.normalize("NFC", name.strip()), by=who)

    @router.get("/audit", summary="List who changed what")
    def list_audit(
        window: TimeWindow,
        who: Annotated[str | None, Query(description="A token's name, or part of one.")] = None,
        camera: str | None = None,
    ) -> Page[AuditEntry]:
        with api.core.database.read() as db:
            items, position = entries(db, window, who, camera)
        return Page(items=items, next=to_cursor(position))

    return router


def _view(token: NamedToken) -> TokenView:
    return TokenView.of(token.who, created_at=token.created_at, created_by=token.created_by)
