"""What a recording's path says of its start, and of its camera.

yard_2026-05-04_10-00-20         FFmpeg's segments, Shinobi; MediaMTX adds microseconds
ch01_20260504100020              Hikvision, Dahua's exports, motion
RecM01_20260504_100020_100410    Reolink, Axis, Blue Iris (`Z` for UTC)
Yard-20260504-100020-1777881620  Synology, with the Unix time
Yard - 5-4-2026, 10.00.20am      UniFi Protect
2026-05-04/001/dav/10/10.00.20-10.04.10[M][0@0][0]    Dahua and Amcrest
2026-05-04/10/yard/00.20         Frigate, in UTC
1777881620                       Unix time, in seconds or milliseconds
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from pathlib import PurePath

_DATE = r"(?P<year>(?:19|20)\d\d)(?P<dash>[-_./]?)(?P<month>\d\d)(?P=dash)(?P<day>\d\d)"
_LOOSE_DATE = r"(?P<year>(?:19|20)\d\d)[-_.](?P<month>\d\d?)[-_.](?P<day>\d\d?)(?!\d)"
_YEAR_LAST = r"(?P<month>\d\d?)[-_.](?P<day>\d\d?)[-_.](?P<year>(?:19|20)\d\d)"
_HALF = r"(?:[\s_-]?(?P<half>[aApP])\.?[mM](?![A-Za-z]))?"
_TIME = (
    r"(?P<between>[-_.,T ]{0,3}|\ at\ )(?P<hour>\d\d|\d(?=\D))(?P<colon>[-_.:h]?)(?P<minute>\d\d)"
    r"(?:(?:(?P=colon)|m)(?P<second>\d\d)s?"
    r"(?:(?:\.|(?<=-\d\d)-(?=\d{6})|(?=\d{3}(?!\d)))(?P<fraction>\d{1,6}))?)?(?!\d)"
    rf"{_HALF}"
)
_YEAR_FIRST = [re.compile(rf"(?<!\d){date}{_TIME}") for date in (_DATE, _LOOSE_DATE)]
_EITHER_ORDER = re.compile(rf"(?<!\d){_YEAR_LAST}{_TIME}")
_UNIX = re.compile(r"(?<![\dA-Fa-f])([12]\d{9})(?:(\d{3})|\.(\d{1,6}))?(?![\dA-Fa-f])")
_FRIGATE = re.compile(r"/(\d{4})-(\d\d)-(\d\d)/(\d\d)/([^/]+)/(\d\d)\.(\d\d)\.mp4$")
_DATED_FOLDER = re.compile(rf".*/{_DATE}(?:[AP]M)?/")
# Six digits alone may be a serial number, which is low.
_TIME_ALONE = re.compile(
    r"(?<!\d)(?:\d\d([-_.:])\d\d\1\d\d|\d{6}(?=[-_]\d{6}(?!\d))|^(?!000)\d{6}$)(?!\d)" + _HALF
)
_NAMED_ZONE = re.compile(r"(?:[ _-]?(?:UTC|GMT)|Z)(?![A-Za-z])(?:([+-])(\d\d?)[:_.]?(\d\d)?)?")
_OFFSET = re.compile(r"([+-])(0\d|1[0-4])[:_]?(00|30|45)(?!\d)")


@dataclass(frozen=True, slots=True)
class Name:
    """`start` has no zone if the name gives none. `swapped` is its reading with the day first.

    Either is None if that is no date. `camera` is the text before the time.
    """

    start: datetime | None
    camera: str
    swapped: datetime | None = None
    either_order: bool = False
    frigate: bool = False


def read_name(path: PurePath) -> Name | None:
    """`path` is absolute, since a folder may give the date."""
    stem = path.stem
    if found := _FRIGATE.search(path.as_posix()):
        year, month, day, hour, camera, minute, second = found.groups()
        with suppress(ValueError):
            start = datetime.fromisoformat(f"{year}-{month}-{day}T{hour}:{minute}:{second}Z")
            return Name(start, camera, frigate=True)
    for found in (each for pattern in _YEAR_FIRST for each in pattern.finditer(stem)):
        if written := _written(found):
            return Name(_confirmed(written, stem[found.end() :]), _camera(stem, found))
    if found := _EITHER_ORDER.search(stem):
        written, swapped = _written(found), _written(found, "day", "month")
        # UniFi Protect, which writes the month first.
        if written and found["half"] and "," in found["between"]:
            return Name(written, _camera(stem, found))
        if written or swapped:
            return Name(written, _camera(stem, found), swapped, either_order=True)
    if found := _UNIX.search(stem):
        return Name(_unix(found), _camera(stem, found))
    folder, found = _DATED_FOLDER.match(f"{path.parent.as_posix()}/"), _TIME_ALONE.search(stem)
    if folder and found:
        date = "".join(folder.group("year", "month", "day"))
        if (whole := _YEAR_FIRST[0].match(f"{date}_{found[0]}")) and (written := _written(whole)):
            return Name(written, _camera(stem, found))
    return None


def _written(found: re.Match[str], month: str = "month", day: str = "day") -> datetime | None:
    hour = int(found["hour"])
    if found["half"] and hour <= 12:
        hour = hour % 12 + 12 * (found["half"] in "pP")
    date = int(found["year"]), int(found[month]), int(found[day])
    second, microsecond = int(found["second"] or 0), int((found["fraction"] or "").ljust(6, "0"))
    try:
        return datetime(*date, hour, int(found["minute"]), second, microsecond, _zone(found))
    except ValueError:
        return None


def _zone(found: re.Match[str]) -> timezone | None:
    rest = found.string[found.end() :]
    # Where dashes part everything, one more comes before a serial number or an end.
    signed = rest.startswith("+") or "T" in found["between"] or found["colon"] in (".", ":")
    if not (zone := _NAMED_ZONE.match(rest) or (_OFFSET.match(rest) if signed else None)):
        return None
    offset = timedelta(hours=int(zone[2] or 0), minutes=int(zone[3] or 0))
    return timezone(-offset if zone[1] == "-" else offset)


def _unix(found: re.Match[str]) -> datetime:
    return datetime.fromtimestamp(float(f"{found[1]}.{found[2] or found[3] or 0}"), UTC)


def _confirmed(written: datetime, rest: str) -> datetime:
    """A Unix time that is the same moment in some zone settles which zone that is."""
    if written.tzinfo is None and (found := _UNIX.search(rest)):
        offset_s = (written.replace(tzinfo=UTC) - _unix(found)).total_seconds()
        if abs(offset_s) <= 14 * 3600 + 2 and (offset_s + 2) % 900 <= 4:
            return _unix(found)
    return written


def _camera(stem: str, found: re.Match[str]) -> str:
    # Reolink marks summer time there.
    return stem[: found.start()].removesuffix("DST").strip("-_. ")
