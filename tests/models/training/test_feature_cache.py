import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from oddframe.models.backbones.backbone import Backbone
from oddframe.models.core.errors import UserError
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.datasets.video import LabelledEvent, LabelledVideo
from oddframe.models.perception.observation import describe
from oddframe.models.pipeline.engine import Engine
from oddframe.models.training import feature_cache as cache
from oddframe.models.training.feature_cache import describe_clips, mirror
from oddframe.models.video.files import read_clips
from support.media import write_video
from support.scenes import clips_of, loaded_engine, walker


class Thumbnails(Backbone):
    """A backbone that takes no time, counts its views, and can be interrupted."""

    def __init__(self, stop_after=np.inf, fingerprint="a", arithmetic="exact"):
        self.fingerprint, self.arithmetic, self.dimensions = fingerprint, arithmetic, 16
        self.views, self.stop_after = 0, stop_after

    def embed_views(self, views):
        if self.views >= self.stop_after:
            raise KeyboardInterrupt
        self.views += len(views)
        return np.stack([view[-1, ::56, ::56, 0].ravel() + np.float32(1) for view in views])

    def embed_sentences(self, sentences):
        return np.zeros((len(sentences), self.dimensions))


def pausing(seconds):
    """Still from 4.8 s to 12.8 s, so that some clips are skipped."""
    return walker(seconds, speed=lambda time_s: 0 if 4.7 < time_s < 12.8 else 40)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("footage") / "walk.mp4"
    write_video(path, list(pausing(16)))
    return LabelledVideo(path, "train", "", ())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr("oddframe.models.training.feature_cache._BATCH_CLIPS", 2)
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def expected(video):
    return np.stack([rows for _, rows in describe_clips(read_clips(video.path), Thumbnails())], 1)


def rows_of(video, backbone):
    (done,) = cache.extract([video], backbone)
    return np.concatenate([rows for rows, _ in done.blocks()], axis=1)


def live_rows(clips, backbone):
    engine = Engine()
    engine._backbone = backbone
    pipeline = engine.pipeline(PipelineSettings(("prompts",)))
    seen = [engine.process([(pipeline, clip)])[0].seen for clip in clips]
    blank = np.zeros(backbone.dimensions + 4, np.float32)
    return np.stack([blank if row is None else row for row in map(describe, seen)])


def test_rows_equal_the_live_ones_across_a_pause_and_a_gap(monkeypatch):
    clips = clips_of(pausing(14.4))
    del clips[5]

    rows = np.stack([rows for _, rows in describe_clips(clips, Thumbnails())], 1)

    assert rows[0].any(1).tolist() == [True] * 4 + [False, True, False, True]
    assert (rows[0] == live_rows(clips, Thumbnails())).all()
    assert (rows[1] == live_rows(map(mirror, clips), Thumbnails())).all()


def test_cached_x_clip_rows_equal_the_live_ones(tmp_path, monkeypatch):
    backbone, path = loaded_engine().load_backbone(), tmp_path / "short.mp4"
    write_video(path, list(walker(1.6)))

    rows = rows_of(LabelledVideo(path, "", "", ()), backbone)

    assert (rows.shape, rows.dtype) == ((2, 1, 516), np.float32)
    assert (rows[0] == live_rows(read_clips(path), backbone)).all()


def test_a_mirrored_clip_keeps_its_colours():
    (clip,) = clips_of(walker(1.6))

    assert (mirror(clip).rgb(3) == clip.rgb(3)[:, ::-1]).all()


def test_a_renamed_and_relabelled_video_is_not_extracted_again(
    video, expected, tmp_path, monkeypatch, capsys
):
    rows_of(video, Thumbnails())
    monkeypatch.setattr(cache, "BLOCK_CLIPS", 4)
    copy = shutil.copy(video.path, tmp_path / "other.mp4")
    labelled = LabelledVideo(copy, "", "", (LabelledEvent("fall", 6.3, 8.0, "line 2"),))

    (done,) = cache.extract([labelled], Thumbnails(stop_after=0))

    rows, truths = zip(*done.blocks(), strict=True)
    assert (done.clips, [len(truth) for truth in truths]) == (10, [4, 4, 2])
    assert (np.concatenate(rows, axis=1) == expected).all()
    assert np.flatnonzero(np.concatenate(truths)).tolist() == [3, 4]
    assert "1/1" in capsys.readouterr().err
    with pytest.raises(UserError, match="line 9"):
        rows_of(replace(video, events=(LabelledEvent("fall", 90, 99, "line 9"),)), Thumbnails())


def test_other_content_weights_arithmetic_or_clips_are_other_entries(tmp_path, folder, monkeypatch):
    video = LabelledVideo(tmp_path / "short.mp4", "", "", ())
    write_video(video.path, 8)
    for backbone in (Thumbnails(), Thumbnails(fingerprint="b"), Thumbnails(arithmetic="half")):
        rows_of(video, backbone)
    write_video(video.path, 9)
    rows_of(video, Thumbnails())
    monkeypatch.setattr(cache, "CLIP_MAX_SIDE", 320)
    rows_of(video, Thumbnails())

    assert len(list(folder.rglob("*.rows"))) == 5


@pytest.mark.parametrize("views", [4, 8])
def test_an_interrupted_video_goes_on_from_where_it_stopped(video, expected, views):
    with pytest.raises(KeyboardInterrupt):
        rows_of(video, Thumbnails(stop_after=views))
    backbone = Thumbnails()

    assert (rows_of(video, backbone) == expected).all()
    assert backbone.views == expected.any(2).sum() - views


def test_any_damage_is_repaired(video, expected, folder):
    rows_of(video, Thumbnails())
    (entry,) = folder.rglob("*.rows")
    sound = entry.read_bytes()
    record, place = len(sound) // 11, np.random.default_rng(0).integers(len(sound))
    flipped = sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :]

    for damaged in (sound[:-1], sound[: 3 * record], sound[record:], bytes(len(sound)), flipped):
        entry.write_bytes(damaged)
        assert (rows_of(video, Thumbnails()) == expected).all()
        assert entry.read_bytes() == sound


def test_damage_during_a_run_is_an_error_and_not_fewer_rows(video, folder):
    (done,) = cache.extract([video], Thumbnails())
    (entry,) = folder.rglob("*.rows")
    entry.write_bytes(entry.read_bytes()[:1000])

    with pytest.raises(UserError, match="damaged while in use"):
        list(done.blocks())


def test_two_runs_at_once_do_the_work_once(video, expected):
    backbones = [Thumbnails(), Thumbnails()]

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda backbone: rows_of(video, backbone), backbones))

    assert all((rows == expected).all() for rows in results)
    assert sum(backbone.views for backbone in backbones) == expected.any(2).sum()


def test_a_cache_that_cannot_be_written_is_explained(video, folder):
    folder.write_text("in the way")

    with pytest.raises(UserError, match=r"feature cache.*XDG_CACHE_HOME"):
        rows_of(video, Thumbnails())
