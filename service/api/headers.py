"""What every reply tells the browser: run only our own files, and share nothing with others."""

from collections.abc import Sequence

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oddframe.service.api.auth import route_path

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
