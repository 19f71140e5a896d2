"""The videos that are owed when a process is told to stop."""

import time
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from oddframe.service import app as process
from oddframe.service.bus.memory import MemoryBus
from oddframe.service.bus.requests import VideoAnswer, VideoRequest
from oddframe.service.config.camera import Camera
from oddframe.service.config.settings import Settings
from oddframe.service.runtime.roles import Readiness
from oddframe.service.store.database import Database
from oddframe.service.store.videos import find_video
from support.api import event
from support.evidence import numbered, read_mp4
from support.media import write_video
from support.programs import wait_for


@pytest.fixture
def site(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", numbered(range(600)))
    bus = MemoryBus()
    monkeypatch.setattr(process, "_bus", lambda *_: (bus, []))
    monkeypatch.setattr(process, "configure_logging", lambda *_: None)
    monkeypatch.setattr("oddframe.service.runtime.process.DEADLINE_S", 60)

    def run(role, before_the_signal):
        def wait(_):
            wait_for(lambda: bus.streams.take_clips(["yard"], 0.1))
            before_the_signal()
            return True

        cameras = {"yard": Camera(id="yard", url=str(path))}
        if role == "ingest":
            bus.put_cameras(list(cameras.values()))
        settings = Settings(data_dir=tmp_path / "data", cameras=cameras, object_model="none")
        settings = settings.model_copy(update={"role": role, "port": 0})
        process.run(settings, SimpleNamespace(wait=wait), demo=False)

    return SimpleNamespace(bus=bus, run=run)


def test_one_process_stores_those_of_open_and_just_closed_alerts(site, tmp_path, monkeypatch):
    def send(id, closed):
        now = datetime.now(UTC)
        made = event(id, int(closed), closed, start=now)
        alert = made.alert.model_copy(update={"end": now if closed else None})
        site.bus.streams.put_event(made.model_copy(update={"alert": alert}))
        wait_for(lambda: site.bus.streams.committed({made.key}))

    inference = SimpleNamespace(
        start=lambda: None,
        stop=lambda: send("open", True),
        readiness=lambda: Readiness(True),
        unwatched=(),
    )
    monkeypatch.setattr("oddframe.service.inference.role.InferenceRole", lambda *_: inference)
    site.run("all", lambda: (send("closed", True), send("open", False)))

    with closing(Database(tmp_path / "data")) as database:
        for id in ("open", "closed"):
            assert len(read_mp4(find_video(database, id).path.read_bytes()).numbers) > 5


def test_a_separate_ingest_answers_orders_that_are_not_due_yet(site, monkeypatch):
    monkeypatch.setattr(site.bus, "close", lambda: None)
    order = VideoRequest(key="k", camera="yard", start_s=time.time(), end_s=time.time() + 600)
    site.run("ingest", lambda: site.bus.requests.ask(VideoRequest, [order]))

    _, mp4 = VideoAnswer.unpack(*site.bus.requests.answers([order]))
    assert len(read_mp4(mp4).numbers) > 5
