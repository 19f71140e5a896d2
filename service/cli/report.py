"""`oddframe report`."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from oddframe.models.core.errors import UserError
from oddframe.service.cli.remote import Config, Server

if TYPE_CHECKING:
    from oddframe.service.reports.figures import Figures, Report

_HEADINGS = (
    *("", "Alerts", "Not judged", "Judged false", "False a day / setting"),
    *("Acknowledged in", "Never", "Watched"),
)


def report(
    since: Annotated[
        str | None,
        Option(metavar="DATE", help="The first day, as 2026-05-04.", show_default="a week in all"),
    ] = None,
    until: Annotated[
        str | None, Option(metavar="DATE", help="The last day.", show_default="today")
    ] = None,
    as_csv: Annotated[bool, Option("--csv", help="Print a row for each camera and day.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    server: Server = None,
    config: Config = None,
    data_dir: Annotated[
        Path | None,
        Option(metavar="DIR", help="The API role's data directory.", show_default="oddframe-data"),
    ] = None,
) -> None:
    """Print alerts, verdicts, answers and time watched, by camera and day.

    It reads the data directory, whether or not the service runs, or else asks the service.
    """
    from oddframe.service.reports import table, wording

    if as_csv and as_json:
        raise UserError("give --csv or --json, not both")
    made = _fetch(_day(since, "--since"), _day(until, "--until"), server, config, data_dir)
    if as_json:
        print(made.model_dump_json())
    elif as_csv:
        sys.stdout.buffer.write(table.as_csv(made).encode())
    else:
        print(f"Report for {wording.period(made)}", *wording.summary(made), *_table(made), sep="\n")


def _day(text: str | None, option: str) -> date | None:
    try:
        return None if text is None else date.fromisoformat(text.strip())
    except ValueError:
        raise UserError(f"{option}: {text!r} is not a date; write it like 2026-05-04") from None


def _fetch(
    since: date | None,
    until: date | None,
    server: str | None,
    config: Path | None,
    data_dir: Path | None,
) -> "Report":
    from oddframe.service.cli.client import Client
    from oddframe.service.config.loading import load_plain_settings
    from oddframe.service.reports.building import build_report
    from oddframe.service.reports.figures import Report
    from oddframe.service.runtime.clock import CLOCK
    from oddframe.service.store.database import DATABASE
    from oddframe.service.store.read_only import ReadOnlyDatabase

    folder = load_plain_settings(config, os.environ, {"data_dir": data_dir}).data_dir
    if not server and (data_dir or (folder / DATABASE).exists()):
        return build_report(ReadOnlyDatabase(folder), since, until, CLOCK.utc())
    days = {key: str(day) for key, day in (("since", since), ("until", until)) if day}
    missing = "that address has no reports; give --server the address of the API role"
    with closing(Client(server, config, data_dir)) as client:
        return Report.model_validate(client.call("GET", "/report", missing, params=days))


def _table(made: "Report") -> Iterator[str]:
    from oddframe.service.reports.wording import day_name, name_of

    rows = []
    for camera in made.cameras:
        setting = camera.false_alerts_per_day
        rows.append([f"{name_of(camera)} ({camera.timezone})", *_cells(camera, setting)])
        rows += ([f"  {day_name(day.day)}", *_cells(day, setting)] for day in camera.days)
    if rows:
        widths = [max(map(len, column)) for column in zip(_HEADINGS, *rows, strict=True)]
        yield ""
        for title, *cells in (_HEADINGS, *rows):
            yield "  ".join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])


def _cells(figures: "Figures", setting: float | None) -> list[str]:
    from oddframe.service.reports.wording import UNKNOWN, duration, watched

    if figures.alerts is None:
        return [UNKNOWN, *"-" * 5, watched(figures)]
    share, rate = figures.false_share, figures.false_anomalies_per_day
    wait_s = figures.acknowledge_median_s
    return [
        str(figures.alerts),
        str(figures.unjudged),
        "-" if share is None else f"{figures.false} ({share:.0%})",
        "-" if rate is None else f"{round(rate, 2):g} / {f'{setting:g}' if setting else '-'}",
        "-" if wait_s is None else duration(wait_s),
        str(figures.unacknowledged),
        watched(figures),
    ]
