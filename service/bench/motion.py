"""A second peer: `motion`, the common motion detector, which knows no objects or events."""

import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from oddframe.models.core.errors import UserError
from oddframe.models.video.clip import CLIP_FPS
from oddframe.service.bench.child import child
from oddframe.service.bench.footage import HEIGHT, WIDTH

# It writes nothing and listens nowhere, so this is the least that it can cost.
_SETTINGS = f"""\
width {WIDTH}
height {HEIGHT}
framerate {CLIP_FPS}
movie_output off
picture_output off
stream_port 0
webcontrol_port 0
"""
_JOIN_S, _SETTLE_S = 40.0, 3.0
_JOINED = "connected"


def find_motion() -> str | None:
    return shutil.which("motion")


def motion_cores(program: str, sources: Sequence[str], seconds: float) -> float:
    """What it takes for each of these RTSP cameras. Raises `UserError` if it does not run."""
    with tempfile.TemporaryDirectory(prefix="oddframe-bench-") as name:
        config, log = Path(name, "motion.conf"), Path(name, "motion.log")
        cameras = [Path(name, f"{number}.conf") for number in range(len(sources))]
        for path, source in zip(cameras, sources, strict=True):
            path.write_text(f"netcam_url {source}\n")
        listed = "".join(f"camera {path}\n" for path in cameras)
        config.write_text(f"{_SETTINGS}target_dir {name}\n{listed}")
        log.touch()
        command = [program, "-n", "-c", str(config), "-l", str(log)]
        with child("motion", command, os.environ | {"LC_ALL": "C"}, answers=False) as process:
            deadline_s = time.monotonic() + _JOIN_S
            while log.read_text(errors="replace").count(_JOINED) < len(sources):
                process.check()
                if time.monotonic() > deadline_s:
                    raise UserError("it did not connect to every camera")
                time.sleep(0.25)
            time.sleep(_SETTLE_S)
            cpu_s = process.cpu_s()
            time.sleep(seconds)
            return (process.cpu_s() - cpu_s) / seconds / len(sources)
