"""`oddframe replay`."""

import logging
import os
import shlex
import signal
import sys
import time
from datetime import datetime, timedelta, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from oddframe.models.core.errors import UserError, name_of

if TYPE_CHECKING:
    from oddframe.service.config.camera import Camera
    from oddframe.service.config.settings import Settings
    from oddframe.service.replay.folder import Listing
    from oddframe.service.replay.run import Summary

_NAMED_AT_MOST = 5


def replay(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="A recorder's files, in any folders below it.")
    ],
    camera: Annotated[str, Option(metavar="ID", help="The camera that they become.")],
    data_dir: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where the result is kept.", show_default="oddframe-data"),
    ] = None,
    config: Annotated[
        Path | None,
        Option(metavar="FILE", envvar="ODDFRAME_CONFIG", help="For the camera's rules and masks."),
    ] = None,
    timezone: Annotated[
        str | None,
        Option(
            metavar="ZONE",
            help="Of the times in the files' names, as Europe/Berlin.",
            show_default="the camera's, or else this machine's",
        ),
    ] = None,
) -> None:
    """Run recordings as one camera, at their own dates. Run it again to go on."""
    from zoneinfo import ZoneInfo

    from tqdm import tqdm

    from oddframe.service.replay import run
    from oddframe.service.replay.folder import list_recordings

    settings, recorded, zone_name = _settings(config, camera, data_dir, timezone)
    zone = ZoneInfo(zone_name) if zone_name else None
    listing = list_recordings(folder, camera, zone, settings.data_dir)
    problems: dict[str, None] = {}

    def problem(text: str) -> None:
        if text not in problems:
            problems[text] = None
            tqdm.write(f"error: {text}", sys.stderr)

    for text in listing.problems:
        problem(text)
    if not listing.recordings:
        raise UserError(f"{name_of(folder)} has no video that can be read and dated")
    if listing.zone and not zone:
        here = f"this machine's time zone ({listing.zone})"
        print(f"Reading names in {here}; for another, give --timezone.", file=sys.stderr)
    if config and camera not in settings.cameras:
        print(f"{config} has no camera {camera}, so it has no rules or masks.", file=sys.stderr)

    # A log gets a line now and then, and not one a second.
    every_s = 1 if sys.stderr.isatty() else 30
    total = len(listing.recordings)
    bar = tqdm(total=total, unit="file", mininterval=every_s, miniters=0, leave=False)

    def progress(files: int, time_s: float) -> None:
        bar.set_description_str(_moment(time_s, zone), refresh=False)
        bar.update(files - bar.n)

    # It warns of each part of a video that falls in a gap. The summary counts those with none.
    logging.getLogger("oddframe.service.evidence").setLevel(logging.ERROR)
    watcher, began_s = run.Watcher(problem, progress), time.monotonic()

    def stop(number: int, frame: object) -> None:
        watcher.stop.set()
        signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    with bar:
        summary = run.replay(settings, recorded, listing, watcher, configured=bool(config))
    print(*_lines(summary, listing, zone, time.monotonic() - began_s), sep="\n")
    if problems:
        print(f"{_count(len(problems), 'file')} could not be used in full; each is named above.")
    if not summary.finished:
        print("Stopped. Run the same command to go on.")
        raise Exit(128 + signal.SIGINT)
    print(f"To see it: oddframe serve --data-dir {shlex.quote(str(settings.data_dir))}")
    raise Exit(1 if problems else 0)


def _settings(
    config: Path | None, id: str, data_dir: Path | None, timezone: str | None
) -> "tuple[Settings, Camera, str | None]":
    """The last is the zone of the names. A recorder's need not be that of the schedules."""
    from oddframe.service.cameras.recorded import URL, portable_settings, recorded_camera
    from oddframe.service.config.camera import check_camera_id
    from oddframe.service.config.loading import load_plain_settings, load_settings

    try:
        check_camera_id(id)
    except ValueError as error:
        raise UserError(f"--camera: {error}") from None
    if timezone is not None:
        timezone = load_plain_settings(None, {}, {"timezone": timezone}).timezone
    options = {"data_dir": data_dir, "role": "all"}
    site_zone = load_plain_settings(config, os.environ, options).timezone or timezone
    settings = load_settings(config, os.environ, options | {"timezone": site_zone}, unopened=id)
    camera = settings.cameras.get(id) or settings.defaults.camera(id=id, url=URL)
    return settings, recorded_camera(id, portable_settings(camera)), timezone or camera.timezone


def _lines(summary: "Summary", listing: "Listing", zone: tzinfo | None, took_s: float) -> list[str]:
    lines = ["Nothing new to replay. To try other settings on these files, give a new --data-dir."]
    if summary.scored_s:
        gaps = f", with {_count(summary.gaps, 'gap')}" if summary.gaps else ""
        lines = [
            f"Replayed {timedelta(seconds=round(summary.scored_s))} of video{gaps}, "
            f"at {summary.scored_s / took_s:.1f}× real time."
        ]
    kinds = ", ".join(f"{count} {kind}" for kind, count in summary.alerts.most_common())
    lines.append(
        f"From {_moment(summary.since_s, zone)} to {_moment(summary.until_s, zone)}: "
        f"{_count(summary.alerts.total(), 'alert')}{kinds and f' ({kinds})'}."
    )
    if summary.without_video:
        lines.append(f"{_count(summary.without_video, 'alert')} got no video; each one says why.")
    lines += [f"`{name}` is still learning, and could not alert." for name in summary.learning]
    names = [name_of(path) for path in listing.not_videos[:_NAMED_AT_MOST]]
    more = ", …" if len(listing.not_videos) > len(names) else ""
    left_out = {
        "replayed before": summary.earlier_files,
        "with only video that another has": summary.repeats + listing.copies,
        "of other cameras": listing.other_cameras,
        f"with no video ({', '.join(names)}{more})": len(listing.not_videos),
    }
    return lines + [f"Left out {_count(n, 'file')} {why}." for why, n in left_out.items() if n]


def _moment(time_s: float, zone: tzinfo | None) -> str:
    return f"{datetime.fromtimestamp(time_s, zone):%Y-%m-%d %H:%M:%S}"


def _count(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
