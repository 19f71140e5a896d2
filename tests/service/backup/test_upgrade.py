"""The backup before a migration, with this code and fewer migrations as the earlier release."""

import errno
import os
import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest

from oddframe.models.core.errors import UserError
from oddframe.service.backup.directory import restore, save
from oddframe.service.backup.upgrade import back_up_before_migration
from oddframe.service.store.database import MIGRATIONS, Database, stored_format
from support.service import serve

NOW = len(MIGRATIONS)
ARCHIVE = f"before-upgrade-{NOW - 2}-to-{NOW}.tar"


@pytest.fixture
def folder(tmp_path):
    """As a power cut leaves it: the last change is only in the WAL."""
    with closing(Database(tmp_path / "live", MIGRATIONS[:-2])) as database:
        database.write(lambda db: db.execute("INSERT INTO ballast VALUES ('last')"))
        folder = shutil.copytree(tmp_path / "live", tmp_path / "oddframe-data")
    for name in ("token", "state/yard/notes", "clips/0/1-1.mp4", "holiday.mp4"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return folder


def archives(folder):
    return sorted(path.name for path in folder.glob("*before-upgrade*"))


def restored(archive, to):
    with archive.open("rb") as source:
        restore(source, to)
    return {str(path.relative_to(to)) for path in to.rglob("[!.]*") if path.is_file()}


def test_serve_leaves_a_backup_that_the_earlier_release_restores(folder, tmp_path, monkeypatch):
    (folder / "before-upgrade-1-to-2.tar").touch()
    with serve(tmp_path, ODDFRAME_BACKBONE="./absent") as service:
        assert ARCHIVE in service.wait_until("/api/v1/cameras").log
    assert (stored_format(folder), archives(folder)) == (NOW, [ARCHIVE])
    assert (folder / ARCHIVE).stat().st_mode & 0o777 == 0o600
    save(folder, tmp_path / "later.tar")
    assert ARCHIVE not in restored(tmp_path / "later.tar", tmp_path / "later")

    monkeypatch.setattr("oddframe.service.backup.archive.MIGRATIONS", MIGRATIONS[:-2])
    names = restored(folder / ARCHIVE, tmp_path / "back")

    assert names - {"metrics-token"} == {
        "oddframe.db",
        "oddframe.db-wal",
        "token",
        "state/yard/notes",
    }
    with closing(Database(tmp_path / "back", MIGRATIONS[:-2])) as database:
        assert database.rows("SELECT * FROM ballast") == [("last",)]


def test_an_upgrade_that_was_cut_off_keeps_its_backup(folder):
    back_up_before_migration(folder)
    Database(folder, MIGRATIONS[:-1]).close()

    back_up_before_migration(folder)

    assert archives(folder) == [ARCHIVE]


def test_a_new_a_current_and_a_damaged_database_get_none(tmp_path):
    back_up_before_migration(tmp_path)
    Database(tmp_path).close()
    back_up_before_migration(tmp_path)
    (tmp_path / "oddframe.db").write_bytes(b"damaged" * 100)
    back_up_before_migration(tmp_path)

    assert archives(tmp_path) == []


def no_space(_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize(
    ("name", "stand_in", "words"),
    [
        ("shutil.disk_usage", lambda _: SimpleNamespace(free=0), r"free \d+ MB"),
        ("os.fsync", no_space, "No space left"),
    ],
)
def test_a_full_disk_changes_nothing(folder, monkeypatch, name, stand_in, words):
    (folder / "before-upgrade-1-to-2.tar").touch()
    monkeypatch.setattr(name, stand_in)

    with pytest.raises(UserError, match=words):
        back_up_before_migration(folder)

    assert (stored_format(folder), archives(folder)) == (NOW - 2, ["before-upgrade-1-to-2.tar"])
