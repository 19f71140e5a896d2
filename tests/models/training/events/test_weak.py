import json
import tracemalloc

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from oddframe.models.datasets.footage import row_spans, rows_of
from oddframe.models.datasets.reading import read_dataset
from oddframe.models.datasets.video import select
from oddframe.models.detectors.head import HeadDetector
from oddframe.models.training.events import loop, recipes
from oddframe.models.training.events.train import train_events
from oddframe.models.training.run import TrainingRun
from support.features import write_features
from support.media import write_video
from support.service import oddframe


@pytest.fixture(autouse=True)
def brief(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(recipes, "STEPS", 20)
    monkeypatch.setattr(recipes, "STUDENT_STEPS", 20)
    monkeypatch.setattr(loop, "CHECK_EVERY_STEPS", 8)


def train(folder, method, seed=0, device="cpu"):
    return train_events(
        TrainingRun(select(read_dataset(folder), "train"), "", "", seed, "", device), method
    )


def clip_auc(checkpoint, folder):
    detector, truths, values = HeadDetector(checkpoint), [], []
    for video in select(read_dataset(folder), "test"):
        rows = rows_of(video)
        values += [score.value for score in detector.score_rows(rows, row_spans(video, len(rows)))]
        truths += video.truth(np.arange(len(rows)) + 0.5).tolist()
    return roc_auc_score(truths, values)


def same(one, other):
    arrays = other.weights.arrays
    return all((array == arrays[name]).all() for name, array in one.weights.arrays.items())


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("method", recipes.RECIPES)
def test_each_method_finds_when_the_event_is(tmp_path, method, timed):
    folder = write_features(tmp_path / "data", timed=timed)

    checkpoint = train(folder, method)

    assert clip_auc(checkpoint, folder) > 0.9
    assert checkpoint.manifest.causal == (method != "mcr-offline")
    assert checkpoint.manifest.metrics["held_out_auc"] > 0.8


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("method", recipes.RECIPES)
def test_each_method_trains_on_a_gpu(tmp_path, method):
    folder = write_features(tmp_path / "data")

    assert clip_auc(train(folder, method, device="cuda"), folder) > 0.9


@pytest.mark.parametrize("saves", [1, 3, 7])
def test_an_interrupted_run_resumes_and_ends_with_the_same_weights(tmp_path, monkeypatch, saves):
    folder, save, saved = write_features(tmp_path / "data"), loop.save_state, []
    whole = train(folder, "cu-mcr")

    def interrupting(path, state):
        save(path, state)
        saved.append((path.name, state.values["step"]))
        if len(saved) == saves:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "save_state", interrupting)
    with pytest.raises(KeyboardInterrupt):
        train(folder, "cu-mcr")

    assert same(train(folder, "cu-mcr"), whole)
    assert len(saved) == len(set(saved))
    assert not any((tmp_path / "cache" / "oddframe" / "training").iterdir())


def test_the_seed_decides_the_weights_and_the_test_split_does_not(tmp_path):
    folder = write_features(tmp_path / "data")
    first = train(folder, "mcr")
    np.save(folder / "23.npy", np.ones((16, 24), "f4"))

    assert same(train(folder, "mcr"), first)
    assert not same(train(folder, "mcr", seed=1), first)


def test_memory_does_not_grow_with_the_footage(tmp_path, monkeypatch):
    monkeypatch.setattr(recipes, "STEPS", 1)

    def peak(videos):
        folder = write_features(tmp_path / str(videos), videos, clips=1500)
        tracemalloc.start()
        train(folder, "arnet")
        held = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return held

    peak(6)
    assert peak(240) < 1.3 * peak(60)


def test_a_checkpoint_from_features_is_measured_but_never_shown_video(tmp_path):
    write_features(tmp_path / "data", videos=90, cameras=10)
    write_video(tmp_path / "a.mp4", 17)

    trained = oddframe("train", "mcr-offline", "data", "--out", "mine", cwd=tmp_path)
    figures = json.loads(oddframe("evaluate", "mine", "data", "--json", cwd=tmp_path).stdout)
    scored = oddframe("score", "a.mp4", "--detector", "mine", cwd=tmp_path)

    assert trained.returncode == 0, trained.stderr
    assert "held out by camera" in (tmp_path / "mine" / "manifest.json").read_text()
    assert (figures["frame_auc"] > 0.9, figures["causal"]) == (True, False)
    assert (scored.returncode, "precomputed features" in scored.stderr) == (1, True)
