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
from oddframe.service.access.principal import Principal
from oddframe.service.alerts.masking import masked_snapshot
from oddframe.service.api.auth import Who, visible_alert
from oddframe.service.api.errors import Refusal, refusals
from oddframe.service.api.paging import DEFAULT_PAGE, Cursor, Limit, Page, Time, to_cursor
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.runtime.errors import NotFound
from oddframe.service.search.searcher import (
    FOR_EVER,
    NoTextModelError,
    Place,
    Searcher,
    SearchHit,
    SearchScope,
    SearchUnavailableError,
)
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.window import from_us, to_us

# Each holds one of the server's threads, which the other routes need too.
MAX_SEARCHES = 8
_NO_THUMBNAIL = "there is no such thumbnail, or it is no longer kept; search again"
_UNAVAILABLE: dict[int | str, dict[str, Any]] = {
    503: {"model": Refusal, "description": "What it needs of a worker is missing; see `detail`"}
}


class Footage(BaseModel):
    """One moment: consecutive clips of one camera that match."""

    camera: str
    start: datetime
    end: datetime
    score: float = Field(description="0..1, of its best clip. It orders the items of one search.")
    thumbnail_url: str = Field(description="A JPEG of its best clip, at most 320 pixels a side.")
    box: tuple[float, float, float, float] = Field(
        description="The part of the thumbnail that matched: left, top, right, bottom, in 0..1."
    )


def search_routes(searcher: Searcher, cameras: CameraRegistry, alerts: AlertStore) -> APIRouter:
    turns = Semaphore(MAX_SEARCHES)
    router = APIRouter(prefix="/search", tags=["search"], responses=_UNAVAILABLE)

    def searched(who: Principal, camera: str | None) -> tuple[str, ...]:
        if not camera:
            return tuple(filter(who.sees, cameras.ids()))
        who.require(camera)
        return (cameras.get(camera).id,)

    @router.get("", summary="Find footage, best first", responses=refusals(404, 409, 429))
    def search(
        who: Who,
        q: Annotated[
            str | None, Query(max_length=MAX_PROMPT_CHARS, description="What to find, in English.")
        ] = None,
        like: Annotated[
            str | None, Query(max_length=200, description="An alert's id, in place of `q`.")
        ] = None,
        camera: Annotated[str | None, Query(max_length=200)] = None,
        since: Annotated[
            Time | None, Query(description="Clips that start at or after this.")
        ] = None,
        until: Annotated[Time | None, Query(description="Clips that start before this.")] = None,
        limit: Limit = DEFAULT_PAGE,
        cursor: Cursor = None,
    ) -> Page[Footage]:
        sentence, after = (q or "").strip(), _place(cursor)
        if bool(sentence) == bool(like):
            raise UserError("search either by a description (q) or by an alert (like)")
        if since and until and since > until:
            raise UserError("since is later than until; swap them")
        scope = SearchScope(
            searched(who, camera), to_us(since) if since else 0, to_us(until) if until else FOR_EVER
        )
        with _turn(turns):
            query = (
                searcher.like(visible_alert(alerts, like, who))
                if like
                else searcher.described(sentence)
            )
            found, more = searcher.page(query, scope, limit, after)
        return Page(items=[_footage(each) for each in found], next=to_cursor(more))

    @router.get(
        "/thumbnails/{camera}/{clip}.jpg",
        summary="Get a result's picture, under the camera's present privacy masks",
        response_class=Response,
        responses={200: {"content": {"image/jpeg": {}}}, **refusals(404)},
    )
    def get_thumbnail(who: Who, camera: str, clip: Annotated[int, Path(ge=0)]) -> Response:
        who.require(camera)
        masks = cameras.masks(cameras.get(camera).id)
        jpeg = searcher.thumbnail(camera, clip)
        if jpeg and masks:
            jpeg = masked_snapshot(jpeg, masks)
        if not jpeg:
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
    if not (match := re.fullmatch(r"([0-9]{1,19})_([0-9]{1,6})", cursor)):
        raise UserError("cursor: pass the `next` of the previous page as it is")
    return int(match[1]), int(match[2])


def _footage(found: SearchHit) -> Footage:
    return Footage(
        camera=found.camera,
        start=from_us(found.moment.start_us),
        end=from_us(found.moment.end_us),
        score=found.score,
        thumbnail_url=(
            f"/api/v1/search/thumbnails/{quote(found.camera, '')}/{found.moment.clip_id}.jpg"
        ),
        box=found.box,
    )
