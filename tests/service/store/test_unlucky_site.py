"""What a data directory has to come through: a wrong clock, a lost database, loose modes."""

import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from threading import Lock

import pytest

from oddframe.models.core.errors import UserError
from oddframe.service.config.data_dir import claim_data_dir
from oddframe.service.config.settings import Settings
from oddframe.service.search.index import SearchIndex
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.database import Database
from oddframe.service.store.media import MediaFile, note
from oddframe.service.store.retention import sweep
from oddframe.service.store.scores import ScoreStore
from oddframe.service.store.window import Window
from support.api import at, event, running_api, score
from support.programs import wait_for
from support.search import sighting
from support.service import serve

FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)


def add(folder, id, revision=0):
    """An alert with a picture and a video, whose contents tell them apart."""
    with closing(Database(folder)) as database:
        AlertStore(database).record([event(id, jpeg=id.encode(), start=datetime.now(UTC))])
        with database.read() as db:
            [(number,)] = db.execute("SELECT number FROM alerts WHERE id = ?", [id])
        file = MediaFile(number, "clip", revision, 9)
        file.under(folder).parent.mkdir(parents=True, exist_ok=True)
        file.under(folder).write_text(f"{id} cut {revision}")
        MediaFile(number, "clip", revision - 1).under(folder).unlink(missing_ok=True)
        database.write(lambda db: note(db, file, (0, 1)))


def swept(folder):
    with closing(Database(folder)) as database:
        list(sweep(database, AlertStore(database).snapshots.media, Lock()))
    return {path.read_text() for path in folder.glob("*s/*/*")}


@pytest.mark.skipif(not FAKETIME, reason="needs libfaketime")
def test_a_real_service_deletes_nothing_for_a_wrong_clock_and_reports_it(tmp_path):
    data, offset = tmp_path / "oddframe-data", tmp_path / "offset"
    add(data, "a")
    with closing(Database(data)) as database:
        ScoreStore(database).add([score(datetime.now(UTC))])
    SearchIndex(data / "search", 86_400, 1e9).add([sighting(0)])
    (tmp_path / "site.yml").write_text("defaults: {detectors: [scene]}")

    def evidence():
        with closing(sqlite3.connect(data / "oddframe.db")) as db:
            [scores] = db.execute("SELECT count(*) FROM scores")
        return scores, {*data.glob("*s/*/*"), *data.glob("search/*/*")}

    def set_clock(text):
        (tmp_path / "draft").write_text(text)
        (tmp_path / "draft").replace(offset)

    before = evidence()
    set_clock("+40d")
    with serve(
        tmp_path,
        *("--config", "site.yml"),
        LD_PRELOAD=FAKETIME,
        FAKETIME_TIMESTAMP_FILE=offset,
        FAKETIME_NO_CACHE=1,
        FAKETIME_DONT_FAKE_MONOTONIC=1,
        FAKETIME_FORCE_MONOTONIC_FIX=0,
    ) as service:
        service.wait_until("/healthz")

        def says(path, text):
            return text in service.get(path).text or time.sleep(0.1)

        wait_for(lambda: says("/metrics", "oddframe_media_bytes 10.0") or evidence() != before, 60)
        assert evidence() == before
        assert says("/readyz", "40 days later")
        for text, report in (("-20000d", "back by 20040 days"), ("+0", "forward by 20000 days")):
            set_clock(text)
            wait_for(lambda report=report: says("/readyz", report), 60)
        assert service.stop() == 0
    assert evidence() == before


@pytest.mark.parametrize("back", [timedelta(hours=1), timedelta(days=365)])
def test_the_queue_keeps_the_order_of_raising(tmp_path, back):
    with running_api(tmp_path) as api:
        for id, start in zip("abcd", (at(0), at(9), at(20) - back, at(30) - back), strict=True):
            api.commit(event(id, start=start))

        def ids(**params):
            return "".join(
                each["id"] for each in api.everything("/api/v1/alerts", limit=1, **params)
            )

        assert ids() == ids(camera="yard", review="pending") == ids(state="open") == "dcba"
        assert ids(order="oldest", until=at(5).isoformat()) == "acd"
        assert (ids(beyond=3), ids(beyond=2, order="oldest")) == ("ba", "cd")


def test_another_score_with_the_same_start_is_kept_and_a_repeated_one_is_not(tmp_path):
    with closing(Database(tmp_path)) as database:
        for value in (0.25, 0.75, 0.25, 0.75):
            ScoreStore(database).add([score(at(0), score=value)])
        kept, _ = ScoreStore(database).page("yard", None, Window())

    assert [each.score for each in kept] == [0.75, 0.25]


