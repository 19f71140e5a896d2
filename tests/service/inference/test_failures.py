"""The inference role when a model fails, is slow to load, or the scoring sticks."""

import ctypes
import ctypes.util
import sys
import threading
import time
from functools import cache
from threading import Event
from types import SimpleNamespace

import numpy as np
import pytest

from oddframe.models.backbones import backbone
from oddframe.models.backbones.xclip_weights import DIMENSIONS
from oddframe.models.checkpoints.checkpoint import CheckpointBundle
from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.detectors.normal import finder, graph
from oddframe.models.detectors.prompts import PromptScorer
from oddframe.models.pipeline.engine import Engine
from oddframe.service.bus.requests import CheckpointRequest
from oddframe.service.config.camera import Assignment
from support.checkpoints import head_checkpoint, onnx_model, window_checkpoint
from support.inference import camera, running
from support.programs import wait_for
from support.scenes import clips_of, walker

BOTH = ["scene", "prompts"]
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


class Hardware:
    """Stands in for the backbone's weights and towers, on a machine with a GPU."""

    def __init__(self, monkeypatch):
        self.broken, self.most_clips = set(), None
        self.sentences_wait = Event()
        self.sentences_wait.set()
        weights = SimpleNamespace(fingerprint=lambda: "made up")
        monkeypatch.setattr(backbone, "find_weights", lambda source: weights)
        monkeypatch.setattr(backbone, "_has_gpu", lambda: True)
        monkeypatch.setattr(backbone, "_x_clip_tower", self._tower)
        monkeypatch.setattr(backbone.Backbone, "embed_sentences", self._sentences)

    def _tower(self, weights, device):
        calls = []

        def embed(views):
            calls.append(None)
            if device in self.broken or (device == "cuda" and len(calls) == self.most_clips):
                raise RuntimeError(NO_KERNEL)
            return np.ones((len(views), DIMENSIONS), np.float32)

        return SimpleNamespace(description=device, embed=embed)

    def _sentences(self, sentences):
        self.sentences_wait.wait(60)
        return np.eye(len(sentences), DIMENSIONS, dtype=np.float32)


@pytest.fixture
def hardware(monkeypatch):
    return Hardware(monkeypatch)


def scorers(rig):
    rig.feed()
    return {score.detector for score in rig.bus.streams.take_scores(0)}


def until(rig, name, status):
    found = rig.detectors(until=lambda found: name in found and found[name].status == status)
    return found[name]


def test_auto_uses_the_cpu_if_the_gpu_fails_its_first_clip_and_says_so(tmp_path, hardware):
    hardware.broken = {"cuda"}
    with running(tmp_path, camera(detectors=BOTH)) as rig:
        until(rig, "prompts", "running")

        assert rig.role._engine.backbone.arithmetic == "cpu"
        assert scorers(rig) == set(BOTH)
        assert rig.role.readiness().ready
        assert NO_KERNEL in rig.role.readiness().problems[0]


def test_a_gpu_that_was_asked_for_by_name_is_not_replaced(hardware, monkeypatch):
    hardware.broken = {"cuda"}
    monkeypatch.setattr(backbone, "_chosen", lambda device: device)

    with pytest.raises(UserError, match=r"no kernel image.*supports the card"):
        Engine(device="cuda").load_backbone()


def test_auto_gives_up_a_gpu_that_passes_its_trial_and_keeps_failing(tmp_path, hardware):
    hardware.most_clips = 2
    with running(tmp_path, camera(detectors=BOTH)) as rig:
        wait_for(lambda: scorers(rig) == set(BOTH))

        wait_for(lambda: "runs on the CPU" in str(rig.role.readiness().problems))


@pytest.mark.parametrize("detectors", [BOTH, ["prompts"]])
def test_a_failing_backbone_costs_only_its_detectors_and_is_tried_again(
    tmp_path, hardware, detectors
):
    with running(tmp_path, camera(detectors=detectors)) as rig:
        until(rig, "prompts", "running")
        hardware.broken = {"cuda", "cpu"}
        rig.put()

        assert NO_KERNEL in until(rig, "prompts", "unavailable").detail
        assert rig.role.readiness().ready == ("scene" in detectors)
        assert scorers(rig) == set(detectors) - {"prompts"}
        assert rig.count("discarded") == 0

        hardware.broken = set()
        until(rig, "prompts", "running")
        assert scorers(rig) == set(detectors)
        assert rig.role.readiness().ready


def test_a_checkpoint_gives_its_place_back_while_its_backbone_fails(tmp_path, hardware):
    needs = {"name": "any", "fingerprint": "made up"}
    bundle = CheckpointBundle.read(head_checkpoint(tmp_path / "head", backbone=needs))
    given = Assignment(checkpoint="head@1", digest=bundle.digest(), replaces="scene")
    with running(tmp_path, camera(deployed=(given,))) as rig:
        rig.bus.requests.answer(CheckpointRequest(digest=given.digest), bundle.zip())
        until(rig, "head@1", "running")
        hardware.broken = {"cuda", "cpu"}
        rig.put()

        until(rig, "scene", "learning")
        assert scorers(rig) == {"scene"}


