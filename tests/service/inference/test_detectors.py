"""Deployed checkpoints in the inference role, with the test playing the API."""

import shutil
from threading import Event
from types import SimpleNamespace

import pytest

from oddframe.models.checkpoints.checkpoint import CheckpointBundle
from oddframe.models.detectors.scene.detector import SceneScorer
from oddframe.models.pipeline.engine import Engine
from oddframe.service.bus.requests import CheckpointRequest
from oddframe.service.config.camera import Assignment
from support.checkpoints import head_checkpoint, scene_checkpoint
from support.inference import camera, running
from support.programs import wait_for


def assignment(folder, checkpoint, **fields):
    return Assignment(
        checkpoint=checkpoint, digest=CheckpointBundle.read(folder).digest(), **fields
    )


def send(rig, folder):
    rig.bus.requests.answer(
        CheckpointRequest(digest=CheckpointBundle.read(folder).digest()),
        CheckpointBundle.read(folder).zip(),
    )


def give(rig, *assignments, status="running"):
    rig.cameras = [camera(deployed=assignments)]
    name = assignments[-1].checkpoint
    return rig.detectors(until=lambda found: name in found and found[name].status == status)[name]


def scorers(rig, **options):
    rig.feed(**options)
    return {(score.detector, score.shadow) for score in rig.bus.streams.take_scores(0)}


@pytest.fixture
def good(tmp_path):
    return scene_checkpoint(tmp_path / "good")


def test_the_old_one_runs_until_the_new_one_has_come_and_returns_with_its_learning(tmp_path, good):
    new = assignment(good, "good@1", replaces="scene")
    with running(tmp_path) as rig:
        give(rig, new, status="loading")
        rig.bus.requests.answer(CheckpointRequest(digest=new.digest), b"noise")
        assert "damaged" in give(rig, new, status="unavailable").detail
        assert scorers(rig, count=2) == {("scene", False)}
        wait_for(
            lambda: (
                rig.bus.requests.asked(CheckpointRequest) == [CheckpointRequest(digest=new.digest)]
            )
        )

        send(rig, good)
        give(rig, new)
        assert scorers(rig) == {("good@1", False)}

        rig.cameras = [camera()]
        assert rig.detectors(until=lambda found: "scene" in found)["scene"].progress > 0


def test_one_for_another_backbone_is_refused_and_its_predecessor_keeps_its_alert(tmp_path, good):
    loaded = Event()

    class Other(Engine):
        def load_backbone(self, prompts=()):
            loaded.wait(60)
            self._backbone = SimpleNamespace(
                fingerprint="other", name="other", dimensions=512, batches=False
            )

    old = assignment(good, "x@1", replaces="scene")
    new = assignment(head := head_checkpoint(tmp_path / "h"), "x@2", fallback=(old,))
    with running(tmp_path, engine=Other()) as rig:
        send(rig, good), send(rig, head)
        give(rig, old)
        rig.feed(step=8)
        wait_for(lambda: rig.events)

        wait_for(lambda: "backbone" in give(rig, new, status="loading").detail)
        assert scorers(rig, step=8) == {("x@1", False)}
        loaded.set()
        assert "another backbone" in give(rig, new, status="unavailable").detail

        assert scorers(rig, step=8) == {("x@1", False)}
        assert "closed" not in {event.type for event in rig.events}
        assert rig.bus.streams.reports()[0].backbone == "other"

    with running(tmp_path, camera(deployed=(new,)), engine=Other()) as rig:
        rig.detectors(until=lambda found: "x@1" in found and found["x@1"].status == "running")
        assert scorers(rig) == {("x@1", False)}


def test_one_that_fails_as_it_runs_gives_its_place_back(tmp_path, good, monkeypatch):
    push = SceneScorer.push
    monkeypatch.setattr(
        SceneScorer, "push", lambda self, *clip: 1 / 0 if self._trained else push(self, *clip)
    )
    with running(tmp_path) as rig:
        send(rig, good)
        give(rig, new := assignment(good, "good@1", replaces="scene"))
        rig.feed()

        assert "ZeroDivisionError" in give(rig, new, status="unavailable").detail
        assert scorers(rig) == {("scene", False)}


def test_a_lost_copy_is_fetched_again(tmp_path, good):
    trial = assignment(good, "good@1", shadow=True)
    with running(tmp_path) as rig:
        send(rig, good)
        give(rig, trial)
        shutil.rmtree(tmp_path / "deployed")

        rig.cameras = [camera(deployed=(trial,), reset_at_s=5)]
        wait_for(lambda: list(tmp_path.glob("deployed/*/good@1/manifest.json")))
        wait_for(lambda: scorers(rig) == {("scene", False), ("good@1", True)})
