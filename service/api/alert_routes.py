"""/api/v1/alerts: the list, one alert, and the paths of its things."""

from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from oddframe.models.core.alert_kinds import AlertKindName
from oddframe.models.core.errors import UserError
from oddframe.models.core.types import Box, ObjectClass
from oddframe.service.alerts.masking import Privacy
from oddframe.service.api.auth import Who, visible_alert
from oddframe.service.api.errors import refusals
from oddframe.service.api.paging import Page, TimeWindow, to_cursor
from oddframe.service.store.alert_lists import AlertFilter
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.stored_alert import ReviewState, StoredAlert


class FrameObject(BaseModel):
    """One of an alert's things at one moment. If it has no name, `class` and `track` are null."""

    kind: ObjectClass | None = Field(serialization_alias="class")
    track: int | None
    box: Box


class TrackFrame(BaseModel):
    """An alert's things at one moment."""

    time: datetime
    objects: list[FrameObject]


class AlertTracks(BaseModel):
    """Where an alert's things were, about every 0.4 s."""

    frames: list[TrackFrame] = Field(description="Oldest first. Empty ones are left out.")


def alert_routes(alerts: AlertStore, privacy: Privacy) -> APIRouter:
    router = APIRouter(prefix="/alerts", tags=["alerts"])

    @router.get("", summary="List alerts")
    def list_alerts(
        who: Who,
        window: TimeWindow,
        camera: Annotated[str | None, Query(max_length=200)] = None,
        kind: AlertKindName | None = None,
        state: Literal["open", "closed"] | None = None,
        review: ReviewState | None = None,
        awaiting: bool | None = None,
        held: bool | None = None,
        rule: Annotated[str | None, Query(max_length=200, description="A rule's name.")] = None,
        object: Annotated[ObjectClass | None, Query(description="A class that it saw.")] = None,
        protected: bool | None = None,
        by: Annotated[
            Literal["number", "start"],
            Query(description="`start` orders them by time, which suits replayed recordings."),
        ] = "number",
        beyond: Annotated[
            int | None,
            Query(ge=0, lt=10**18, description="Only alerts past this `number`, in that order."),
        ] = None,
    ) -> Page[StoredAlert]:
        """By default they come in the order in which they were raised, whatever their times."""
        if beyond is not None and by == "start":
            raise UserError("beyond: it needs the order by number; with by=start, use `cursor`")
        if beyond is not None and window.after is None:
            window = replace(window, after=(0, beyond))
        wanted = AlertFilter(
            cameras=who.cameras,
            kind=kind,
            state=state,
            review=review,
            rule=rule,
            object=object,
            awaiting=awaiting,
            held=held,
            protected=protected,
        )
        items, more = alerts.find(window, wanted.of_camera(camera or None), by_start=by == "start")
        return Page(items=items, next=to_cursor(more))

    @router.get("/{id}", summary="Get an alert", responses=refusals(404))
    def get_alert(id: str, who: Who) -> StoredAlert:
        return visible_alert(alerts, id, who)

    @router.get("/{id}/tracks", summary="Get the paths of its things", responses=refusals(404))
    def get_tracks(id: str, who: Who) -> AlertTracks:
        """They grow while the alert is open, and are deleted with its video."""
        points = privacy.points(visible_alert(alerts, id, who))
        frames = [
            TrackFrame(
                time=datetime.fromtimestamp(time_ms / 1000, UTC),
                objects=[
                    FrameObject(kind=p.kind, track=p.track if p.kind else None, box=p.box)
                    for p in own
                ],
            )
            for time_ms, own in groupby(points, lambda point: point.time_ms)
        ]
        return AlertTracks(frames=frames)

    return router
