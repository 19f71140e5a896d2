import json
import subprocess
import sys
from functools import cache

import numpy as np
import onnx
import pytest
import torch

from oddframe.models.backbones.object_detector import (
    Guesses,
    ObjectDetector,
    check_object_model,
    find_model,
)
from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import DEFAULT_OBJECT_MODEL, PipelineSettings
from oddframe.models.perception.objects import CLASSES, detections_of, ious
from oddframe.models.pipeline.detectors import Budget
from oddframe.models.pipeline.engine import Engine
from oddframe.models.video.files import read_clips
from support.checkpoints import onnx_model, scene_checkpoint
from support.data import footage
from support.scenes import clips_of, walker

# As the hub's exports of RT-DETR: a fixed size, and a sigmoid for each label.
FIXED = """other (float[1, 3, 64, 96] pixel_values)
    => (float[1, 1, 2] logits, float[1, 1, 4] pred_boxes) {
    logits = Constant <value = float[1, 1, 2] {-4, 3}> ()
    pred_boxes = Constant <value = float[1, 1, 4] {0.5, 0.5, 0.2, 0.4}> ()
}"""


@cache
def detr(device="cpu"):
    try:
        find_model(DEFAULT_OBJECT_MODEL)
    except UserError as error:
        pytest.skip(str(error))
    return ObjectDetector(DEFAULT_OBJECT_MODEL, device)


@pytest.fixture
def other_model(tmp_path):
    folder = tmp_path / "other"
    (folder / "onnx").mkdir(parents=True)
    onnx.save(onnx_model(FIXED), folder / "onnx" / "model.onnx")
    (folder / "config.json").write_text(json.dumps({"id2label": {"0": "kite", "1": "Dog"}}))
    size = {"size": {"height": 64, "width": 96}, "do_normalize": False}
    (folder / "preprocessor_config.json").write_text(json.dumps(size))
    return folder


def sure_things(detector, pictures):
    found = [detections_of(each, detector.labels) for each in detector.detect(pictures)]
    return [(boxes[votes.max(1) > 0.9], boxes) for boxes, votes in found]


GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))


@pytest.mark.parametrize("device", ["reference", GPU])
def test_int8_finds_what_a_batch_in_torch_finds(device):
    street, hug = (
        next(read_clips(footage(name))) for name in ("walkers/walkers.mp4", "pairs/hug01.mp4")
    )
    pictures = [street.rgb(0), hug.rgb(0), street.rgb(15)]

    pairs = zip(sure_things(detr(), pictures), sure_things(detr(device), pictures), strict=True)

    for (sure, every), (torch_sure, torch_every) in pairs:
        assert len(sure) >= 2
        assert ious(sure, torch_every).max(1).min() > 0.65
        assert ious(torch_sure, every).max(1).min() > 0.65


def test_it_runs_without_torch():
    detr()
    code = (
        "import sys; from oddframe.models.pipeline.engine import Engine\n"
        "Engine(device='cpu').load_object_detector(); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["", "onnx/model.onnx"])
def test_another_model_is_named_by_its_folder_or_file(other_model, name):
    detector = ObjectDetector(str(other_model / name), "auto")

    (guesses,) = detector.detect([np.zeros((240, 320, 3), np.uint8)])
    boxes, votes = detections_of(guesses, detector.labels)

    assert boxes.tolist() == [pytest.approx([0.4, 0.3, 0.6, 0.7])]
    assert (CLASSES[votes.argmax()], votes.max()) == ("animal", pytest.approx(0.953, abs=1e-3))


@pytest.mark.parametrize("spoiled", ["onnx/model.onnx", "config.json"])
def test_a_damaged_model_is_a_clear_error(other_model, spoiled):
    (other_model / spoiled).write_text("not this")

    with pytest.raises(UserError, match=r"cannot be loaded from .*model\.onnx.*object_model:"):
        ObjectDetector(str(other_model), "cpu")


@pytest.mark.parametrize(
    ("labels", "problem"),
    [(("LABEL_0", "LABEL_1"), "can name nothing"), (("cat", "dog", "cow"), "scores 2 labels")],
)
def test_a_model_whose_labels_do_not_fit_is_refused(other_model, labels, problem):
    (other_model / "config.json").write_text(json.dumps({"id2label": dict(enumerate(labels))}))

    with pytest.raises(UserError, match=problem):
        Engine(object_model=str(other_model)).load_object_detector()


def test_a_path_with_no_model_is_refused_without_a_download(tmp_path):
    for source in ("none", "some/model"):
        check_object_model(source)
    for source in (tmp_path, tmp_path / "gone", "models/gone.onnx"):
        with pytest.raises(UserError, match=r"The object detector is not.*`none`"):
            check_object_model(str(source))


@pytest.mark.parametrize("state", ["running", "missing", "none", "shed", "failing"])
def test_an_alert_goes_out_whatever_becomes_of_the_detector(tmp_path, other_model, state):
    scene_checkpoint(tmp_path / "scene")
    source = {"missing": str(tmp_path / "gone"), "none": "none"}.get(state, str(other_model))
    engine, settings = Engine(object_model=source), PipelineSettings((str(tmp_path / "scene"),))
    clips = clips_of(walker(3.2, 90))
    if state == "failing":
        engine.load_object_detector()._network.run = lambda pictures: [np.full((1, 6), np.nan)]
    if state == "shed":
        engine.load_object_detector()
        pipeline = engine.pipeline(settings)
        results = [engine.process([(pipeline, each)], [Budget(objects=False)])[0] for each in clips]
    else:
        results = engine.replay(settings, clips)

    (alert,) = [c.incident for result in results for c in result.changes if c.type == "opened"]

    assert alert.unchecked == (state != "running")
    assert bool(engine.object_failure) == (state in ("missing", "failing"))


def test_it_does_not_run_for_detectors_that_do_not_read_it(other_model):
    engine = Engine(object_model=str(other_model))
    engine.load_object_detector().detect = None

    results = list(engine.replay(PipelineSettings(()), clips_of(walker(1.6))))

    assert results[0].seen.objects is None


def test_what_came_in_since_the_last_run_is_named_as_its_alert_opens(tmp_path, other_model):
    scene_checkpoint(tmp_path / "scene")
    engine, clips = Engine(object_model=str(other_model)), clips_of(walker(3.2, 90))
    last_frames = [clip.rgb(15) for clip in clips]

    def detect(pictures):
        sure = [any(np.array_equal(each, last) for last in last_frames) for each in pictures]
        box = np.float32([[0, 0.4, 1, 0.65]])
        return [Guesses(box, np.float32([[0, each]]), exclusive=False) for each in sure]

    engine.load_object_detector().detect = detect
    results = engine.replay(PipelineSettings((str(tmp_path / "scene"),)), clips)

    (alert,) = [c.incident for result in results for c in result.changes if c.type == "opened"]
    assert [each.kind for each in alert.objects] == ["animal"]
