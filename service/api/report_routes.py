"""/api/v1/report, and where a camera's false alerts come from."""

from collections.abc import Callable
from datetime import UTC, date, datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response

from oddframe.service.api.auth import Who
from oddframe.service.api.errors import refusals
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.schedule import TimeZone
from oddframe.service.reports.areas import FalseAlertArea, false_alert_area
from oddframe.service.reports.building import build_report, in_zone, report_days
from oddframe.service.reports.figures import Report
from oddframe.service.reports.table import as_csv
from oddframe.service.runtime.errors import Conflict
from oddframe.service.store.database import Database

Since = Annotated[date | None, Query(description="The first day. A week in all, if left out.")]
Until = Annotated[date | None, Query(description="The last day. Today, if left out.")]
Zone = Annotated[TimeZone | None, Query(description="Of the days. Each camera's own, or UTC.")]


def report_routes(
    database: Database, cameras: CameraRegistry, unix: Callable[[], float]
) -> APIRouter:
    router = APIRouter(tags=["reports"])

    @router.get("/report", summary="Alerts, verdicts and time watched, by camera and day")
    def get_report(
        who: Who, since: Since = None, until: Until = None, timezone: Zone = None
    ) -> Report:
        """Up to 366 days, and 100,000 days of all cameras together."""
        now = datetime.fromtimestamp(unix(), UTC)
        return build_report(database, since, until, now, who.sees, timezone)

    @router.get(
        "/report.csv",
        summary="The same, with a row for each camera and day",
        response_class=Response,
        responses={200: {"content": {"text/csv": {}}}},
    )
    def get_report_csv(
        who: Who, since: Since = None, until: Until = None, timezone: Zone = None
    ) -> Response:
        report = get_report(who, since, until, timezone)
        name = f"oddframe-report_{report.since}_{report.until}.csv"
        # Without the mark, Excel reads it in the machine's own code page.
        return Response(
            as_csv(report).encode("utf-8-sig"),
            media_type="text/csv",
            headers={"Content-Disposition": f'attachment; filename="{name}"'},
        )

    @router.get(
        "/cameras/{id}/false-alerts",
        summary="Where a camera's false alerts come from",
        responses=refusals(404, 409),
    )
    def get_false_alerts(
        id: str, who: Who, since: Since = None, until: Until = None, timezone: Zone = None
    ) -> FalseAlertArea:
        who.require(id)
        if (camera := cameras.get(id).camera) is None:
            raise Conflict(f"{id} is not running; its `detail` says why")
        now = datetime.fromtimestamp(unix(), UTC)
        days = report_days(since, until, now, [in_zone(cameras.get(id).record, timezone)])
        return false_alert_area(database, camera, days[0], days[-1], timezone)

    return router
