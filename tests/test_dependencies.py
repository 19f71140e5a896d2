import tomllib

from packaging.requirements import Requirement

from oddframe.models.backbones.hub import download
from oddframe.models.core.settings import DEFAULT_BACKBONE
from support.data import REPOSITORY


def test_the_pyav_that_decodes_nothing_is_not_allowed():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    [av] = [each for each in map(Requirement, project["dependencies"]) if each.name == "av"]

    assert "18.0.0" not in av.specifier


def test_the_backbone_is_asked_for_by_its_commit(monkeypatch):
    asked = []

    def cached(model, name, revision=None):
        asked.append(revision)
        return f"/cache/{name}"

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", cached)

    download(DEFAULT_BACKBONE, ["config.json"])

    assert asked == ["a2e27a78a2b5d802e894b8a1ef14f3a8ce490963"]
