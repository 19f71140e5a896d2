"""`oddframe restore`."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from oddframe.service.cli.backup import PIPE, Config, DataDir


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
