"""Whole replays, and what `serve` makes of them."""

import shutil
import time
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import av
import numpy as np
import pytest

from oddframe.models.backbones.object_detector import Guesses
from oddframe.models.core.errors import UserError
from oddframe.models.pipeline.engine import Engine
from oddframe.service.cameras.recorded import recorded_camera
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.camera import Camera
from oddframe.service.config.settings import Settings
from oddframe.service.replay import run
from oddframe.service.replay.folder import list_recordings
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.search.index import SearchIndex
from oddframe.service.search.scan import SearchScope, best_clips
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.cameras import CameraStore
from oddframe.service.store.database import MIGRATIONS, Database
from oddframe.service.store.retention import Retention, resume_periods
from oddframe.service.store.scores import ScoreStore, load_recording
from oddframe.service.store.videos import find_video
from support.api import score
from support.browser import chromium, console
from support.machine_clock import DAY_S, Machine
from support.programs import wait_for
from support.receivers import SECRET, http_receiver
from support.recordings import START, cut_up, named, outline, stored_alerts
from support.scenes import texture
from support.search import sighting, unit
from support.service import TOKEN, oddframe, serve
from support.stillness import Encoding, filmed

START_S, LENGTH_S = START.timestamp(), 180
VISITS_S = ((12, 36), (128, 166))
CAMERA = recorded_camera(
    "yard",
    {
        "detectors": ["scene"],
        "timezone": "UTC",
        "armed": [{"from": "10:02", "to": "11:00"}],
        "entry_delay_s": 30,
        "privacy_masks": [[0, 0, 0.2, 0.2]],
        "rules": {
            "loitering": {"object": "person", "for_s": 15},
            "intruder": {"object": "person", "when": "armed"},
        },
    },
)


class RedFinder(Engine):
    """Whatever is red is a person."""

    def load_object_detector(self):
        self.object_detector = SimpleNamespace(detect=self.detect, labels=["person"], batches=False)

    def detect(self, pictures):
        return [self.guess(picture.astype(int)) for picture in pictures]

    def guess(self, picture):
        rows, columns = np.nonzero(picture[..., 0] - picture[..., 1] > 100)
        if not len(rows):
            return Guesses(np.empty((0, 4), np.float32), np.empty((0, 1), np.float32), True)
        edges = np.float32([[columns.min(), rows.min(), columns.max(), rows.max()]])
        return Guesses(edges / np.float32(picture.shape[1::-1] * 2), np.float32([[1]]), True)


def yard():
    ground = np.repeat(texture(0, 160, 120)[..., :1], 3, axis=2)
    for number in range(5 * LENGTH_S):
        picture, time_s = ground.copy(), number / 5
        if any(first_s <= time_s < last_s for first_s, last_s in VISITS_S):
            left = round(70 + 40 * np.sin(time_s / 4))
            picture[50:100, left : left + 18] = (220, 20, 20)
        yield picture


def replay(folder, data_dir, progress=lambda watcher, after_s: None, zone=UTC):
    problems = []
    watcher = run.Watcher(problems.append, lambda _, time_s: progress(watcher, time_s - START_S))
    listing = list_recordings(folder, "yard", zone, data_dir)
    settings = Settings(data_dir=data_dir, search_model="none")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "Engine", RedFinder)
        return run.replay(settings, CAMERA, listing, watcher), problems


def scored_s(data_dir):
    """The time that the scores cover, and the sum of their lengths."""
    with closing(Database(data_dir)) as database:
        rows = load_recording(database, "yard", 0, time.time()).rows
    ends_s = rows["start_s"] + rows["length_s"]
    return round(ends_s.max() - rows["start_s"].min()), round(rows["length_s"].sum())


def assert_alike(found, expected):
    assert [(*each[:2], each[4]) for each in found] == [(*each[:2], each[4]) for each in expected]
    assert np.allclose([each[2:4] for each in found], [each[2:4] for each in expected], atol=2)


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    root = tmp_path_factory.mktemp("trial")
    video = filmed(named(root / "whole", 0), yard(), Encoding(b_frames=2), fps=5)
    files = cut_up(video, root / "cut", 20)
    replay(root / "cut", root / "data")
    return SimpleNamespace(
        root=root, files=files, data=root / "data", alerts=outline(root / "data")
    )


