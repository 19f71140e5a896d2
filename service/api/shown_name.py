"""A tab of the console acts only under the name that it shows, though all tabs share a cookie."""

from urllib.parse import unquote

from starlette.requests import HTTPConnection

from oddframe.service.access.gate import Unauthorized
from oddframe.service.access.principal import Principal


def require_shown_name(connection: HTTPConnection, who: Principal) -> None:
    shown = connection.headers.get("X-Oddframe-Name")
    if shown is not None and unquote(shown) != who.name:
        raise Unauthorized(f"{who.name} has signed in from another tab, so nothing was done")
