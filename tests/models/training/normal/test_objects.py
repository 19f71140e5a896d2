"""Finding objects, caching them, and scoring them three frames late."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from itertools import islice, pairwise

import cv2
import numpy as np
import pytest

from oddframe.models.backbones import hub
from oddframe.models.backbones.hub import PretrainedError, fetch
from oddframe.models.checkpoints.checkpoint import load_checkpoint
from oddframe.models.core.types import State
from oddframe.models.detectors.normal import finder, objects
from oddframe.models.detectors.normal.finder import DetectionCache, cut
from oddframe.models.perception.motion import measure_motion
from oddframe.models.perception.observation import Observation, confined
from oddframe.models.video.clip import Span
from oddframe.models.video.files import read_clips
from support.data import footage
from support.media import write_video
from support.methods import train
from support.scenes import clips_of, walker

SIZE = 160, 96
PERSON, TRUCK = 1, 8


def pacing(seconds, **how):
    return list(walker(seconds, size=SIZE, top=20, **how))


def observed(clip):
    return Observation(clip, measure_motion(clip))


def pushes(detector, pictures):
    """What each clip gives, then what the flush does."""
    scorer, clips = detector.start(None), clips_of(pictures)
    said = [scorer.push(clip.span, detector.encode([observed(clip)])[0]) for clip in clips]
    return [*said, scorer.flush()]


def scores(detector, pictures):
    return [score for said in pushes(detector, pictures) for score in said]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Untrained, and the passage that is held out for calibration is empty."""
    data = tmp_path_factory.mktemp("objects")
    write_video(data / "a.mp4", pacing(14.4, speed=lambda at_s: 30 * (at_s < 4.4)))
    (data / "labels.csv").write_text("video,split,label\na.mp4,train,normal\n")
    train("ssmtl", data, "--out", data / "out", "--steps", 0, "--variant", "objects=motion")
    return data / "out"


@pytest.fixture(scope="module")
def detector(folder):
    return objects.ObjectDetector(load_checkpoint(folder).weights)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    # The model hub reads the same variable, once, as it is imported.
    import huggingface_hub.constants  # noqa: F401

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return DetectionCache(most=3)


@pytest.mark.parametrize("frames", [1, 3, 6, 7, 15, 16, 17, 18, 19, 21, 31, 33])
def test_scores_cover_a_video_of_any_length_exactly(detector, frames):
    spans = [score.span for score in scores(detector, pacing(frames / 10))]

    assert (spans[0].start_s, spans[-1].end_s) == pytest.approx((0, frames / 10))
    assert all(before.end_s == after.start_s for before, after in pairwise(spans))


def test_a_clips_last_step_waits_for_the_next_clip(detector):
    ends_s = [said[-1].span.end_s for said in pushes(detector, pacing(3.2))]

    assert ends_s == pytest.approx([1.2, 2.8, 3.2])


@pytest.mark.parametrize(("frame", "first_changed"), [(18, 3), (19, 4)])
def test_a_score_reads_three_frames_past_its_end_and_no_more(detector, frame, first_changed):
    pictures = pacing(3.2)
    plain = scores(detector, pictures)
    pictures[frame][30:60] = 255

    same = [a == b for a, b in zip(plain, scores(detector, pictures), strict=True)]

    assert same.index(False) == first_changed


def test_steps_without_an_object_score_zero(detector):
    said = scores(detector, pacing(3.2, speed=lambda at_s: 30 * (at_s < 1.2)))

    assert [score.value > 0 for score in said] == [True] * 3 + [False] * 5


def test_calibration_on_an_empty_view_does_not_make_every_object_odd(detector):
    assert all(0 < score.value < score.threshold for score in scores(detector, pacing(1.6)))


@pytest.mark.parametrize("shape", [(2, 2), (2, 300), (300, 2)])
def test_pictures_of_any_shape_are_scored(detector, shape):
    noise = np.random.default_rng(0).integers(0, 255, (8, *shape, 3), dtype=np.uint8)

    assert all(0 <= score.value < 1 for score in scores(detector, noise))


def test_any_box_gives_a_crop():
    random = np.random.default_rng(0)
    for _ in range(200):
        picture = np.full((*random.integers(2, 90, 2), 3), 7, np.uint8)
        box = np.sort(random.uniform(-0.5, 1.5, (2, 2)).clip(0, 1), 0).ravel()
        assert np.array_equal(cut([picture], box), np.full((1, 64, 64, 3), 7))


