"""The link to a camera's recorder at a time. Every viewer gets it, so it may hold no secret."""

import math
import re
from datetime import UTC, datetime
from typing import Annotated
from urllib.parse import quote, urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field

from oddframe.models.core.errors import suggest

_PLACEHOLDER = re.compile(r"\{([^{}:]*)(?::([^{}]*))?\}")
_SECRET = re.compile(r"[?&;#][\w.-]*(pass(word|wd)?|pwd|token|secret|key|auth|jwt)=", re.I)
# A recorder's clock is seldom quite the same, and people want to see what led up to it.
_MARGIN_S = 5


def _values(camera: str, start: datetime, end: datetime) -> dict[str, object]:
    values = {"camera": camera, "duration": round(end.timestamp() - start.timestamp())}
    for name, time in (("start", start), ("end", end)):
        unix = round(time.timestamp())
        values[name] = f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        values |= {f"{name}_ts": unix, f"{name}_ms": 1000 * unix}
    return values


def recorder_link(pattern: str, camera: str, start_s: float, end_s: float, zone: str | None) -> str:
    """`{start:%H%M}` and the like are in the camera's `zone`."""
    start, end = (
        datetime.fromtimestamp(each, ZoneInfo(zone) if zone else UTC)
        for each in (math.floor(start_s) - _MARGIN_S, math.ceil(end_s) + _MARGIN_S)
    )
    values = _values(camera, start, end)

    def value(found: re.Match[str]) -> str:
        name, layout = found.groups()
        if name not in values:
            raise ValueError(f"{{{name[:20]}}} is no placeholder; {suggest(name, tuple(values))}")
        if layout is None:
            return quote(str(values[name]), "")
        if name not in ("start", "end") or "%" not in layout:
            raise ValueError("only {start} and {end} take a layout, as in {start:%Y%m%d-%H%M%S}")
        return quote((start if name == "start" else end).strftime(layout), "")

    return _PLACEHOLDER.sub(value, pattern)


def _check_pattern(pattern: str) -> str:
    link = recorder_link(pattern, "camera", 1e9, 1e9, None)
    if not re.fullmatch(r"https?://[^\s{}\\/?#]+[^\s{}\\]*", link, re.I) or not link.isprintable():
        raise ValueError(
            "write it with http:// or https://, no spaces and single braces, like "
            "http://frigate.lan:5000/api/{camera}/start/{start_ts}/end/{end_ts}/clip.mp4"
        )
    if "@" in urlsplit(link).netloc or _SECRET.search(link):
        raise ValueError("every viewer gets this link; leave the login out, and the browser asks")
    return pattern


RecorderUrl = Annotated[str, Field(max_length=1000), AfterValidator(_check_pattern)]
