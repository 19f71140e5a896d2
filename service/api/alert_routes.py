"""/api/v1/alerts."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from oddframe.models.core.alert_kinds import AlertKindName
from oddframe.service.api.errors import refusals
from oddframe.service.api.paging import Page, TimeWindow, to_cursor
from oddframe.service.api.rights import Who, visible_alert
from oddframe.service.api.role import ApiRole
from oddframe.service.runtime.errors import NotFound
from oddframe.service.store.stored_alert import ReviewState, StoredAlert

_WHY_NO_SNAPSHOT = {
    "none": "this alert came with no picture",
    "failed": "this alert's picture could not be saved",
    "deleted": "this alert's picture was deleted for its age, or to make room",
    "stored": "this alert's picture is no longer in the data directory",
}


def alert_routes(api: ApiRole) -> APIRouter:
    store = api.alerts
    router = APIRouter(prefix="/alerts", tags=["alerts"])

    @router.get("", summary="List alerts")
    def list_alerts(
        who: Who,
        window: TimeWindow,
        camera: Annotated[str | None, Query(max_length=200)] = None,
        kind: AlertKindName | None = None,
        state: Literal["open", "closed"] | None = None,
        review: ReviewState | None = None,
        beyond: Annotated[
            int | None,
            Query(ge=0, lt=10**18, description="Only alerts past this `number`, in that order."),
        ] = None,
    ) -> Page[StoredAlert]:
        """They come in the order in which they were raised, whatever their times."""
        if beyond is not None and window.after is None:
            window = replace(window, after=(0, beyond))
        alerts, more = store.page(window, camera or None, kind, state, review, who.cameras)
        return Page(items=alerts, next=to_cursor(more))

    @router.get("/{id}", summary="Get an alert", responses=refusals(404))
    def get_alert(id: str, who: Who) -> StoredAlert:
        return visible_alert(api.alerts, id, who)

    @router.get(
        "/{id}/snapshot.jpg",
        summary="Get an alert's picture",
        response_class=Response,
        responses={200: {"content": {"image/jpeg": {}}}, **refusals(404)},
    )
    def get_snapshot(id: str, who: Who) -> Response:
        """The picture changes while the alert is open, whenever the score reaches a new peak."""
        alert = visible_alert(api.alerts, id, who)
        if jpeg := api.privacy.snapshot(id):
            return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": "no-store"})
        raise NotFound(_WHY_NO_SNAPSHOT[alert.snapshot_status])

    return router