def test_the_media_of_a_database_that_was_moved_away_stays(tmp_path):
    add(tmp_path, "a")
    add(tmp_path, "b", revision=1)
    (tmp_path / "oddframe.db").rename(tmp_path / "damaged")

    add(tmp_path, "c")
    add(tmp_path, "d")

    assert swept(tmp_path) == {*"abcd", "a cut 0", "b cut 1", "c cut 0", "d cut 0"}


def test_media_that_is_later_than_a_restored_database_stays(tmp_path):
    add(tmp_path, "a")
    shutil.copy(tmp_path / "oddframe.db", tmp_path / "backup")
    add(tmp_path, "a", revision=1)
    add(tmp_path, "b")
    shutil.copy(tmp_path / "backup", tmp_path / "oddframe.db")

    add(tmp_path, "c")

    assert swept(tmp_path) == {*"abc", "a cut 1", "b cut 0", "c cut 0"}
    with closing(Database(tmp_path)) as database, database.read() as db:
        assert db.execute("SELECT revision FROM media WHERE alert = 1").fetchone() == (1,)


def test_a_log_that_a_moved_database_left_is_not_applied_to_the_new_one(tmp_path):
    with closing(Database(tmp_path / "old")) as database:
        AlertStore(database).record([event("a")])
        shutil.copy(tmp_path / "old/oddframe.db-wal", tmp_path)

    with closing(Database(tmp_path)) as database:
        assert AlertStore(database).page(Window()) == ([], None)
    assert len(list(tmp_path.glob("oddframe.db-wal.*"))) == 1


@pytest.mark.parametrize("size_bytes", [0, 1])
def test_a_database_that_is_cut_to_nothing_is_refused(tmp_path, size_bytes):
    add(tmp_path, "a")
    os.truncate(tmp_path / "oddframe.db", size_bytes)

    with pytest.raises(UserError, match="oddframe restore"):
        Database(tmp_path)
    assert (tmp_path / "oddframe.db").stat().st_size == size_bytes


@pytest.mark.parametrize("connections", [1, 2])
def test_a_crash_while_the_database_is_first_made_is_not_taken_for_damage(tmp_path, connections):
    script = f"""
import itertools, os, sys
from pathlib import Path
from oddframe.service.store.database import Database
count = itertools.count(1)
def crash(name, _):
    if name == "sqlite3.connect/handle" and next(count) == {connections}:
        os._exit(9)
sys.addaudithook(crash)
Database(Path(sys.argv[1]))
"""
    assert subprocess.run([sys.executable, "-P", "-c", script, tmp_path]).returncode == 9

    add(tmp_path, "a")


def test_only_the_service_reads_its_files_and_others_files_stay_as_they_are(tmp_path):
    umask = os.umask(0o022)
    try:
        tmp_path.chmod(0o755)
        add(tmp_path, "earlier")
        SearchIndex(tmp_path / "search", 86_400, 1e9).add([sighting(0)])
        state = tmp_path / "state/yard-0123456789ab/scene.safetensors"
        foreign = [
            tmp_path / name for name in ("notes.txt", "clips/holiday/1.mp4", "metrics-token")
        ]
        for path in (state, *foreign):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()

        with claim_data_dir(Settings(data_dir=tmp_path)):
            add(tmp_path, "later")
        assert os.umask(0o022) == 0o022
    finally:
        os.umask(umask)

    # Nobody else can enter search/, which has always been private.
    paths = {path for path in tmp_path.rglob("*") if not path.is_relative_to(tmp_path / "search")}
    readable = {path for path in (tmp_path, *paths) if path.stat().st_mode & 0o077}
    assert readable == {tmp_path, *foreign, tmp_path / "clips", tmp_path / "clips/holiday"}


def test_the_audit_log_is_filtered_by_part_of_a_name(tmp_path):
    with running_api(tmp_path) as api:
        for number, name in enumerate(("Änna Berg", "Berg", "Carl")):
            headers = api.token(name, role="admin")
            api.http.post("/api/v1/tokens", json={"name": f"t{number}"}, headers=headers)

        def names(who):
            return [each["who"] for each in api.everything("/api/v1/audit", who=who, limit=1)]

        assert names("berg") == ["Berg", "Änna Berg"]
        assert (names("änna"), names("Berg"), names("%")) == (["Änna Berg"], ["Berg"], [])
