"""What the console shows of cameras, and the connection test."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field
from starlette.concurrency import run_in_threadpool

from oddframe.models.core.errors import UserError
from oddframe.service.access.control import AccessControl
from oddframe.service.api.auth import Admin, Who
from oddframe.service.api.camera_schemas import Login, Secret
from oddframe.service.api.errors import TOO_LARGE, Refusal, refusals
from oddframe.service.api.paging import Time
from oddframe.service.bus.messages import LiveObject
from oddframe.service.bus.requests import PictureSize
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.cameras.resolving import changed, source_in
from oddframe.service.config.camera import MAX_DETECTORS, AlertRate, CameraId
from oddframe.service.history.preview import Preview
from oddframe.service.history.probe import ProbeResult
from oddframe.service.history.timeline import MAX_BUCKETS, TimelineView, timeline
from oddframe.service.history.wall import Wall, WallView
from oddframe.service.history.week import WeekView, week_view
from oddframe.service.runtime.errors import Conflict
from oddframe.service.store.database import Database
from oddframe.service.store.learned_state import StateStore
from oddframe.service.store.scores import ScoreStore

_BUSY: dict[int | str, dict[str, Any]] = {
    429: {"model": Refusal, "description": "Too many are running; try again"}
}
_DAY = timedelta(days=1)
# A machine with no battery starts in 1970, and its timeline reaches back from there.
_EARLIEST, _LATEST = datetime(1969, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)

Until = Annotated[Time | None, Query(description="Now, if left out.")]


class ProbeRequest(Login):
    """An address to test, with its login."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"url": "demo:"}]})

    url: Secret
    camera: CameraId | None = Field(
        default=None,
        description="One that was added through the API. Its stored login and secrets are used as "
        "a change to this `url` would use them.",
    )


class LiveView(BaseModel):
    """A camera's latest picture, and what it recognises there."""

    captured_at: datetime
    stale: bool = Field(description="The picture is not live, and is grey.")
    picture: str = Field(description="A `data:image/jpeg;base64,` URL.")
    objects: list[LiveObject] | None = Field(
        description="Null if it is `stale`, or the object detector is not running on this camera."
    )


def wall_routes(
    wall: Wall,
    cameras: CameraRegistry,
    scores: ScoreStore,
    states: StateStore,
    database: Database,
    access: AccessControl,
    unix: Callable[[], float],
) -> APIRouter:
    router = APIRouter(tags=["console"])

    def now() -> datetime:
        return datetime.fromtimestamp(unix(), UTC)

    @router.get("/wall", summary="How every camera stands, in one reply")
    def get_wall(who: Who) -> WallView:
        return wall.view(who.sees, admin=who.admin)

    @router.get(
        "/cameras/{id}/picture.jpg",
        summary="A camera's latest picture",
        response_class=Response,
        responses={200: {"content": {"image/jpeg": {}}}, **refusals(404)},
    )
    async def get_picture(
        id: str, who: Who, size: PictureSize = "small", caption: bool = True
    ) -> Response:
        """`small` is up to 320 pixels and `large` up to 640. A new one comes every 1.6 s.

        `X-Oddframe-Captured-At` gives its time. If `X-Oddframe-Stale` is `true`, it is also grey
        and, unless `caption` is false, has that time written on it in UTC.
        """
        who.require(id)
        cameras.get(id)
        shown = await wall.pictures.latest(id, size, caption)
        headers = {
            "Cache-Control": "no-store",
            "X-Oddframe-Captured-At": shown.captured.isoformat().replace("+00:00", "Z"),
            "X-Oddframe-Stale": str(shown.stale).lower(),
        }
        return Response(shown.jpeg, media_type="image/jpeg", headers=headers)

    @router.get("/cameras/{id}/live", summary="What a camera recognises", responses=refusals(404))
    async def get_live(id: str, who: Who) -> LiveView:
        """A new one comes every 1.6 s. Things under a privacy mask are left out."""
        who.require(id)
        cameras.get(id)
        shown = await wall.pictures.latest(id, "large", caption=False)
        return LiveView(
            captured_at=shown.captured,
            stale=shown.stale,
            picture=f"data:image/jpeg;base64,{b64encode(shown.jpeg).decode()}",
            objects=shown.objects,
        )

    @router.get(
        "/cameras/{id}/hours", summary="A camera's usual hours", responses=refusals(404, 409)
    )
    def get_hours(id: str, who: Who) -> WeekView:
        """As they were last saved, which is up to a minute ago."""
        who.require(id)
        if (camera := cameras.get(id).camera) is None:
            raise Conflict(f"{id} is not running; its `detail` says why")
        return week_view(states, camera)

    @router.get(
        "/cameras/{id}/timeline", summary="Peak scores and alerts in time", responses=refusals(404)
    )
    def get_timeline(
        id: str,
        who: Who,
        since: Annotated[
            Time | None, Query(description="A day before `until`, if left out.")
        ] = None,
        until: Until = None,
        buckets: Annotated[int, Query(ge=1, le=MAX_BUCKETS)] = 360,
    ) -> TimelineView:
        who.require(id)
        if not (scores.knows(id) or id in cameras.records()):
            cameras.get(id)
        until = _in_range(until or now())
        return timeline(database, id, _in_range(since or until - _DAY), until, buckets)

    @router.get(
        "/cameras/{id}/preview",
        summary="How many alerts a sensitivity would have raised in a day",
        responses=refusals(404, 409) | _BUSY,
    )
    def get_preview(
        id: str,
        false_alerts_per_day: AlertRate | None = None,
        thresholds: Annotated[
            list[str] | None,
            Query(max_length=MAX_DETECTORS, description="`scene:0.6`, repeated. Empty for none."),
        ] = None,
        until: Until = None,
    ) -> Preview:
        """Both mean what they would to `PATCH tuning`. It can take a few seconds."""
        change: dict[str, Any] = {}
        if false_alerts_per_day is not None:
            change["false_alerts_per_day"] = false_alerts_per_day
        if thresholds is not None:
            change["thresholds"] = _parse_thresholds(thresholds)
        return wall.previews.of(cameras.tried(id, change), _in_range(until or now()))

    @router.post(
        "/probe",
        summary="Try a camera, and say what is wrong",
        responses=refusals(400, 404) | TOO_LARGE | _BUSY,
    )
    async def probe(body: ProbeRequest, who: Admin) -> ProbeResult:
        """Nothing is stored. It takes a few seconds, or up to 100 if keyframes are rare."""
        given = body.model_dump(exclude={"camera"}, exclude_none=True)
        if body.camera:
            source = cameras.source_after(body.camera, given)
        else:
            source = source_in(changed({}, given))
        await run_in_threadpool(access.audit, who, "camera.probe", source.display)
        return await wall.prober.probe(source)

    return router


def _parse_thresholds(texts: Sequence[str]) -> dict[str, float]:
    try:
        parts = [text.rpartition(":") for text in texts if text]
        return {name: float(value) for name, _, value in parts}
    except ValueError:
        raise UserError("thresholds: write each like scene:0.6, and repeat the parameter") from None


def _in_range(time: datetime) -> datetime:
    if not _EARLIEST <= time <= _LATEST:
        raise UserError(f"the year {time.year} is out of range; give one from 1969 to 2199")
    return time.astimezone(UTC)