def test_a_blob_holds_the_thing_that_moves():
    (clip,) = clips_of(pacing(1.6))

    found = finder.ObjectFinder("motion").find(observed(clip))

    assert list(found) == [3, 7, 11, 15]
    for slot, each in found.items():
        (box,) = each.boxes * np.tile(SIZE, 2)
        assert box == pytest.approx([3 * slot, 20, 3 * slot + 24, 68], abs=12)


def test_blobs_are_served_and_detr_is_vetted_without_torch(folder):
    code = f"""
import sys
from oddframe.models.detectors.catalogue import find_detector
from oddframe.models.detectors.normal.finder import ObjectFinder
from oddframe.models.detectors.normal.loading import _try_out
from oddframe.models.video.files import read_clips
from oddframe.models.pipeline.engine import Engine, PipelineSettings
from pathlib import Path
folder = Path({str(folder)!r})
assert list(Engine().replay(PipelineSettings((str(folder),)), read_clips(folder.parent / "a.mp4")))
detector = find_detector(str(folder), ()).build(None)
detector._finder = ObjectFinder("detr")
_try_out(detector)
assert not {{"torch", "huggingface_hub"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_cache_drops_its_oldest_pictures(cache):
    for number in range(5):
        cache.put(bytes([number]), b"x" * number)
        cache.put(bytes([number]), b"x" * number)

    assert [cache.get(bytes([n])) for n in range(5)] == [None, None, b"xx", b"xxx", b"xxxx"]


def test_a_damaged_cache_is_reported_once_and_left_alone(cache, caplog):
    cache.path.parent.mkdir()
    cache.path.write_text("not a database" * 20)

    cache.put(b"a", b"b")

    assert cache.get(b"a") is None
    assert caplog.text.count("Delete it") == 1
    assert cache.path.read_text() == "not a database" * 20


def test_without_detr_the_remedy_is_the_hubs_cache_and_not_the_object_model(monkeypatch):
    def offline(model, files):
        raise hub.HubError("ConnectionError")

    monkeypatch.setattr(hub, "download", offline)

    with pytest.raises(PretrainedError, match="HF_HOME"):
        finder._detr.__wrapped__()


def test_detr_finds_a_truck_among_people_and_only_files_are_cached(cache, folder, monkeypatch):
    try:
        fetch(finder.DEFAULT_OBJECT_MODEL)
    except PretrainedError as error:
        pytest.skip(str(error))
    (clip,) = islice(read_clips(footage("ped2") / "test" / "04.mp4"), 5, 6)
    # Its last four frames, so that DETR looks once.
    seen = observed(replace(clip, context=12))
    marked = np.load(footage("ped2") / "masks.npz")["04"][95]
    x, y, width, height = cv2.boundingRect(marked.astype(np.uint8))

    live = replace(seen, clip=replace(seen.clip, span=Span(1.8e9, 1.8e9 + 0.4)))
    (from_camera,) = finder.ObjectFinder("detr").find(live).values()
    assert not cache.path.exists()
    (cold,) = finder.ObjectFinder("detr").find(seen).values()
    monkeypatch.setattr(finder, "detect", None)
    (warm,) = finder.ObjectFinder("detr").find(seen).values()

    kinds = cold.classes.argmax(1).tolist()
    assert kinds.count(PERSON) >= 5
    truck = cold.boxes[kinds.index(TRUCK)] * [360, 240, 360, 240]
    assert truck == pytest.approx([x, y, x + width, y + height], abs=15)
    for other in (warm, from_camera):
        assert np.array_equal(other.boxes, cold.boxes)
        assert np.array_equal(other.classes, cold.classes)
    with closing(sqlite3.connect(cache.path)) as database:
        assert database.execute("SELECT count(*) FROM pictures").fetchone() == (1,)

    left = np.zeros(seen.motion.speed.shape[1:], bool)
    left[:, :30] = True
    (watched,) = finder.ObjectFinder("detr").find(confined(seen, left)).values()
    assert len(watched.boxes) and watched.boxes[:, 0].max() < 30 / left.shape[1]


def test_a_new_view_learns_only_from_steps_with_objects(detector):
    scorer = detector.start(State())
    for speed, learned in ((0, False), (30, True)):
        (clip,) = clips_of(pacing(1.6, speed=speed))
        scorer.push(clip.span, detector.encode([observed(clip)])[0])
        scorer.flush()
        assert (scorer.progress() > 0) == learned
