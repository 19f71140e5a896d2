"""The data directory: made, checked, and held against a second instance."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock, Timeout

from oddframe.models.errors import UserError
from oddframe.service.config.settings import Settings


@contextmanager
def claim_data_dir(settings: Settings) -> Iterator[None]:
    """Different roles may share a directory. The locks end with the process, however it ends."""
    folder = settings.data_dir
    with ExitStack() as locks:
        for role in ("ingest", "inference", "api"):
            try:
                # It holds tokens, camera logins and pictures of people.
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                if settings.runs(role):
                    locks.enter_context(FileLock(folder / f".{role}.lock", timeout=0))
            except Timeout:
                raise UserError(
                    f"another oddframe is running the {role} role in {folder}; "
                    "stop it, or give this one its own --data-dir"
                ) from None
            except OSError as error:
                raise unwritable(settings, error) from None
        yield


def unwritable(settings: Settings, error: OSError) -> UserError:
    return UserError(
        f"cannot write to the data directory {settings.data_dir} ({error.strerror}); "
        "make it a folder that this user can write to, or choose another with --data-dir"
    )