def test_a_failing_backbone_is_an_error_for_a_file(hardware):
    engine = Engine()
    engine.load_backbone()
    hardware.broken = {"cuda"}

    with pytest.raises(UserError, match="no kernel image"):
        list(engine.replay(PipelineSettings(tuple(BOTH)), clips_of(walker(1.6))))


def test_a_failing_prompts_stops_alone_and_is_tried_again(tmp_path, hardware, monkeypatch):
    with running(tmp_path, camera(detectors=BOTH)) as rig:
        until(rig, "prompts", "running")
        with monkeypatch.context() as patch:
            patch.setattr(PromptScorer, "push", lambda *_: 1 / 0)
            assert scorers(rig) == {"scene"}

        wait_for(lambda: scorers(rig) == set(BOTH))


def test_the_driver_is_found_where_the_linkers_cache_lacks_it(monkeypatch):
    opened = []
    monkeypatch.setattr(ctypes.util, "find_library", lambda name: None)
    monkeypatch.setattr(ctypes, "CDLL", opened.append)
    torch = SimpleNamespace(cuda=SimpleNamespace(is_available=lambda: True))
    monkeypatch.setitem(sys.modules, "torch", torch)

    assert (backbone.torch_device("auto"), opened) == ("cuda", ["libcuda.so.1"])


def test_scene_goes_on_while_new_prompts_are_read(tmp_path, hardware):
    with running(tmp_path, camera(detectors=BOTH)) as rig:
        until(rig, "prompts", "running")
        hardware.sentences_wait.clear()
        rig.cameras = [camera(detectors=BOTH, prompts=["a fire"])]
        until(rig, "prompts", "loading")
        assert scorers(rig) == {"scene"}

        hardware.sentences_wait.set()
        until(rig, "prompts", "running")


def test_scene_goes_on_while_a_checkpoints_graph_opens(tmp_path, monkeypatch):
    opened, open_session = Event(), graph.open_session
    monkeypatch.setattr(graph, "open_session", lambda c: opened.wait(60) and open_session(c))
    slow = window_checkpoint(tmp_path / "slow", scale={"level": 0.031, "power": 2.0})
    with running(tmp_path, camera(detectors=["scene", str(slow)])) as rig:
        assert scorers(rig) == {"scene"}
        assert rig.detectors()["slow"].status == "loading"

        opened.set()
        until(rig, "slow", "running")
        assert scorers(rig) == {"scene", "slow"}


def test_detr_loads_before_its_checkpoint_scores_and_on_a_thread_of_its_own(tmp_path, monkeypatch):
    downloaded, loaded_by, scored_by = Event(), [], set()

    @cache
    def detr():
        loaded_by.append(threading.current_thread())
        downloaded.wait(60)
        nothing = np.zeros((1, 4)), np.zeros((1, finder.CLASSES)), True
        return SimpleNamespace(detect=lambda pictures: [nothing])

    class Noting(Engine):
        def process(self, *work):
            scored_by.add(threading.current_thread())
            return super().process(*work)

    monkeypatch.setattr(finder, "_detr", detr)
    text = "same (float[1] input0) => (float[1] errors) { errors = Identity(input0) }"
    content, settings = onnx_model(text).SerializeToString(), {"objects": "detr"}
    mine = window_checkpoint(tmp_path / "mine", content, runner="objects", settings=settings)
    with running(tmp_path, camera(detectors=["scene", str(mine)]), engine=Noting()) as rig:
        assert scorers(rig) == {"scene"}
        assert rig.detectors()["mine"].status == "loading"

        downloaded.set()
        until(rig, "mine", "running")
        assert scorers(rig) == {"scene", "mine"}
    assert len(loaded_by) == 1
    assert loaded_by[0] not in scored_by


def test_stuck_scoring_is_not_ready_and_sends_no_reports(tmp_path):
    free, sent = Event(), []

    class Stuck(Engine):
        def process(self, *work):
            free.wait(60)
            return super().process(*work)

    with running(tmp_path, engine=Stuck(), stuck_s=0.5) as rig:
        rig.detectors()
        rig.put()
        wait_for(lambda: "stuck" in str(rig.role.readiness().problems))
        assert not rig.role.readiness().ready
        time.sleep(0.2)
        rig.bus.streams.put_reports = sent.append
        time.sleep(0.2)
        assert sent == []

        free.set()
        wait_for(lambda: sent and rig.role.readiness().ready)


def test_a_checkpoint_arrives_after_an_unexpected_error_in_fetching_it(tmp_path, monkeypatch):
    bundle, errors = (
        CheckpointBundle.read(window_checkpoint(tmp_path / "mine")),
        [RuntimeError("odd")],
    )
    unzip = CheckpointBundle.unzip

    def flaky(archive):
        if errors:
            raise errors.pop()
        return unzip(archive)

    monkeypatch.setattr(CheckpointBundle, "unzip", flaky)
    given = Assignment(checkpoint="mine@1", digest=bundle.digest())
    with running(tmp_path, camera(deployed=(given,))) as rig:
        rig.bus.requests.answer(CheckpointRequest(digest=given.digest), bundle.zip())

        until(rig, "mine@1", "running")
    assert not errors
