"""The cookie, and telling the console's requests from those that another page makes.

`SameSite` alone would not do: to a browser, all ports of a host are one site. Nor would comparing
`Origin` with `Host`, which proxies rewrite. So a session keeps the origin that signed in.
"""

import re
from hashlib import sha256

from starlette.requests import HTTPConnection
from starlette.responses import Response

from oddframe.service.runtime.errors import Forbidden

CONSOLE_HEADER = "X-Oddframe-Console"
READING = ("GET", "HEAD")

_COOKIE = "oddframe_session"
_ORIGIN = re.compile(r"https?://[^/?#]{1,300}")


def page_origin(connection: HTTPConnection) -> str | None:
    """Browsers give `Origin` with every websocket and change, and `Referer` with most reads."""
    if (origin := connection.headers.get("origin")) is not None:
        return origin
    match = _ORIGIN.match(connection.headers.get("referer", ""))
    return match[0] if match else None


def signing_origin(connection: HTTPConnection) -> str:
    """Refuses a sign-in by another page, which would put its own name on the guard's verdicts."""
    if (origin := connection.headers.get("origin")) is None:
        return f"{connection.scope['scheme']}://{connection.headers.get('host', '')[:300]}"
    forbid_forgery(connection)
    if not _ORIGIN.fullmatch(origin):
        raise Forbidden("this page has no origin; open the console by its own address")
    return origin


def forbid_forgery(connection: HTTPConnection) -> None:
    if connection.headers.get("sec-fetch-site") in ("same-site", "cross-site"):
        raise Forbidden("another page made this request; only the console may use its cookie")
    # Another page can add a header only after a CORS preflight, and none is ever granted.
    changes = connection.scope.get("method", "GET") not in READING
    if changes and connection.headers.get(CONSOLE_HEADER) != "1":
        raise Forbidden(f"a change from a browser needs the header `{CONSOLE_HEADER}: 1`")


def cookie_secrets(connection: HTTPConnection) -> list[str]:
    return [value for name, value in connection.cookies.items() if name.startswith(_COOKIE)]


def set_cookie(response: Response, origin: str, secret: str, lifetime_s: int) -> None:
    """Named after the origin, or two services on one host would sign each other's users out."""
    response.set_cookie(
        f"{_COOKIE}_{sha256(origin.encode()).hexdigest()[:8]}",
        secret,
        max_age=lifetime_s,
        secure=origin.startswith("https:"),
        httponly=True,
        samesite="strict",
    )
