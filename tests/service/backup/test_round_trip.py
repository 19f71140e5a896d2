"""A service's directory, saved while it changes, and served again from the copy."""

import io
import subprocess
from contextlib import closing
from threading import Event, Thread

import pytest

from oddframe.models.checkpoints.checkpoint import CheckpointBundle
from oddframe.service.backup.directory import MEDIA, VIDEOS, restore, save, stream
from oddframe.service.bus.requests import VideoAnswer
from oddframe.service.evidence.videos import VideoAssembler
from oddframe.service.search.index import SearchIndex
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.database import MIGRATIONS, Database
from oddframe.service.store.media import files_of
from oddframe.service.store.retention import sweep
from oddframe.service.store.videos import find_video
from support.api import event
from support.checkpoints import head_checkpoint
from support.media import write_video
from support.programs import wait_for
from support.scenes import walker
from support.search import WHITE, sighting
from support.service import ODDFRAME, clean_environment, oddframe, serve


class Site:
    def __init__(self, folder):
        self.folder, self.database = folder, Database(folder)
        self.alerts = AlertStore(self.database)
        self.media = self.alerts.snapshots.media
        self.videos = VideoAssembler(self.database, self.media)

    def close(self):
        self.database.close()

    def alert(self, id, video, closed=True):
        self.alerts.record([event(id, closed, closed, jpeg=WHITE)])
        [debt] = [debt for debt in self.videos.owed() if debt.alert.id == id]
        self.videos.store(
            debt, VideoAnswer(start_s=debt.start_s, end_s=debt.end_s), video, debt.end_s, ""
        )

    def sql(self, query):
        return self.database.write(lambda db: db.execute(query).fetchall())


def restored(content, folder):
    restore(io.BytesIO(content), folder)
    return closing(Site(folder))


def test_a_running_service_comes_back_from_its_backup(tmp_path):
    old, new, none = tmp_path / "old", tmp_path / "new", tmp_path / "none"
    with closing(Site(old)) as site:
        site.alert("a", b"video")
    SearchIndex(old / "search", 86_400, 1e9).add([sighting(n) for n in range(3)])
    write_video(tmp_path / "walk.mp4", walker(20))
    (tmp_path / "site.yml").write_text("cameras: {door: {url: walk.mp4, detectors: scene}}")
    added = {"id": "added", "url": "demo:", "detectors": ["scene"]}
    upload = CheckpointBundle.read(head_checkpoint(tmp_path / "fights")).zip()

    def start(folder):
        options = ("--data-dir", folder, "--config", "site.yml")
        return serve(tmp_path, *options, token=None, ODDFRAME_BACKBONE=none)

    with start(old) as first:
        first.wait_until("/readyz")
        first.token = (old / "token").read_text().strip()
        first.request("POST", "/api/v1/cameras", json=added).raise_for_status()
        first.request("POST", "/api/v1/checkpoints?name=fights", content=upload).raise_for_status()
        named = first.request("POST", "/api/v1/tokens", json={"name": "desk"}).json()["token"]
        scores = wait_for(lambda: first.items("cameras/door/scores", order="oldest"), 60)
        saved = oddframe("backup", tmp_path / "a.tar", "--data-dir", old)
        assert (saved.returncode, "0600" in saved.stderr) == (0, True), saved.stderr
        refused = oddframe("restore", tmp_path / "a.tar", "--data-dir", old)
        assert (refused.returncode, "not empty" in refused.stderr) == (1, True)
        assert first.stop() == 0

    assert oddframe("restore", tmp_path / "a.tar", "--data-dir", new).returncode == 0
    with start(new) as second:
        second.wait_until("/readyz").token = first.token
        assert second.items("cameras/door/scores", order="oldest")[: len(scores)] == scores
        assert [each["id"] for each in second.items("cameras")] == ["added", "door"]
        assert [each["id"] for each in second.items("checkpoints")] == ["fights@1"]
        assert "oddframe_search_clips 3.0" in second.get("/metrics").text
        second.token = named
        assert second.get("/api/v1/alerts/a/snapshot.jpg").content == WHITE
        assert second.get("/api/v1/alerts/a/clip.mp4").content == b"video"

    # Stopped, it has saved what it learned. This time through a pipe.
    script = '"$@" backup - --data-dir old | gzip | "$@" restore - --data-dir piped'
    command = ["bash", "-o", "pipefail", "-c", script, "-", *ODDFRAME]
    subprocess.run(command, cwd=tmp_path, env=clean_environment(), check=True)
    assert list(old.glob("state/door-*/scene.safetensors"))
    for path in [*old.glob("state/*/*.safetensors"), *old.glob("checkpoints/*")]:
        assert (tmp_path / "piped" / path.relative_to(old)).read_bytes() == path.read_bytes()


