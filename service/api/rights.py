"""The annotations by which a route says who may use it."""

from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from oddframe.service.access.principal import Principal
from oddframe.service.runtime.errors import NO_SUCH_ALERT, Forbidden, NotFound
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.stored_alert import StoredAlert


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
