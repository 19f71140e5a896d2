"""The parameters and the shape that all lists share."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Annotated, Generic, Literal, TypeVar

from fastapi import Depends, Query
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from oddframe.models.core.errors import UserError
from oddframe.service.store.window import Position, Window

T = TypeVar("T")

DEFAULT_PAGE = 100
MAX_PAGE = 1_000


class Page(BaseModel, Generic[T]):
    """One page of a list."""

    items: list[T]
    next: str | None = Field(description="Pass as `cursor`, with the same filters, for more.")


def _restore_plus(text: str) -> str:
    """The + of an offset arrives as a space unless the client has escaped it."""
    return re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text)


def _with_zone(time: datetime) -> datetime:
    if time.tzinfo is None:
        raise ValueError("the time has no zone; write it like 2026-05-04T12:30:00Z")
    return time


Time = Annotated[datetime, BeforeValidator(_restore_plus), AfterValidator(_with_zone)]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE, description="Items to a page.")]
Cursor = Annotated[str | None, Query(max_length=100, description="The last page's `next`.")]


def to_cursor(position: Position | None) -> str | None:
    return None if position is None else f"{position[0]}_{position[1]}"


def page_by_key(
    items: Iterable[T], key: Callable[[T], str], limit: int, cursor: str | None
) -> tuple[list[T], str | None]:
    """One page of a list that is held in memory, and the cursor of the next."""
    later = sorted((item for item in items if key(item) > (cursor or "")), key=key)
    return later[:limit], key(later[limit - 1]) if len(later) > limit else None


async def _window(
    since: Annotated[Time | None, Query(description="Items that start at or after this.")] = None,
    until: Annotated[Time | None, Query(description="Items that start before this.")] = None,
    order: Literal["newest", "oldest"] = "newest",
    limit: Limit = DEFAULT_PAGE,
    cursor: Cursor = None,
) -> Window:
    if since and until and since > until:
        raise UserError("since is later than until; swap them")
    after = None
    if cursor:
        if not (match := re.fullmatch(r"(-?[0-9]{1,18})_([0-9]{1,18})", cursor)):
            raise UserError("cursor: pass the `next` of the previous page as it is")
        after = (int(match[1]), int(match[2]))
    return Window(limit, since, until, after, newest_first=order == "newest")


TimeWindow = Annotated[Window, Depends(_window)]
