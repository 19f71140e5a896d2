"""Takes other users' rights from what the service has written in its data directory.

The directory may hold other things too, as with `--data-dir .`. So its own mode stays, and so does
that of any name which the service would not give. Generated tokens are private from the start: one
that is not was shared on purpose.
"""

import logging
import os
import re
import stat
from pathlib import Path

_DRAFT = r"\.[0-9a-f]{32}\.tmp"
_FILES = re.compile(r"oddframe\.db(-.*)?|reserve|\.(api|ingest|inference|secrets)(-\d+)?\.lock")
# For each folder, the names that the service gives inside it, level by level.
_FOLDERS = {
    "snapshots": (r"\d+", r"\d+\.jpg"),
    "clips": (r"\d+", r"\d+-\d+\.mp4"),
    "search": (r"\d+", r"header\.json|rows|vectors|thumbnails"),
    "checkpoints": (r"[0-9a-f]{64}\.zip",),
    "state": (r".*-[0-9a-f]{12}", r".+\.safetensors"),
    "deployed": (r"[0-9a-f]{16,}", r".+@\d+", r".+"),
}
_OTHERS = 0o077

log = logging.getLogger(__name__)


def tighten(data_dir: Path) -> None:
    try:
        for path in data_dir.iterdir():
            if _FILES.fullmatch(path.name) or path.name in _FOLDERS:
                _tighten(path, _FOLDERS.get(path.name, ()))
    except OSError as error:
        log.warning("other users may be able to read %s: %s", error.filename, error.strerror)


def _tighten(path: Path, levels: tuple[str, ...]) -> bool:
    """Whether it is all the service's. A folder is closed last, and then not searched again."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return True
    if status.st_uid != os.geteuid() or stat.S_ISDIR(status.st_mode) != bool(levels):
        return False
    if not status.st_mode & _OTHERS:
        return True
    if levels:
        own = [
            _tighten(child, ())
            if re.fullmatch(_DRAFT, child.name)
            else bool(re.fullmatch(levels[0], child.name)) and _tighten(child, levels[1:])
            for child in path.iterdir()
        ]
        if not all(own):
            return False
    path.chmod(stat.S_IMODE(status.st_mode) & ~_OTHERS)
    return True
