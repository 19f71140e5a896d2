"""Time zones, and days and hours as users write them."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any, Self
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    field_serializer,
    model_validator,
)

from oddframe.models.core.schedule import DAY_MINUTES, Schedule
from oddframe.service.config.keys import refuse_unknown

MAX_PERIODS = 32
NEEDS_ZONE = "a schedule needs a zone; add a line like `timezone: Europe/Berlin`"
DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_GROUPS = {"weekday": "mon-fri", "weekend": "sat-sun", "daily|every ?day|all": "mon-sun"}
_NAMED_TIMES = {"noon": "12:00", "midnight": "00:00"}
_TIME = re.compile(r"([0-9]{1,2}?)(?:[:.h]?([0-5][0-9])(?::00)?)?h?(?:([ap])\.?m\.?)?")


def parse_days(given: Any) -> frozenset[int]:
    """Monday is 0. A range may pass through Sunday."""
    parts = given if isinstance(given, list) else [given]
    text = ",".join(map(str, parts)).lower()
    for words, days in _GROUPS.items():
        text = re.sub(rf"\b({words})s?\b", days, text)
    text = re.sub(r"\s*([-\u2010-\u2015]|\bto\b)\s*", "-", text)
    chosen = set()
    for part in re.findall(r"[^\s,;]+", text.replace(" and ", ",")) or [""]:
        start, dash, end = part.partition("-")
        first = _day(start)
        count = (_day(end) - first) % 7 + 1 if dash else 1
        chosen |= {(first + n) % 7 for n in range(count)}
    return frozenset(chosen)


def _day(word: str) -> int:
    word = word.removesuffix(".")
    for number, day in enumerate(DAYS):
        if len(word) > 1 and f"{day}s".startswith(word):
            return number
    raise ValueError(f"{word[:20]!r} is not a day; write mon-fri, [sat, sun] or weekends")


def parse_time(given: Any) -> int:
    """Minutes after midnight."""
    text = "".join(str(given).lower().split())
    if match := _TIME.fullmatch(_NAMED_TIMES.get(text, text)):
        hour, minute = int(match[1]), int(match[2] or 0)
        if match[3] and 1 <= hour <= 12:
            return (hour % 12 + (12 if match[3] == "p" else 0)) * 60 + minute
        if not match[3] and hour * 60 + minute <= DAY_MINUTES:
            return hour * 60 + minute
    raise ValueError(f"{str(given)[:20]!r} is not a time of day; write 22:00 or 10pm")


def _could_be_pm(given: Any) -> bool:
    """True of `5` and `5:30`, but not of `05:30`, `17:30` or `5am`."""
    return bool(re.fullmatch(r"([1-9]|1[0-2])([:.][0-9]{2})?", str(given).strip()))


@cache
def _zones() -> dict[str, str]:
    return {zone.lower(): zone for zone in available_timezones()}


def _check_zone(name: str) -> str:
    zones = _zones()
    zone = zones.get(name.strip().replace(" ", "_").lower(), "")
    # EST is in the database too, but keeps winter time all year.
    if "/" not in zone and zone != "UTC":
        city = "/" + name.strip().replace(" ", "_").lower().rpartition("/")[2]
        example = min((zones[key] for key in zones if key.endswith(city)), default="Europe/Berlin")
        raise ValueError(f"{name[:40]!r} is not a place's IANA time zone; write one like {example}")
    return zone


def _clock_time(minute: int) -> str:
    return f"{minute // 60:02}:{minute % 60:02}"


def _day_names(days: frozenset[int]) -> list[str]:
    return [DAYS[day][:3] for day in sorted(days)]


TimeZone = Annotated[str, AfterValidator(_check_zone)]
Minute = Annotated[int, BeforeValidator(parse_time, str), PlainSerializer(_clock_time)]
Days = Annotated[
    frozenset[int], BeforeValidator(parse_days, str | list[str]), PlainSerializer(_day_names)
]


class Period(BaseModel):
    """Days and hours. One that runs overnight belongs to the day on which it starts."""

    model_config = ConfigDict(frozen=True, extra="forbid", serialize_by_alias=True)

    days: Days = frozenset(range(7))
    start: Minute = Field(default=0, alias="from")
    end: Minute = Field(default=DAY_MINUTES, alias="to")

    @model_validator(mode="before")
    @classmethod
    def _plain(cls, given: Any) -> Any:
        if not given or not isinstance(given, dict):
            raise ValueError(
                "expected `days`, or `from` and `to`, or all three, like "
                "{days: mon-fri, from: 22:00, to: 06:00}"
            )
        refuse_unknown(given, ("days", "from", "to"))
        start, end = given.get("from"), given.get("to")
        if (start is None) != (end is None):
            raise ValueError("give both `from` and `to`, or neither for the whole day")
        if _could_be_pm(start) and _could_be_pm(end) and parse_time(end) < parse_time(start):
            raise ValueError(f"{start} to {end} can be read two ways; add am or pm to both")
        for one, other in ((start, end), (end, start)):
            if _could_be_pm(one) and re.search(r"[ap]\.?m", str(other).lower()):
                raise ValueError(f"{one} can be read two ways; add am or pm to it too")
        return given

    @model_validator(mode="after")
    def _lasts(self) -> Self:
        if self.start == self.end or (self.start, self.end) == (DAY_MINUTES, 0):
            raise ValueError("`from` equals `to`; leave both out for the whole day")
        return self

    @field_serializer("end")
    def _unambiguous(self, end: int) -> str:
        """From noon to 11 am must read back, and a time with seconds is never taken for pm."""
        doubtful = end < self.start and all(_could_be_pm(_clock_time(m)) for m in (self.start, end))
        return _clock_time(end) + (":00" if doubtful else "")

    def __str__(self) -> str:
        days = ", ".join(_day_names(self.days)).title()
        start, end = _clock_time(self.start), _clock_time(self.end)
        overnight = " the next day" if self.end < self.start else ""
        return f"{'daily' if len(self.days) == 7 else days} {start} to {end}{overnight}"


def schedule_of(periods: Sequence[Period], zone: str | None) -> Schedule:
    spans = (
        (day * DAY_MINUTES + each.start, (each.end - each.start) % DAY_MINUTES or DAY_MINUTES)
        for each in periods
        for day in sorted(each.days)
    )
    return Schedule(tuple(spans), zone)


def _as_periods(given: Any) -> Any:
    if isinstance(given, list | tuple):
        return given
    if (word := str(given).lower()) in ("always", "true", "yes", "on"):
        return [{"days": "daily"}]
    return [] if word in ("never", "false", "no", "off") else [given]


Periods = Annotated[tuple[Period, ...], Field(max_length=MAX_PERIODS), BeforeValidator(_as_periods)]
