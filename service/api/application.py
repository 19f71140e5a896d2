"""The HTTP application, and what it does for every request.

Every reply tells the browser to run only our own files, and to share nothing with others.
"""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI
from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oddframe.models.checkpoints.checkpoint import MAX_ARCHIVE_BYTES
from oddframe.service.api.auth import BEARER, RequireToken, admins_unless_opened, route_path
from oddframe.service.api.authenticator import Authenticator
from oddframe.service.api.errors import handle_errors, refusals

MAX_BODY_BYTES = 128 << 10
# A file of 1 MB in base64, and the choice among its cameras.
MAX_IMPORT_BYTES = 2 << 20

_REFUSALS = refusals(401, 403, 422, 429, 503)

_DESCRIPTION = """\
Cameras, their scores, and alerts. Times are RFC 3339 in UTC.

Send `Authorization: Bearer TOKEN`, to the websockets too. Each of their messages has a \
rising `seq`; `after=SEQ` replays what came later, and `camera=ID` filters.

* `/api/v1/ws/alerts`: `seq`, `type` (`opened`, `updated` or `closed`) and an alert's fields.
* `/api/v1/ws/reviews`: `seq` and an alert that was acknowledged, judged, released or called off.
* `/api/v1/ws/scores`: `seq` and a score's fields.

`/api/v1/ws/cameras/ID/live` sends binary messages: a line of JSON, then data. Its `kind` is \
`start` (an MP4's header), `key` or `delta` (its fragments), `picture` (a JPEG) or `things`. \
`pictures=true` asks for no MP4.
"""

POLICY = "default-src 'none'; base-uri 'none'; form-action 'none'"

_HEADERS = {
    # Enough for a picture or video in a tab of its own. The pages bring their own policies.
    "Content-Security-Policy": f"{POLICY}; img-src 'self'; media-src 'self'",
    "X-Content-Type-Options": "nosniff",
    # For browsers that lack `frame-ancestors`. The others ignore it.
    "X-Frame-Options": "SAMEORIGIN",
    # A page on another port gets the cookie sent with its <img>; this keeps the picture from it.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Permissions-Policy": "camera=(), microphone=(), geolocation=()",
}


class _LimitBodies:
    """Middleware that limits a request's size. Only a checkpoint or an import may be large."""

    def __init__(self, app: ASGIApp) -> None:
        self._usual = RequestBodyLimitMiddleware(app, MAX_BODY_BYTES)
        imports = RequestBodyLimitMiddleware(app, MAX_IMPORT_BYTES)
        self._by_path = {
            "/api/v1/checkpoints": RequestBodyLimitMiddleware(app, MAX_ARCHIVE_BYTES),
            "/api/v1/imports": imports,
            "/api/v1/imports/preview": imports,
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._by_path.get(route_path(scope), self._usual)(scope, receive, send)


class HttpApp(FastAPI):
    """The HTTP application of one process, with its checks and limits but with no routes."""

    def __init__(self, authenticator: Authenticator, frame_origins: Sequence[str]) -> None:
        super().__init__(
            title="oddframe",
            version=version("oddframe"),
            description=_DESCRIPTION,
            openapi_url=None,
            dependencies=[Depends(admins_unless_opened)],
            generate_unique_id_function=lambda route: route.name,
        )
        handle_errors(self)
        self.add_middleware(_LimitBodies)
        self.add_middleware(RequireToken, authenticator=authenticator)
        self.add_middleware(SecurityHeaders, frame_origins=frame_origins)

    def include_api(self, *routers: APIRouter, bearer: bool = True) -> None:
        """Puts them under /api/v1. `bearer` only has the document say that they need a token."""
        needs = [Depends(BEARER)] if bearer else []
        for router in routers:
            self.include_router(router, prefix="/api/v1", dependencies=needs, responses=_REFUSALS)


class SecurityHeaders:
    """Middleware that adds them. Pages of `frame_origins` may show the console in a frame."""

    def __init__(self, app: ASGIApp, frame_origins: Sequence[str]) -> None:
        self._app = app
        self._framing = " ".join(["; frame-ancestors 'self'", *frame_origins])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = route_path(scope)
        personal = path != "/" and not path.startswith("/static/")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                headers["Content-Security-Policy"] += self._framing
                if personal:
                    _keep_private(headers)
            await send(message)

        await self._app(scope, receive, send_with_headers)


def _keep_private(headers: MutableHeaders) -> None:
    """A proxy's cache takes a request with a cookie for a public one, unless told otherwise."""
    caching = headers.setdefault("Cache-Control", "no-store")
    if "no-store" not in caching:
        headers.add_vary_header("Cookie, Authorization")
        if "private" not in caching:
            headers["Cache-Control"] = f"private, {caching}"
