"""A report in words, for a terminal and for a phone."""

import math
from collections.abc import Sequence
from datetime import date

from oddframe.service.reports.figures import CameraReport, Figures, Report

UNKNOWN = "not known"
_WELL_WATCHED = 0.99
_TOLD_OVERLOAD = 0.01
_NAMED = 3
_NAME_CHARS = 40


def period(report: Report) -> str:
    days = dict.fromkeys([report.since, report.until])
    return " to ".join(map(day_name, days))


def day_name(day: date) -> str:
    return f"{day:%a} {day.day} {day:%b %Y}"


def name_of(camera: CameraReport) -> str:
    """On one line, and with nothing that a terminal would obey."""
    name = " ".join("".join(c if c.isprintable() else " " for c in camera.name).split())
    name = name if len(name) <= _NAME_CHARS else f"{name[: _NAME_CHARS - 1]}…"
    return f"{name} (removed)" if camera.removed else name


def watched(figures: Figures) -> str:
    """Rounded down, so that 100% is all."""
    if figures.watched_share is None:
        return UNKNOWN
    return f"{math.floor(figures.watched_share * 1000 + 1e-9) / 10:g}%"


def duration(seconds: float) -> str:
    """
    >>> duration(45), duration(600), duration(9000)
    ('45 s', '10 min', '2.5 h')
    """
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{round(seconds / 3600, 1):g} h"


def counted(number: int, noun: str) -> str:
    return f"{number or 'No'} {noun}{'' if number == 1 else 's'}"


def alerts(figures: Figures) -> str:
    if figures.alerts is None:
        return "The alerts are not known, as they have been deleted"
    kinds = {"real": figures.real, "false": figures.false, "not judged": figures.unjudged}
    parts = ", ".join(f"{number} {kind}" for kind, number in kinds.items() if number)
    return counted(figures.alerts, "alert") + (f": {parts}" if parts else "")


def summary(report: Report) -> list[str]:
    """A few short lines, however many cameras there are."""
    total, cameras = report.total, report.cameras
    if not cameras:
        return ["No camera was there to watch"]
    lines = [alerts(total)]
    if total.silenced:
        lines.append(f"{total.silenced} more silenced")
    if total.acknowledge_median_s is not None:
        lines.append(f"Typically acknowledged in {duration(total.acknowledge_median_s)}")
    if total.unacknowledged:
        lines.append(f"{total.unacknowledged} never acknowledged")
    known = total.watched_share is not None
    lines.append(f"Watched {watched(total)} of the time" if known else f"Time watched: {UNKNOWN}")
    if total.overloaded_s >= _TOLD_OVERLOAD * total.expected_s > 0:
        share = total.overloaded_s / total.expected_s
        lines.append(f"The server was overloaded for {share:.0%}, which does not count as watched")
    shares = [(each.watched_share, each) for each in cameras if each.watched_share is not None]
    worst = [each for share, each in sorted(shares, key=lambda x: x[0]) if share < _WELL_WATCHED]
    by_id = {each.camera: each for each in cameras}
    noisiest = [by_id[id] for id in report.noisiest[:_NAMED]]
    lines += _listed("Least watched", [f"{name_of(each)} ({watched(each)})" for each in worst])
    lines += _listed("Noisiest", [f"{name_of(each)} ({_noise(each)})" for each in noisiest])
    over = [name_of(each) for each in cameras if each.over_setting]
    lines += _listed("More false alerts than set", over)
    if not total.complete:
        lines.append("Part of this time is not on record, and is left out")
    return lines


def _noise(camera: CameraReport) -> str:
    kinds = {"false": camera.false, "silenced": camera.silenced, "not judged": camera.unjudged}
    return next(f"{number} {kind}" for kind, number in kinds.items() if number)


def _listed(title: str, names: Sequence[str]) -> list[str]:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return [f"{title}: {', '.join(names[:_NAMED])}{more}"] if names else []
