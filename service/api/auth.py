"""The checks before every route. A new route is for admins only, until it says otherwise."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, HTTPException
from fastapi.dependencies.models import Dependant
from fastapi.security import HTTPBearer
from starlette.requests import HTTPConnection
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oddframe.models.core.errors import UserError
from oddframe.service.access.principal import METRICS
from oddframe.service.api.authenticator import NO_TOKEN, Authenticator, Grant
from oddframe.service.api.cookies import READING
from oddframe.service.api.errors import refused
from oddframe.service.api.rights import admin, anyone, reviewer
from oddframe.service.api.shown_name import require_shown_name
from oddframe.service.runtime.errors import Unauthorized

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
    if method in READING:
        return path in PUBLIC_PATHS or path.startswith("/static/")
    return (method, path) == ("POST", "/api/v1/session")


class RequireToken:
    """Refuses before any body is read, and before a websocket is accepted."""

    def __init__(self, app: ASGIApp, gate: Authenticator) -> None:
        self._app = app
        self._gate = gate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or is_public(scope):
            return await self._app(scope, receive, send)
        connection = HTTPConnection(scope)
        try:
            grant = await self._gate.admit(connection)
            require_shown_name(connection, grant.who)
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
            if message["type"] == "http.request" and not self._gate.holds(grant):
                raise HTTPException(401, NO_TOKEN, {"WWW-Authenticate": "Bearer"})
            return message

        await self._app(scope, receive if scope["method"] in READING else receive_if_granted, send)

    async def _while_granted(
        self, grant: Grant, scope: Scope, receive: Receive, send: Send
    ) -> None:
        async def send_if_granted(message: Message) -> None:
            # Closing takes a few turns of the event loop, in which nothing more may slip out.
            if message["type"] != "websocket.send" or self._gate.holds(grant):
                await send(message)

        serving = asyncio.ensure_future(self._app(scope, receive, send_if_granted))
        ending = asyncio.create_task(self._gate.until_ended(grant))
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
