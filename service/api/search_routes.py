"""/api/v1/search."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from threading import Semaphore
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Path, Query, Response
from pydantic import BaseModel, Field

from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import MAX_PROMPT_CHARS
from oddframe.models.core.types import ObjectClass, Polygon
from oddframe.service.access.principal import Principal
from oddframe.service.api.auth import Who, visible_alert
from oddframe.service.api.errors import Refusal, refusals
from oddframe.service.api.paging import DEFAULT_PAGE, Cursor, Limit, Page, Time
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.recorder import recorder_link
from oddframe.service.runtime.errors import NotFound
from oddframe.service.search.scan import FOR_EVER, SearchScope
from oddframe.service.search.searcher import Among, Place, Searcher, SearchHit
from oddframe.service.search.sentences import NoTextModelError, SearchUnavailableError
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.window import from_us, to_us

# Each holds one of the server's threads, which the other routes need too.
MAX_SEARCHES = 8
_NO_THUMBNAIL = "there is no such thumbnail, or it is no longer kept; search again"
_UNAVAILABLE: dict[int | str, dict[str, Any]] = {
    503: {"model": Refusal, "description": "What it needs of a worker is missing; see `detail`"}
}


class FootageVideo(BaseModel):
    """The video of an alert that shows a result."""

    alert: str
    url: str
    offset_s: float = Field(description="Where in it the result is.")


class Footage(BaseModel):
    """A thing's time in view, or consecutive clips of one camera that match."""

    id: str = Field(description="For `like_result`.")
    camera: str
    start: datetime
    end: datetime
    score: float = Field(description="0..1, of its best clip. It orders the items of one search.")
    thumbnail_url: str = Field(description="A JPEG of its best clip, at most 320 pixels a side.")
    box: tuple[float, float, float, float] = Field(
        description="The part of the thumbnail that matched: left, top, right, bottom, in 0..1."
    )
    object: ObjectClass | None = Field(description="The thing's class. Null for clips.")
    matches: bool | None = Field(description="Whether a thing fits `q`. Null if nobody can tell.")
    video: FootageVideo | None
    recorder_url: str | None = Field(description="Its time, by the camera's `recorder_url`.")


class FootagePage(Page[Footage]):
    """Results, best first."""

    matches: bool | None = Field(
        description="False: no thing fits `q`, and the items are only the nearest. Null if no "
        "things were compared with a description, or it cannot be judged."
    )
    left_out: str | None = Field(description="Why things could not be searched, if so.")


