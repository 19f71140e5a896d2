"""`oddframe serve`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def serve(
    sources: Annotated[
        list[str] | None,
        Argument(
            metavar="[SOURCE]...",
            help="RTSP or HTTP URLs, devices or video files. They become cameras cam1, cam2, ...",
            show_default=False,
        ),
    ] = None,
    config: Annotated[
        Path | None,
        Option(metavar="FILE", envvar="ODDFRAME_CONFIG", help="YAML file of cameras and settings."),
    ] = None,
    data_dir: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Where alerts, scores, tokens and learned state are kept.",
            show_default="oddframe-data",
        ),
    ] = None,
    host: Annotated[
        str | None,
        Option(help="Address to listen on; 0.0.0.0 for all.", show_default="127.0.0.1"),
    ] = None,
    port: Annotated[int | None, Option(help="Port to listen on.", show_default="8000")] = None,
    redis: Annotated[
        str | None, Option(metavar="URL", help="Pass work through this Redis, not through memory.")
    ] = None,
    role: Annotated[
        str | None,
        Option(
            metavar="all|ingest|inference|api",
            help="Run one role only; needs --redis.",
            show_default="all",
        ),
    ] = None,
    node: Annotated[
        str | None,
        Option(
            metavar="NAME", help="This worker's name, for cameras whose `node` pins them to it."
        ),
    ] = None,
) -> None:
    """Watch cameras and serve their scores and alerts. With no camera, run a generated one."""
    from oddframe.service.config.loading import load_settings
    from oddframe.service.runtime.process import Shutdown

    shutdown = Shutdown()
    options = {"data_dir": data_dir, "host": host, "port": port, "redis": redis, "role": role}
    settings = load_settings(config, os.environ, options | {"node": node}, sources or ())

    from oddframe.service.app import run
    from oddframe.service.runtime.process import (
        favour_latency,
        let_threads_finish,
        return_memory,
    )

    return_memory()
    let_threads_finish()
    if settings.role == "api":
        favour_latency()
    run(settings, shutdown, demo=config is None and not sources)
    shutdown.exit()
