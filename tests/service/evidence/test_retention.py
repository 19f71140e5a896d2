import errno
import json
import os
import random
import shutil
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime
from unittest.mock import patch

import pytest

from oddframe.service.bus.requests import VideoAnswer
from oddframe.service.config.settings import Settings
from oddframe.service.evidence.videos import VideoAssembler
from oddframe.service.runtime.clock import CLOCK, Expiry
from oddframe.service.store import media
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.database import MIGRATIONS, Database
from oddframe.service.store.retention import Retention, sweep
from oddframe.service.store.scores import ROW_BYTES, ScoreStore
from oddframe.service.store.videos import find_video
from oddframe.service.store.window import Window
from support.api import NOON, at, event, running_api, score
from support.programs import wait_for

DAY_S = 86_400


class Record:
    """Each alert has 1,000 bytes of media: a snapshot of 100 and a video of 900."""

    def __init__(self, folder):
        self.folder = folder
        self.database = Database(folder)
        self.alerts, self.scores = AlertStore(self.database), ScoreStore(self.database)
        self.media = self.alerts.snapshots.media
        self.videos = VideoAssembler(self.database, self.media)

    def add(self, id, closed=True, **columns):
        self.alerts.record([event(id, closed, closed, jpeg=bytes(100))])
        self.save(id)
        for name, value in columns.items():
            self.sql(f"UPDATE alerts SET {name} = ? WHERE id = ?", value, id)

    def save(self, id):
        [pending] = [pending for pending in self.videos.owed() if pending.alert.id == id]
        self.videos.save(
            pending, VideoAnswer(start_s=pending.start_s, end_s=pending.end_s), bytes(900)
        )

    def sql(self, query, *values):
        return self.database.write(lambda db: db.execute(query, values).fetchall())

    def retain(self, now_s=None, **limits):
        now_s = now_s or time.time()
        kept = Retention(Settings(**limits), self.database, self.media, self.scores)
        with patch.object(CLOCK, "expiry", lambda age_s: Expiry(now_s - age_s)):
            list(kept.steps())
        return kept

    def sweep(self):
        list(sweep(self.database, self.media, self.videos.saving))

    def with_video(self):
        """Also checks that statuses, rows and files agree."""
        ids = [id for (id,) in self.sql("SELECT id FROM alerts WHERE clip = 'stored' ORDER BY id")]
        pictured = self.sql("SELECT number FROM alerts WHERE snapshot = 'stored'")
        paths = {find_video(self.database, id).path for id in ids}
        paths |= {self.alerts.snapshots.path(number) for (number,) in pictured}
        assert set(self.folder.glob("*s/*/*")) == paths
        assert self.sql("SELECT count(*) FROM media") == [(len(paths),)]
        return ids


@pytest.fixture
def record(tmp_path):
    made = Record(tmp_path)
    yield made
    made.database.close()


VERDICT = json.dumps({"value": "real", "by": "root", "at": "2026-01-01T00:00:00Z"})


def test_by_size_the_oldest_go_first_the_judged_last_and_the_protected_never(record):
    record.add("a", protected=1)
    record.add("b", verdict=VERDICT)
    record.add("c")
    record.add("d")

    for limit, left in ((4000, "abcd"), (3000, "abd"), (2000, "ab"), (1000, "a")):
        assert not record.retain(media_max_gb=(limit + 0.5) / 1e9).problem
        assert record.with_video() == list(left)
    assert "raise media_max_gb" in record.retain(media_max_gb=1e-9).problem
    assert record.with_video() == ["a"]
    gone = record.alerts.get("c")
    assert (gone.clip_status, gone.clip_url, gone.snapshot_status) == ("deleted", None, "deleted")


def test_by_age_media_goes_and_later_the_alert_with_its_events(record):
    record.add("kept", protected=1)
    record.add("old")
    record.add("open", closed=False)

    record.retain(time.time() + 29 * DAY_S)
    assert record.with_video() == ["kept", "old", "open"]
    record.retain(time.time() + 31 * DAY_S)
    assert record.with_video() == ["kept"]

    record.add("whole")
    last_seq = record.alerts.last_seq()
    # They have only just been stored, whatever their worker's clock said.
    record.retain(alert_retention_days=1)
    assert record.alerts.get("old")
    record.sql("UPDATE clips SET raised_s = ?", NOON.timestamp())
    # Age counts from an alert's end, which is 9 s after noon.
    record.retain(NOON.timestamp() + DAY_S + 5, alert_retention_days=1)
    assert record.alerts.get("old")
    record.retain(NOON.timestamp() + DAY_S + 15, alert_retention_days=1)

    assert record.with_video() == ["kept"]
    assert {each.id for each in record.alerts.page(Window())[0]} == {"kept", "open"}
    assert {json.loads(each)["id"] for each in record.alerts.tail(0)[0]} == {"kept", "open"}
    assert (record.alerts.last_seq(), len(record.sql("SELECT * FROM clips"))) == (last_seq, 2)


def test_scores_are_trimmed_evenly_to_the_size_that_they_really_take(record):
    def used_bytes():
        [(pages,)] = record.sql(
            "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count"
        )
        return pages * 4096

    rng, empty = random.Random(0), used_bytes()
    scores = [score(at(1.6 * n), c, score=rng.random()) for n in range(5000) for c in "ab"]
    record.scores.add(scores)
    record.scores.add(scores[:100])
    assert 0.75 * ROW_BYTES < (used_bytes() - empty) / len(scores) <= ROW_BYTES

    record.retain(score_max_gb=9000.5 * ROW_BYTES / 1e9)

    left = record.sql("SELECT count(*), max(start_us) FROM scores GROUP BY series")
    assert sum(count for count, _ in left) == 9000
    assert all(abs(count - 4500) < 40 for count, _ in left)
    assert {latest for _, latest in left} == {round(at(1.6 * 4999).timestamp() * 1e6)}