def search_routes(searcher: Searcher, cameras: CameraRegistry, alerts: AlertStore) -> APIRouter:
    turns = Semaphore(MAX_SEARCHES)
    router = APIRouter(prefix="/search", tags=["search"], responses=_UNAVAILABLE)

    def searched(who: Principal, camera: str | None, group: str | None) -> list[str]:
        if camera:
            who.require(camera)
        ids = [cameras.get(camera).id] if camera else list(filter(who.sees, cameras.ids()))
        return [id for id in ids if not group or cameras.group(id) == group]

    def zone_of(id: str, name: str) -> list[Polygon]:
        camera = cameras.get(id).camera
        return [camera.zones[name]] if camera and name in camera.zones else []

    def footage(hit: SearchHit) -> Footage:
        moment, entry, video = hit.moment, cameras.find(hit.camera), searcher.video(hit)
        link, times_s = None, (moment.start_us / 1e6, moment.end_us / 1e6)
        if entry and (camera := entry.camera) and camera.recorder_url:
            link = recorder_link(camera.recorder_url, camera.id, *times_s, camera.timezone)
        return Footage(
            id=str(moment.clip_id),
            camera=hit.camera,
            start=from_us(moment.start_us),
            end=from_us(moment.end_us),
            score=hit.score,
            thumbnail_url=f"/api/v1/search/thumbnails/{quote(hit.camera, '')}/{moment.clip_id}.jpg",
            box=hit.box,
            object=hit.kind,
            matches=hit.matches,
            video=_video(*video) if video else None,
            recorder_url=link,
        )

    @router.get("", summary="Find footage, best first", responses=refusals(404, 409, 429))
    def search(
        who: Who,
        q: Annotated[
            str | None, Query(max_length=MAX_PROMPT_CHARS, description="What to find, in English.")
        ] = None,
        like: Annotated[
            str | None, Query(max_length=200, description="An alert's id, in place of `q`.")
        ] = None,
        like_result: Annotated[
            int | None, Query(ge=0, description="A result's id, in place of `q`.")
        ] = None,
        among: Annotated[
            Among | None,
            Query(description="For `q`. By default clips if it names an action, and else both."),
        ] = None,
        camera: Annotated[str | None, Query(max_length=200)] = None,
        group: Annotated[str | None, Query(max_length=200)] = None,
        zone: Annotated[
            str | None, Query(max_length=200, description="Of any camera that has one so named.")
        ] = None,
        kind: Annotated[
            ObjectClass | None, Query(alias="object", description="Only things of this class.")
        ] = None,
        since: Annotated[
            Time | None, Query(description="Clips that start at or after this.")
        ] = None,
        until: Annotated[Time | None, Query(description="Clips that start before this.")] = None,
        limit: Limit = DEFAULT_PAGE,
        cursor: Cursor = None,
    ) -> FootagePage:
        sentence, after = (q or "").strip(), _place(cursor)
        if bool(sentence) + bool(like) + (like_result is not None) != 1:
            raise UserError(
                "search by either a description (q), an alert (like) or a result (like_result)"
            )
        if since and until and since > until:
            raise UserError("since is later than until; swap them")
        ids = searched(who, camera, group)
        zones = searcher.places(ids, lambda id: zone_of(id, zone)) if zone else None
        scope = SearchScope(
            tuple(ids if zones or not zone else ()),
            to_us(since) if since else 0,
            to_us(until) if until else FOR_EVER,
            kind=kind,
            zones=zones,
        )
        left_out = None
        with _turn(turns):
            if like:
                queries = [searcher.like(visible_alert(alerts, like, who))]
            elif like_result is not None:
                queries = [searcher.like_result(like_result, searched(who, None, None))]
            else:
                queries, left_out = searcher.described(sentence, "things" if kind else among)
            hits, more, matches = searcher.page(queries, scope, limit, after, but=like_result)
        items, cursor = list(map(footage, hits)), "_".join(map(str, more)) if more else None
        return FootagePage(items=items, next=cursor, matches=matches, left_out=left_out)

    @router.get(
        "/thumbnails/{camera}/{clip}.jpg",
        summary="Get a result's picture, under the camera's present privacy masks",
        response_class=Response,
        responses={200: {"content": {"image/jpeg": {}}}, **refusals(404)},
    )
    def get_thumbnail(who: Who, camera: str, clip: Annotated[int, Path(ge=0)]) -> Response:
        who.require(camera)
        if not (jpeg := searcher.thumbnail(cameras.get(camera).id, clip)):
            raise NotFound(_NO_THUMBNAIL)
        # A browser's copy would outlive a new mask.
        return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": "no-store"})

    return router


@contextmanager
def _turn(turns: Semaphore) -> Iterator[None]:
    if not turns.acquire(blocking=False):
        detail = f"{MAX_SEARCHES} searches are running, the limit; try again in a moment"
        raise HTTPException(429, detail, {"Retry-After": "1"})
    try:
        yield
    except SearchUnavailableError as error:
        raise HTTPException(
            409 if isinstance(error, NoTextModelError) else 503, str(error)
        ) from None
    finally:
        turns.release()


def _place(cursor: str | None) -> Place | None:
    if not cursor:
        return None
    if not (match := re.fullmatch(r"([0-9]{1,19})_([0-9]{1,19})_([0-9]{1,6})", cursor)):
        raise UserError("cursor: pass the `next` of the previous page as it is")
    return int(match[1]), int(match[2]), int(match[3])


def _video(alert: str, offset_s: float) -> FootageVideo:
    url = f"/api/v1/alerts/{quote(alert, '')}/clip.mp4"
    return FootageVideo(alert=alert, url=url, offset_s=offset_s)
