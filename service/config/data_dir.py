"""The data directory: made, checked, closed to other users, and held against a second instance."""

import hashlib
import logging
import os
import re
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from oddframe.models.core.errors import UserError
from oddframe.service.config.settings import Settings

MAX_REPLICAS = 64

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


@contextmanager
def claim_data_dir(settings: Settings) -> Iterator[str]:
    """Different roles may share a directory, and so may replicas of a worker.

    The locks end with the process, however it ends. So what this yields is a name that no other
    live process has, and that a restarted one gets again. Meanwhile all that the process
    makes is for its user alone.
    """
    folder = settings.data_dir
    places = MAX_REPLICAS if settings.role in ("ingest", "inference") else 1
    name = [socket.gethostname(), str(folder.absolute()), settings.role]
    with ExitStack() as locks:
        locks.callback(os.umask, os.umask(0o077))
        for role in ("ingest", "inference", "api"):
            try:
                # It holds tokens, camera logins and pictures of people.
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                if settings.runs(role):
                    name.append(_take_place(locks, folder, role, places))
            except Timeout:
                raise UserError(
                    f"another oddframe is running the {role} role in {folder}; "
                    "stop it, or give this one its own --data-dir"
                ) from None
            except OSError as error:
                raise unwritable(settings, error) from None
        tighten(folder)
        yield hashlib.sha256(ascii(name).encode()).hexdigest()[:16]


def _take_place(locks: ExitStack, folder: Path, role: str, places: int) -> str:
    for name in (role, *(f"{role}-{place}" for place in range(2, places + 1))):
        with suppress(Timeout):
            locks.enter_context(FileLock(folder / f".{name}.lock", timeout=0))
            return name
    raise Timeout(role)


def unwritable(settings: Settings, error: OSError) -> UserError:
    return UserError(
        f"cannot write to the data directory {settings.data_dir} ({error.strerror}); "
        "make it a folder that this user can write to, or choose another with --data-dir"
    )


def tighten(data_dir: Path) -> None:
    """Takes other users' rights from what the service has written.

    The directory may hold other things too, as with `--data-dir .`. So its own mode stays, and so
    does that of any name which the service would not give. Generated tokens are private from the
    start: one that is not was shared on purpose.
    """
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
