"""`oddframe models`, on a cache of small files. tests/deploy serves from the real ones."""

import pytest
from typer.testing import CliRunner

from oddframe.models.backbones.hub import MODELS
from oddframe.models.backbones.object_detector import find_model
from oddframe.service.cli.main import app

OWN = ("config.json", "preprocessor_config.json", "onnx/model.onnx")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return tmp_path / "cache"


def fill(cache, name, revision, files):
    folder = cache / f"models--{name.replace('/', '--')}"
    for path in (folder / "refs/main", *(folder / "snapshots" / revision / each for each in files)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(revision)


def test_a_model_that_the_config_names_is_gathered_too(cache, tmp_path, monkeypatch):
    for name, model in (MODELS | {"own/detector": ("a" * 40, OWN)}).items():
        fill(cache, name, *model)
    (tmp_path / "site.yml").write_text("object_model: own/detector")
    words = ["models", str(tmp_path / "stick"), "--config", str(tmp_path / "site.yml")]

    assert [CliRunner().invoke(app, words).exit_code for _ in range(2)] == [0, 0]

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "stick/hub"))
    assert find_model("own/detector").is_relative_to(tmp_path / "stick")


def test_without_the_hub_it_names_the_model_and_the_remedy(cache, tmp_path):
    error = CliRunner().invoke(app, ["models", str(tmp_path / "stick")]).exception

    assert next(iter(MODELS)) in str(error)
    assert "where huggingface.co answers" in str(error)
