"""`oddframe export`: reviewed alerts out, as a data set."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def export(
    out: Annotated[Path, Argument(help="The folder to write: a new or an empty one.")],
    camera: Annotated[
        list[str] | None, Option(help="Only this camera's alerts. May be repeated.")
    ] = None,
    config: Annotated[
        Path | None,
        Option(metavar="FILE", envvar="ODDFRAME_CONFIG", help="The service's YAML file."),
    ] = None,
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