class Crash(BaseException):
    pass


@pytest.mark.parametrize("fatal", range(9))
def test_a_crash_at_any_file_operation_leaves_no_orphan(record, monkeypatch, fatal):
    record.add("kept", protected=1)
    done = []

    def cut_anew():
        record.sql("UPDATE media SET end_us = start_us WHERE alert = 2")
        record.sql("UPDATE clips SET owed = 1, answered_s = NULL WHERE alert = 2")
        record.save("a")

    def crashing(real):
        def operation(*arguments, **options):
            if len(done) > fatal:
                raise Crash
            done.append(real(*arguments, **options))
            if len(done) > fatal:
                raise Crash

        return operation

    with monkeypatch.context() as patched, pytest.raises(Crash):
        patched.setattr("os.fsync", crashing(lambda _: None))
        patched.setattr("os.unlink", crashing(os.unlink))
        patched.setattr(media, "write_atomically", crashing(media.write_atomically))
        record.add("a", closed=False)
        record.alerts.record([event("a", 1, True)])
        cut_anew()
        record.retain(media_max_gb=1e-9)
    # The worker sends its event again, and what is owed is cut again.
    record.alerts.record([event("a", 1, True, jpeg=bytes(100))])
    cut_anew()
    record.sweep()

    assert "kept" in record.with_video()


def test_snapshots_of_the_previous_format_are_kept_and_counted(tmp_path):
    Database(tmp_path, MIGRATIONS[:2]).close()
    with closing(sqlite3.connect(tmp_path / "oddframe.db")) as db, db:
        body = event("a", 1, True).alert.model_dump_json()
        db.execute(
            "INSERT INTO alerts VALUES (1, 'a', 'yard', 'anomaly', 'closed', 0, 'stored', ?)",
            [body],
        )
    (tmp_path / "snapshots/0").mkdir(parents=True)
    names = {"1.jpg", "7.jpg", "notes.txt"}
    for name in names:
        (tmp_path / "snapshots/0" / name).write_bytes(bytes(100))

    with running_api(tmp_path) as api:
        wait_for(lambda: api.metric("media_bytes") == 100)
        assert api.http.get("/api/v1/alerts/a/snapshot.jpg").content == bytes(100)
        assert api.get("/api/v1/alerts/a/clip")["status"] == "none"
    assert {path.name for path in tmp_path.glob("snapshots/0/*")} == names


def test_on_a_full_disk_a_video_takes_the_place_of_the_oldest(record, monkeypatch):
    record.add("a", protected=1)
    record.add("b")
    record.add("c")
    room, write = [3000], media.write_atomically

    def bounded(path, content):
        if (
            sum(each.stat().st_size for each in record.folder.glob("*s/*/*")) + len(content)
            > room[0]
        ):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(media, "write_atomically", bounded)
    record.add("d")
    assert record.with_video() == ["a", "c", "d"]

    record.sql("UPDATE alerts SET protected = 1")
    [opened, _] = record.alerts.record([event("e", 1, True, jpeg=bytes(100))])
    assert opened.clip_status == "failed"
    with pytest.raises(OSError, match="No space"):
        record.save("e")

    room[0] = 4000
    record.save("e")
    assert record.with_video() == ["a", "c", "d", "e"]


def test_old_media_makes_way_for_the_reserve_unless_that_is_hopeless(record, monkeypatch):
    for id in "abc":
        record.add(id)
    full = shutil.disk_usage(record.folder)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    reserve = record.folder / "reserve"
    whole_bytes = reserve.stat().st_size

    for missing_bytes, left in ((500, ["b", "c"]), (5000, ["b", "c"])):
        os.truncate(reserve, whole_bytes - missing_bytes)
        record.retain()
        assert record.with_video() == left


def test_protecting_is_audited_and_hidden_cameras_stay_hidden(tmp_path):
    with running_api(tmp_path) as api:
        api.commit(event("a", start=datetime.now(UTC)))
        api.role.directory.add("door", {"url": "rtsp://127.0.0.1:1/a"})

        def token(name, **fields):
            made = api.http.post("/api/v1/tokens", json={"name": name, "role": "viewer", **fields})
            return {"Authorization": f"Bearer {made.json()['token']}"}

        looker, stranger = token("looker"), token("stranger", cameras=["door"], may_review=True)
        url = "/api/v1/alerts/a/protected"
        assert api.http.put(url, headers=looker).status_code == 403
        assert api.http.get("/api/v1/alerts/a/clip", headers=looker).json()["status"] == "pending"
        for method, tail in (("GET", "clip"), ("GET", "clip.mp4"), ("PUT", "protected")):
            hidden, absent = (
                api.http.request(method, f"/api/v1/alerts/{id}/{tail}", headers=stranger)
                for id in "ab"
            )
            assert (hidden.status_code, hidden.text) == (404, absent.text)

        assert [api.http.put(url).json()["protected"] for _ in range(2)] == [True, True]
        assert api.http.delete(url).json()["protected"] is False
        actions = [each["action"] for each in api.everything("/api/v1/audit", camera="yard")]
        assert actions == ["alert.unprotect", "alert.protect"]
