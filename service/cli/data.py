"""`oddframe backup`, `restore` and `export`: the commands on a data directory."""

import os
import shlex
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from oddframe.models.core.errors import UserError

PIPE = Path("-")

Config = Annotated[
    Path | None, Option(metavar="FILE", envvar="ODDFRAME_CONFIG", help="The service's YAML file.")
]
DataDir = Annotated[
    Path | None, Option(metavar="DIR", help="The data directory.", show_default="oddframe-data")
]


def backup(
    archive: Annotated[Path, Argument(help="The new tar file, or - for standard output.")],
    no_videos: Annotated[bool, Option("--no-videos", help="Leave out alerts' videos.")] = False,
    no_media: Annotated[
        bool, Option("--no-media", help="Leave out videos, snapshots and the search index.")
    ] = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Write the data directory to one archive. The service may be running."""
    from oddframe.service.backup.directory import MEDIA, VIDEOS, save, stream
    from oddframe.service.config.loading import load_plain_settings

    folder = load_plain_settings(config, os.environ, {"data_dir": data_dir}).data_dir
    left_out = MEDIA if no_media else VIDEOS if no_videos else ()
    if archive != PIPE:
        saved = save(folder, archive, left_out)
        care = f"{archive} has mode 0600"
    elif sys.stdout.isatty():
        raise UserError("standard output is a terminal; redirect it, and run this without -t")
    else:
        saved = stream(folder, sys.stdout.buffer, left_out)
        sys.stdout.buffer.flush()
        care = "keep it where only you can read it"
    print(
        f"Saved {saved.files} files, {saved.size_bytes / 1e6:.1f} MB, from {folder}.",
        f"The archive holds camera logins and tokens, unencrypted: {care}.",
        sep="\n",
        file=sys.stderr,
    )
    if not saved.has_database:
        print("It has no alerts or cameras: those are in the API's directory.", file=sys.stderr)


def restore(
    archive: Annotated[Path, Argument(help="What `backup` wrote, or - for standard input.")],
    check: Annotated[bool, Option("--check", help="Only verify the archive.")] = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Verify a backup, and unpack it into a new or empty data directory."""
    from oddframe.service.backup import directory
    from oddframe.service.config.loading import load_plain_settings

    with nullcontext(sys.stdin.buffer) if archive == PIPE else archive.open("rb") as source:
        if check:
            contents, done = directory.verify(source), "The archive is whole"
        else:
            folder = load_plain_settings(config, os.environ, {"data_dir": data_dir}).data_dir
            contents, done = directory.restore(source, folder), f"Restored {folder}"
    without = f", without {', '.join(contents.left_out)}" if contents.left_out else ""
    print(
        f"{done}: {contents.files} files, {contents.size_bytes / 1e6:.1f} MB, "
        f"as of {contents.created}{without}.",
        file=sys.stderr,
    )


def export(
    out: Annotated[Path, Argument(help="The folder to write: a new or an empty one.")],
    camera: Annotated[
        list[str] | None, Option(help="Only this camera's alerts. May be repeated.")
    ] = None,
    config: Config = None,
    data_dir: Annotated[
        Path | None,
        Option(metavar="DIR", help="The API role's data directory.", show_default="oddframe-data"),
    ] = None,
) -> None:
    """Write the alerts that have a verdict as a data set for train. The service may be running."""
    from oddframe.service.config.loading import load_settings
    from oddframe.service.evidence.export import export_alerts

    settings = load_settings(config, os.environ, {"data_dir": data_dir})
    written, left_out, unmasked = export_alerts(settings.data_dir, out, camera or ())
    for why, count in left_out.items():
        print(f"Left out {count}: {why}.", file=sys.stderr)
    if unmasked:
        print(
            f"Videos that lack a privacy mask which their camera has now: {unmasked}. "
            "Look at them before you share the folder.",
            file=sys.stderr,
        )
    counts = ", ".join(f"{count} {what}" for what, count in sorted(written.items()))
    following = shlex.join(["oddframe", "check", str(out)])
    print(f"Wrote {out}: {counts}. Look it over: {following}", file=sys.stderr)
