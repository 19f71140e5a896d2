"""The role with an object detector that is slow, missing, failing or not wanted."""

from dataclasses import replace
from threading import Event
from types import SimpleNamespace

import numpy as np
import pytest

from oddframe.models.backbones.object_detector import Guesses
from oddframe.models.core.errors import UserError
from oddframe.models.detectors.catalogue import BUILT_IN, built_in_with
from oddframe.models.pipeline.engine import Engine
from support.inference import camera, running
from support.programs import wait_for


@pytest.fixture
def scene_reads(monkeypatch):
    """Sets whether `scene` is among the detectors that read objects."""

    def set_to(objects):
        spec = BUILT_IN["scene"](())
        inputs = {*spec.inputs, "objects"} if objects else {*spec.inputs} - {"objects"}
        monkeypatch.setitem(BUILT_IN, "scene", lambda prompts: replace(spec, inputs=inputs))
        built_in_with.cache_clear()

    yield set_to
    built_in_with.cache_clear()


class Scripted(Engine):
    """Its detector loads once `arrived` is set, unless `fault` is, and fails while that is."""

    def __init__(self):
        super().__init__()
        self.arrived, self.fault, self.tries = Event(), "", 0

    def load_object_detector(self):
        self.tries += 1
        self.arrived.wait(60)
        self.detect([])
        self.object_detector = SimpleNamespace(detect=self.detect, labels=["person"], batches=False)
        self.object_failure = ""

    def detect(self, pictures):
        if self.fault:
            raise UserError(self.fault)
        return [Guesses(np.float32([[0, 0, 1, 1]]), np.float32([[1]]), True) for _ in pictures]


def says(rig, words):
    """Waits until readiness and the camera's detector both do."""
    wait_for(lambda: any(words in problem for problem in rig.role.readiness().problems))
    return rig.detectors(until=lambda detectors: words in detectors["scene"].detail)["scene"]


def test_clips_are_scored_unchecked_until_the_detector_comes_and_after_it_fails(
    tmp_path, scene_reads
):
    scene_reads(objects=True)
    engine = Scripted()
    with running(tmp_path, engine=engine, object_model="some/model") as rig:
        says(rig, "is loading")
        rig.feed(1)
        assert not rig.role.readiness().ready

        engine.fault = "it is absent"
        engine.arrived.set()
        assert says(rig, "it is absent").status == "learning"
        assert rig.role.readiness().ready

        engine.fault = ""
        wait_for(lambda: not rig.role.readiness().problems)
        rig.feed(2)
        assert (rig.count("unchecked"), rig.count("shed")) == (1, 0)

        engine.fault = "it broke"
        rig.feed(4)
        says(rig, "it broke")
        assert rig.count("unchecked") > 1
        engine.fault = ""
        wait_for(lambda: engine.object_detector and not rig.role.readiness().problems)


def test_a_download_that_hangs_does_not_keep_the_role_unready(tmp_path, scene_reads):
    scene_reads(objects=True)
    engine = Scripted()
    with running(tmp_path, engine=engine, object_model="some/model", objects_wait_s=0.1) as rig:
        wait_for(lambda: rig.role.readiness().ready)
        says(rig, "is loading")
        engine.arrived.set()


@pytest.mark.parametrize(("objects", "model"), [(False, "some/model"), (True, "none")])
def test_it_is_not_loaded_if_nothing_reads_it_or_it_is_off(tmp_path, scene_reads, objects, model):
    scene_reads(objects)
    engine = Scripted()
    with running(tmp_path, camera(usual_hours=False), engine=engine, object_model=model) as rig:
        rig.feed(1)
        wait_for(lambda: rig.role.readiness().ready)

        assert (engine.tries, rig.role.readiness().problems) == (0, ())
        assert rig.count("unchecked") == objects


def rules_say(rig, words):
    def says():
        return [r for r in rig.bus.streams.reports() if (r.rules_problem or "run").count(words)]

    return wait_for(says)[0]


def test_rules_say_when_they_cannot_run_and_run_through_overload(tmp_path, scene_reads):
    scene_reads(objects=False)
    engine, ruled = Scripted(), camera(rules={"intruder": {"object": "person"}})
    with running(tmp_path, ruled, engine=engine, object_model="a/b", shed_after_s=-60) as rig:
        assert rules_say(rig, "is loading").rules_loading
        engine.arrived.set()
        rules_say(rig, "run")

        rig.feed(6)
        (alert,) = wait_for(lambda: [e.alert for e in rig.events if e.type == "opened"])
        assert (alert.kind, alert.detector, alert.label) == ("rule", "rules", "intruder")
        assert rig.count("unchecked") == 0

        engine.fault = "it broke"
        rig.feed(20)
        assert not rules_say(rig, "it broke").rules_loading


def test_rules_without_an_object_model_say_so(tmp_path):
    with running(tmp_path, camera(rules={"intruder": {"object": "person"}})) as rig:
        assert not rules_say(rig, "turned off").rules_loading
