"""What restore refuses, and that a refusal or a failure leaves things as they were."""

import errno
import hashlib
import io
import json
import os
import random
import subprocess
import tarfile
import tracemalloc
from pathlib import Path

import pytest
from filelock import FileLock

from oddframe.models.core.errors import UserError
from oddframe.service.backup.archive import MANIFEST, SUMS
from oddframe.service.backup.directory import restore, save, verify
from oddframe.service.config.data_dir import claim_data_dir
from oddframe.service.config.settings import Settings

FILES = {
    "token": b"secret\n",
    "state/.hidden-0a/scene.safetensors": bytes(range(256)) * 9,
    f"state/caf\u00e9 {'x' * 120}/empty": b"",
}


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def files_in(folder):
    paths = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def crafted(name="data/token", manifest=(), **fields):
    """With the right checksums, so that only what is asked for is wrong."""
    manifest = {"format": 1, "created": "", "left_out": [], **dict(manifest)}
    members = {MANIFEST: json.dumps(manifest).encode(), name: b""}
    sums = "".join(f"{hashlib.sha256(c).hexdigest()}  {n}\n" for n, c in members.items())
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for each, content in (members | {SUMS: sums.encode()}).items():
            member = tarfile.TarInfo(each)
            member.size = len(content)
            for key, value in fields.items() if each == name else ():
                setattr(member, key, value)
            tar.addfile(member, io.BytesIO(content))
    return out.getvalue()


@pytest.fixture
def archive(tmp_path):
    transient = {"reserve": b"x", "state/a/.0f.tmp": b"x", "deployed/a/b": b"x", ".api.lock": b""}
    save(fill(tmp_path / "old", FILES | transient), tmp_path / "a.tar")
    return (tmp_path / "a.tar").read_bytes()


@pytest.mark.parametrize("source", [io.BytesIO, Pipe])
def test_files_come_back_private_on_a_new_volume(tmp_path, archive, source):
    (tmp_path / "new/lost+found").mkdir(parents=True)
    fill(tmp_path / "new", {".restore.tmp/token": b"of a restore that was killed"})

    assert restore(source(archive), tmp_path / "new").files == len(FILES)

    assert files_in(tmp_path / "new") == FILES
    paths = [tmp_path / "a.tar", tmp_path / "new/token", *(tmp_path / "new").glob("state/**/*")]
    assert {path.stat().st_mode & 0o077 for path in paths} == {0}


def test_tar_and_sha256sum_can_read_it(tmp_path, archive):
    script = f"mkdir out && cd out && tar xf ../a.tar && sha256sum --check {SUMS}"

    assert subprocess.check_output(["sh", "-c", script], cwd=tmp_path).count(b": OK") == 4


def test_damage_is_refused_or_changes_nothing(tmp_path, archive):
    chance, refused = random.Random(1), 0
    used = len(archive.rstrip(b"\0"))
    for turn in range(200):
        at = chance.randrange(used)
        flipped = bytes([archive[at] ^ 1 << chance.randrange(8)]) + archive[at + 1 :]
        target = tmp_path / str(turn)
        try:
            restore(io.BytesIO(archive[:at] + (flipped if turn % 2 else b"")), target)
        except UserError:
            refused += 1
            assert not target.exists()
        else:
            assert turn % 2
            assert files_in(target) == FILES
    assert refused > 150


@pytest.mark.parametrize("source", [io.BytesIO, Pipe])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (crafted("data/../../escaped"), "leads out"),
        (crafted("data//escaped"), "leads out"),
        (crafted("data/..\\escaped"), "leads out"),
        (crafted("escaped"), "leads out"),
        (crafted(type=tarfile.SYMTYPE, linkname=".."), "link"),
        (crafted(type=tarfile.LNKTYPE, linkname=MANIFEST), "link"),
        (crafted(type=tarfile.FIFOTYPE), "no plain file"),
        (crafted(pax_headers={"comment": "x" * 100_000}), "no plain file"),
        (crafted(manifest={"format": 2}), "format 2, newer"),
        (crafted(manifest={"database_format": 999}), "format 999, newer"),
        (crafted(manifest={"created": None}), "damaged"),
        (b"", "no oddframe backup"),
        (b"SQLite format 3\0" * 99, "no oddframe backup"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_archive_leaves_no_file(tmp_path, content, cause, source):
    assert verify(source(crafted())).files == 1

    with pytest.raises(UserError, match=cause):
        restore(source(content), tmp_path / "deep/new")

    assert files_in(tmp_path) == {}


def test_a_directory_that_is_in_use_or_not_empty_is_refused(tmp_path, archive):
    before = files_in(tmp_path)
    with pytest.raises(UserError, match="not empty"):
        restore(io.BytesIO(archive), tmp_path / "old")
    with (
        claim_data_dir(Settings(data_dir=tmp_path / "new", role="ingest")),
        pytest.raises(UserError, match="running"),
    ):
        restore(io.BytesIO(archive), tmp_path / "new")
    with FileLock(tmp_path / "new/.ingest-2.lock"), pytest.raises(UserError, match="running"):
        restore(io.BytesIO(archive), tmp_path / "new")

    assert files_in(tmp_path) == before


@pytest.mark.parametrize(("owner", "call"), [(os, "fsync"), (Path, "rename")])
def test_a_disk_that_fills_midway_leaves_nothing_behind(
    tmp_path, archive, monkeypatch, owner, call
):
    real, calls, before = getattr(owner, call), [], files_in(tmp_path)

    def second_fails(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise OSError(errno.ENOSPC, "full")
        return real(*arguments)

    monkeypatch.setattr(owner, call, second_fails)
    with pytest.raises(OSError, match="full"):
        restore(io.BytesIO(archive), tmp_path / "new")

    assert files_in(tmp_path) == before
    assert restore(io.BytesIO(archive), tmp_path / "new").files == len(FILES)


@pytest.mark.parametrize(
    ("data", "out", "cause"),
    [
        ("old", "a.tar", "exists"),
        ("old", "old/b.tar", "inside"),
        ("old", "none/b.tar", "no folder"),
        ("typo", "b.tar", "check --data-dir"),
        ("junk", "b.tar", "not a database"),
    ],
)
def test_a_refused_backup_writes_nothing(tmp_path, archive, data, out, cause):
    fill(tmp_path / "junk", {"oddframe.db": b"text" * 999})
    before = files_in(tmp_path)

    with pytest.raises(UserError, match=cause):
        save(tmp_path / data, tmp_path / out)

    assert files_in(tmp_path) == before


def test_a_folder_on_another_disk_is_followed_and_missed_if_it_is_away(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/search").symlink_to(fill(tmp_path / "disk", {"1/rows": b"r"}))
    save(fill(tmp_path / "old", FILES), tmp_path / "a.tar")
    restore(io.BytesIO((tmp_path / "a.tar").read_bytes()), tmp_path / "new")
    assert files_in(tmp_path / "new") == FILES | {"search/1/rows": b"r"}

    (tmp_path / "disk").rename(tmp_path / "unmounted")
    with pytest.raises(UserError, match="link to nothing"):
        save(tmp_path / "old", tmp_path / "b.tar")


def test_memory_does_not_grow_with_the_files(tmp_path):
    fill(tmp_path / "old", {"state/big": bytes(32 << 20)})

    tracemalloc.start()
    try:
        save(tmp_path / "old", tmp_path / "a.tar")
        with (tmp_path / "a.tar").open("rb") as source:
            restore(source, tmp_path / "new")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert (tmp_path / "new/state/big").stat().st_size == 32 << 20
    assert peak < 12 << 20
