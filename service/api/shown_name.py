"""A tab of the console acts only under the name that it shows, though all tabs share a cookie."""

from urllib.parse import unquote

from starlette.requests import HTTPConnection

from oddframe.service.access.principal import Principal
from oddframe.service.runtime.errors import Unauthorized


def require_shown_name(connection: HTTPConnection, who: Principal) -> None:
    shown = connection.headers.get("X-Oddframe-Name")
    if shown is not None and unquote(shown) != who.name:
        raise Unauthorized(f"{who.name} has signed in from another tab, so nothing was done")
