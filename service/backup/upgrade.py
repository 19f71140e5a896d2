"""The backup that is taken before the database is migrated, for a way back to the earlier release.

It is an ordinary archive, without media: a migration leaves those alone, and they may be large.
"""

import logging
import shutil
from pathlib import Path

from oddframe.models.core.errors import UserError
from oddframe.service.backup.archive import writing
from oddframe.service.backup.directory import MEDIA, UPGRADE_BACKUP, list_files, new_archive
from oddframe.service.store.database import DATABASE, MIGRATIONS, RESERVE_BYTES, stored_format

# By name, since a data directory may hold other things too, as with `--data-dir .`. Nothing writes
# to the database yet, so it is read as files, which needs no room for a second copy.
_FILES = (DATABASE, f"{DATABASE}-wal", "token", "metrics-token")
_FOLDERS = ("checkpoints", "outbox", "state")
_TAR_BYTES_A_FILE = 2048

log = logging.getLogger(__name__)


def back_up_before_migration(data_dir: Path) -> None:
    """Call with the directory claimed. Raises `UserError`, with nothing changed, if it cannot."""
    found, wanted = stored_format(data_dir), len(MIGRATIONS)
    if not 0 < found < wanted:
        return
    # An upgrade was cut off between two migrations, and no release reads the format that it left.
    if any((data_dir / UPGRADE_BACKUP.format(older, wanted)).exists() for older in range(found)):
        return
    archive = data_dir / UPGRADE_BACKUP.format(found, wanted)
    try:
        _write(data_dir, archive, found)
    except OSError as error:
        raise _refusal(data_dir, f"{error.strerror}; mend that") from None
    for earlier in set(data_dir.glob(UPGRADE_BACKUP.format("*", "*"))) - {archive}:
        earlier.unlink()
    log.info("Upgrading the database. The earlier release can restore %s", archive)


def _write(data_dir: Path, archive: Path, database_format: int) -> None:
    names = [name for name in _FILES if (data_dir / name).is_file()]
    names += [name for folder in _FOLDERS for name in list_files(data_dir, f"{folder}/", ())]
    needed = sum((data_dir / name).stat().st_size + _TAR_BYTES_A_FILE for name in names)
    # Filling the disk would stop the migration, and the other programs on it.
    if (lacking := needed + RESERVE_BYTES - shutil.disk_usage(data_dir).free) > 0:
        raise _refusal(data_dir, f"the disk is too full; free {lacking / 1e6 + 1:.0f} MB")
    with (
        new_archive(archive, data_dir / ".before-upgrade.tmp") as out,
        writing(out, data_dir, database_format, sorted(MEDIA)) as writer,
    ):
        for name in names:
            writer.add_file(name, data_dir / name)


def _refusal(data_dir: Path, problem: str) -> UserError:
    return UserError(
        f"{data_dir} must be backed up before its database is upgraded, but {problem} and start "
        "again. Nothing was changed, so the earlier release still runs there."
    )
