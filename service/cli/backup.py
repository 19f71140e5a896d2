"""`oddframe backup`."""

import os
import sys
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