def test_pieces_give_the_alerts_of_the_whole_each_with_its_masked_video(trial, tmp_path):
    replay(trial.root / "whole", tmp_path)

    assert outline(tmp_path) == trial.alerts
    assert sorted(each[1] for each in trial.alerts) == ["intruder", "loitering", "loitering"]
    with closing(Database(trial.data)) as database:
        for alert in stored_alerts(trial.data):
            video = find_video(database, alert.id)
            assert (alert.start - video.start).total_seconds() == pytest.approx(5, abs=0.5)
            assert (video.end - alert.end).total_seconds() == pytest.approx(5, abs=1.1)
            with av.open(str(video.path)) as file:
                frames = [frame.to_ndarray(format="gray") for frame in file.decode()]
            assert len(frames) == pytest.approx(5 * (video.end - video.start).seconds, abs=6)
            assert max(frame[:15, :20].max() for frame in frames) < 20


@pytest.mark.parametrize(("how", "at_s"), [("stopped", 150), ("killed", 150), ("more files", 20)])
def test_going_on_neither_doubles_nor_loses(trial, tmp_path, monkeypatch, how, at_s):
    def interrupt(watcher, after_s):
        if after_s >= at_s and how == "killed":
            raise KeyboardInterrupt
        if after_s >= at_s:
            watcher.stop.set()
        monkeypatch.setattr(run, "time", SimpleNamespace(monotonic=lambda: 1e9 * (after_s > 130)))

    if how == "killed":
        with pytest.raises(KeyboardInterrupt):
            replay(trial.root / "cut", tmp_path / "data", interrupt)
    elif how == "stopped":
        assert not replay(trial.root / "cut", tmp_path / "data", interrupt)[0].finished
    else:
        for path in trial.files[: -(-at_s // 20)]:
            shutil.copy(path, named(tmp_path / "some", 0).with_name(path.name))
        replay(tmp_path / "some", tmp_path / "data")
    monkeypatch.undo()

    assert replay(trial.root / "cut", tmp_path / "data")[1] == []
    assert_alike(outline(tmp_path / "data"), trial.alerts)
    assert scored_s(tmp_path / "data") == (LENGTH_S, pytest.approx(LENGTH_S, abs=1))


def test_a_second_run_changes_nothing_and_names_a_file_that_came_too_late(trial, tmp_path):
    shutil.copytree(trial.root, tmp_path, dirs_exist_ok=True)
    shutil.copy(trial.files[0], early := named(tmp_path / "cut", -600))

    summary, [problem] = replay(tmp_path / "cut", tmp_path / "data")

    assert not summary.scored_s and problem.startswith(f"{early}: later video")
    assert stored_alerts(tmp_path / "data") == stored_alerts(trial.data)
    with pytest.raises(UserError, match="replayed twice"):
        replay(tmp_path / "cut", tmp_path / "data", zone=ZoneInfo("America/Lima"))


def test_a_gap_is_a_hole_and_the_alert_before_it_keeps_its_video(trial, tmp_path):
    for place, after_s in ((0, 0), (1, 20), (2, 7200)):
        shutil.copy(trial.files[place], named(tmp_path / "cut", after_s))

    summary, _ = replay(tmp_path / "cut", tmp_path / "data")

    assert (summary.gaps, scored_s(tmp_path / "data")) == (1, (7220, 60))
    [(_, label, _, end_s, video)] = outline(tmp_path / "data")
    assert (label, video) == ("loitering", "stored") and end_s <= 40


def test_an_older_data_directory_is_backed_up_before_it_is_migrated(trial, tmp_path):
    Database(tmp_path / "data", MIGRATIONS[:-1]).close()
    shutil.copy(trial.files[-1], named(tmp_path / "cut", 0))

    replay(tmp_path / "cut", tmp_path / "data")

    assert list((tmp_path / "data").rglob("*.tar*"))


def test_recordings_are_as_old_as_their_replay(trial, tmp_path, monkeypatch):
    shutil.copytree(trial.data, tmp_path, dirs_exist_ok=True)
    with closing(Database(tmp_path)) as database:
        alerts, scores = AlertStore(database), ScoreStore(database)
        scores.add([score(START, camera="door")])
        machine = Machine(time.time() - 40 * DAY_S)
        machine.boot(monkeypatch)
        machine.wait(40 * DAY_S + 60)
        index = SearchIndex(tmp_path / "search", 7 * DAY_S, 1e9, replayed=True)
        index.add([sighting(0, first_us=round(START_S * 1e6))])

        def kept():
            settings = Settings(alert_retention_days=7, media_retention_days=7)
            list(Retention(settings, database, alerts.snapshots.media, scores).steps())
            scores.prune(CLOCK.expiry(7 * DAY_S))
            index.prune()
            hits = best_clips(index.segments, unit(), SearchScope(("yard",), expiry=index.expiry))
            return len(hits), scores.knows("yard"), scores.knows("door"), outline(tmp_path)

        assert kept() == (1, True, False, trial.alerts)
        machine.wait(8 * DAY_S)
        assert kept() == (0, False, False, [])


@pytest.mark.parametrize("how", ["config", "api"])
def test_a_live_camera_takes_over_at_its_own_address(trial, tmp_path, how):
    shutil.copytree(trial.data, tmp_path, dirs_exist_ok=True)
    url, [folder] = "rtsp://127.0.0.1/yard", (tmp_path / "state").iterdir()
    with closing(Database(tmp_path)) as database:
        resume_periods(database)
        cameras = {"yard": Camera(id="yard", url=url)} if how == "config" else {}
        registry = CameraRegistry(Settings(cameras=cameras), CameraStore(database), time.time)
        if how == "api":
            assert registry.for_workers() == []
            added = registry.add("yard", {"url": url}).camera
            assert (added.rules, added.privacy_masks) == (CAMERA.rules, CAMERA.privacy_masks)
            assert registry.change("yard", {"name": "Yard"}).origin == "api"
        [live] = registry.for_workers()
        ScoreStore(database).add([score(datetime.now(UTC), camera="yard")])

    assert live.key == folder.name and live.address != CAMERA.address
    assert outline(tmp_path) == trial.alerts
    with pytest.raises(UserError, match="watched live"):
        replay(trial.root / "cut", tmp_path)


def test_a_live_cameras_masks_outlast_its_move_from_the_config_to_the_console(trial, tmp_path):
    shutil.copytree(trial.data, tmp_path, dirs_exist_ok=True)
    url = "rtsp://127.0.0.1/yard"
    live = Camera(id="yard", url=url, privacy_masks=[[0.5, 0.5, 1, 1]])
    with closing(Database(tmp_path)) as database:
        for cameras in ({"yard": live}, {}, {}):
            registry = CameraRegistry(Settings(cameras=cameras), CameraStore(database), time.time)

        assert registry.add("yard", {"url": url}).camera.privacy_masks == live.privacy_masks


def test_the_command_names_bad_files_and_serve_shows_the_result_and_tells_nobody(trial, tmp_path):
    data, config = tmp_path / "oddframe-data", tmp_path / "site.yaml"
    with http_receiver() as receiver:
        config.write_text(
            "defaults: {detectors: [scene]}\nnotifications:\n"
            f"  hook: {{webhook: '{receiver.url}', secret: {SECRET}, acknowledge_within_s: 30}}"
        )
        command = "replay", tmp_path / "cut", "--camera", "yard", "--config", config
        # The receiver has its place in the log before the replay.
        with serve(tmp_path, "--config", config) as service:
            service.wait_until("/healthz")
            shutil.copytree(trial.root / "cut", tmp_path / "cut")
            assert "another oddframe is running" in oddframe(*command, cwd=tmp_path).stderr

        def kill(watcher, after_s):
            if after_s > 150:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            replay(tmp_path / "cut", data, kill)
        with serve(tmp_path, "--config", config) as service, chromium() as browser:
            service.wait_until("/healthz")
            [camera], alerts = service.items("cameras"), service.items("alerts")
            assert (camera["id"], camera["status"]) == ("yard", "recorded")
            assert {(a["state"], a["end"][:10], a["awaiting"]) for a in alerts} == {
                ("closed", "2026-05-04", False)
            }
            with console(
                browser, f"http://127.0.0.1:{service.port}/", "cameras/yard", TOKEN
            ) as page:
                wait_for(lambda: page.locator(".timeline a[href*='alerts/']").count() == 3)
            assert service.request("POST", "/api/v1/notifications/hook/test").is_success
        assert len(receiver.requests) == 1

    (tmp_path / "cut/export.mp4").write_text("no video")
    done = oddframe(*command, "--data-dir", "other", "--timezone", "Europe/Berlin", cwd=tmp_path)
    assert done.returncode == 1 and "export.mp4: it is not a video" in done.stderr
    # The progress bar is wiped, so that the summary does not run on from it.
    assert done.stderr.splitlines()[-1].isspace()
    assert "From 2026-05-04 10:00:00 to 2026-05-04 10:03:00" in done.stdout
