"""Who is asking, and the annotations by which a route opens itself to more than admins."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from oddframe.models.errors import UserError
from oddframe.service.api.directory import NO_SUCH_CAMERA, NotFound


class Forbidden(UserError):
    """The token is good, but does not allow this."""


@dataclass(frozen=True, slots=True)
class Principal:
    """`cameras` is None for all of them, and never empty."""

    name: str
    admin: bool = False
    may_review: bool = False
    cameras: frozenset[str] | None = None

    def sees(self, camera: str) -> bool:
        return self.cameras is None or camera in self.cameras

    def require(self, camera: str, missing: str = NO_SUCH_CAMERA) -> None:
        """`missing` is what the route says of an absent thing, so a hidden one looks the same."""
        if not self.sees(camera):
            raise NotFound(missing)


ROOT = Principal("root", admin=True, may_review=True)
METRICS = Principal("metrics")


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
