"""Who may use each route. A new route is for admins only, until it says otherwise."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, HTTPException
from fastapi.dependencies.models import Dependant
from fastapi.security import HTTPBearer
from starlette.requests import HTTPConnection
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oddframe.models.core.errors import UserError
from oddframe.service.access.principal import METRICS, Principal
from oddframe.service.api.authenticator import NO_TOKEN, READING, Authenticator, Grant
from oddframe.service.api.errors import refused
from oddframe.service.notify.links import PATH as LINK_PATH
from oddframe.service.runtime.errors import NO_SUCH_ALERT, Forbidden, NotFound, Unauthorized
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.stored_alert import StoredAlert

PUBLIC_PATHS = frozenset({"/", "/healthz", "/readyz", "/openapi.json", "/docs"})

# Only describes the check in the OpenAPI document.
BEARER = HTTPBearer(
    scheme_name="token",
    description="ODDFRAME_TOKEN, the file `token` in the data directory, or a named token.",
    auto_error=False,
)

_CLOSE_S = 1.0


def route_path(scope: Scope) -> str:
    path: str = scope.get("path", "")
    return path.removeprefix(scope.get("root_path", ""))


def is_public(scope: Scope) -> bool:
    method, path = scope.get("method"), route_path(scope)
    # A link's own signature is its credential.
    if path.startswith(LINK_PATH):
        return method in (*READING, "POST")
    if method in READING:
        return path in PUBLIC_PATHS or path.startswith("/static/")
    return (method, path) == ("POST", "/api/v1/session")


class RequireToken:
    """Middleware that refuses before any body is read, and before a websocket is accepted."""

    def __init__(self, app: ASGIApp, authenticator: Authenticator) -> None:
        self._app = app
        self._authenticator = authenticator

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or is_public(scope):
            return await self._app(scope, receive, send)
        connection = HTTPConnection(scope)
        try:
            grant = await self._authenticator.admit(connection)
            _require_shown_name(connection, grant.who)
            if grant.who is METRICS and route_path(scope) != "/metrics":
                raise Unauthorized(NO_TOKEN)
        except UserError as error:
            return await refused(error)(scope, receive, send)
        connection.state.grant = grant
        if scope["type"] == "websocket":
            return await self._while_granted(grant, scope, receive, send)

        async def receive_if_granted() -> Message:
            # A change whose body is slow to come must not outlive its token.
            message = await receive()
            if message["type"] == "http.request" and not self._authenticator.holds(grant):
                raise HTTPException(401, NO_TOKEN, {"WWW-Authenticate": "Bearer"})
            return message

        await self._app(scope, receive if scope["method"] in READING else receive_if_granted, send)

    async def _while_granted(
        self, grant: Grant, scope: Scope, receive: Receive, send: Send
    ) -> None:
        async def send_if_granted(message: Message) -> None:
            # Closing takes a few turns of the event loop, in which nothing more may slip out.
            if message["type"] != "websocket.send" or self._authenticator.holds(grant):
                try:
                    await send(message)
                except RuntimeError as error:
                    # uvicorn raises it once it has given up on a client that answers no ping.
                    raise ConnectionError from error

        serving = asyncio.ensure_future(self._app(scope, receive, send_if_granted))
        ending = asyncio.create_task(self._authenticator.until_ended(grant))
        try:
            done, _ = await asyncio.wait([serving, ending], return_when=asyncio.FIRST_COMPLETED)
        finally:
            serving.cancel()
            ending.cancel()
        if serving in done:
            return serving.result()
        close = {"code": WS_1008_POLICY_VIOLATION, "reason": "access has ended; sign in again"}
        # The client may have gone, or have stopped reading.
        with suppress(OSError, RuntimeError):
            await asyncio.wait_for(send({"type": "websocket.close", **close}), _CLOSE_S)


async def _holder(connection: HTTPConnection) -> Grant:
    grant: Grant = connection.state.grant
    return grant


# Opens a route to every token, whatever its method: it is for what concerns only that token.
Holder = Annotated[Grant, Depends(_holder)]


async def admins_unless_opened(connection: HTTPConnection) -> None:
    """`Who` opens no change, since a route may take it only to have a name for the audit log."""
    if is_public(connection.scope):
        return
    opening: set[object] = {_holder, reviewer}
    if connection.scope.get("method", "GET") in READING:
        opening.add(anyone)
    if opening.isdisjoint(_calls(connection.scope["route"].dependant)):
        await admin(connection)


def _calls(dependant: Dependant) -> Iterator[object]:
    for each in dependant.dependencies:
        yield each.call
        yield from _calls(each)


async def anyone(connection: HTTPConnection) -> Principal:
    who: Principal = connection.state.grant.who
    return who


async def reviewer(connection: HTTPConnection) -> Principal:
    who: Principal = connection.state.grant.who
    if not who.may_review:
        raise Forbidden(f"{who.name} may only look; use a token with the right to review")
    return who


async def admin(connection: HTTPConnection) -> Principal:
    who: Principal = connection.state.grant.who
    if not who.admin:
        raise Forbidden(f"{who.name} is a viewer; use an admin token")
    return who


# `Who` opens a GET to every token. A route that changes something opens only with `Reviewer`.
Who = Annotated[Principal, Depends(anyone)]
Reviewer = Annotated[Principal, Depends(reviewer)]
Admin = Annotated[Principal, Depends(admin)]


def visible_alert(alerts: AlertStore, alert_id: str, who: Principal) -> StoredAlert:
    """An alert that `who` may not see is refused in the same words as one that is absent."""
    if (alert := alerts.get(alert_id)) and who.sees(alert.camera):
        return alert
    raise NotFound(NO_SUCH_ALERT)


def _require_shown_name(connection: HTTPConnection, who: Principal) -> None:
    """A tab of the console acts only under the name that it shows, though tabs share a cookie."""
    shown = connection.headers.get("X-Oddframe-Name")
    if shown is not None and unquote(shown) != who.name:
        raise Unauthorized(f"{who.name} has signed in from another tab, so nothing was done")
