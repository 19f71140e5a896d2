"""The data directory: made, checked, and held against a second instance."""

import hashlib
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from oddframe.models.core.errors import UserError
from oddframe.service.config.private_files import tighten
from oddframe.service.config.settings import Settings

MAX_REPLICAS = 64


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