def test_a_video_that_is_cut_again_or_deleted_meanwhile_is_followed(tmp_path):
    class Meanwhile(io.BytesIO):
        def write(self, content):
            if not self.tell():
                site.alert("recut", b"whole")
                site.database.write(lambda db: site.media.delete(db, files_of(db, 2, 2)))
            return super().write(content)

    with closing(Site(tmp_path / "old")) as site:
        site.alert("recut", b"start", closed=False)
        site.alert("expired", b"old")
        # Large enough to reach the output before the videos are read.
        (site.folder / "checkpoints").mkdir()
        (site.folder / "checkpoints/a.zip").write_bytes(bytes(100_000))
        stream(site.folder, out := Meanwhile())

    with restored(out.getvalue(), tmp_path / "new") as site:
        list(sweep(site.database, site.media, site.videos.saving))
        assert find_video(site.database, "recut").path.read_bytes() == b"whole"
        assert site.sql("SELECT state, clip, snapshot FROM alerts") == [
            ("open", "stored", "stored"),
            ("closed", "deleted", "deleted"),
        ]


@pytest.mark.parametrize(("left_out", "snapshot"), [(VIDEOS, "stored"), (MEDIA, "deleted")])
def test_alerts_do_not_promise_media_that_was_left_out(tmp_path, left_out, snapshot):
    with closing(Site(tmp_path / "old")) as site:
        site.alert("a", b"video")
        SearchIndex(site.folder / "search", 86_400, 1e9).add([sighting(0)])
        stream(site.folder, out := io.BytesIO(), left_out)
        assert site.sql("SELECT clip, snapshot FROM alerts") == [("stored", "stored")]

    with restored(out.getvalue(), tmp_path / "new") as site:
        assert site.sql("SELECT clip, snapshot FROM alerts") == [("deleted", snapshot)]
        assert {name for name in MEDIA if not (site.folder / name).exists()} == set(left_out)


def test_the_database_is_copied_at_one_moment(tmp_path):
    def write():
        while not done.is_set():
            site.sql("UPDATE pairs SET n = n + 1")

    done = Event()
    with closing(Site(tmp_path / "old")) as site:
        site.sql("CREATE TABLE pairs AS SELECT 0 n, zeroblob(3000) FROM pragma_function_list")
        (writer := Thread(target=write)).start()
        try:
            wait_for(lambda: site.sql("SELECT min(n) FROM pairs") != [(0,)])
            save(site.folder, tmp_path / "a.tar")
        finally:
            done.set()
            writer.join()

    with restored((tmp_path / "a.tar").read_bytes(), tmp_path / "new") as site:
        assert site.sql("SELECT count(DISTINCT n), min(n) > 0 FROM pairs") == [(1, 1)]


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS)))
@pytest.mark.parametrize("left_out", [(), MEDIA])
def test_a_backup_before_an_upgrade_leaves_the_old_format_alone(tmp_path, version, left_out):
    Database(tmp_path / "old", MIGRATIONS[:version]).close()
    before = (tmp_path / "old/oddframe.db").read_bytes()

    stream(tmp_path / "old", out := io.BytesIO(), left_out)

    assert (tmp_path / "old/oddframe.db").read_bytes() == before
    with restored(out.getvalue(), tmp_path / "new") as site:
        assert site.sql("PRAGMA user_version") == [(len(MIGRATIONS),)]
