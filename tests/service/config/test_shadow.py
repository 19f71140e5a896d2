import pytest

from oddframe.models.checkpoints.checkpoint import PRECOMPUTED
from oddframe.models.core.errors import UserError
from oddframe.service.config.loading import load_settings
from support.checkpoints import head_checkpoint


def cameras(folder, text):
    (folder / "site.yml").write_text(text)
    return load_settings(folder / "site.yml", {}).cameras


def test_a_default_shadow_is_inherited_unless_the_camera_runs_it_live(tmp_path):
    trial = str(head_checkpoint(tmp_path / "trial"))
    a, b = cameras(
        tmp_path,
        "defaults: {shadow: trial, thresholds: {trial: 0.7}}\n"
        "cameras: {a: 'demo:', b: {url: 'demo:', detectors: [scene, trial]}}",
    ).values()

    assert (a.pipeline_settings().shadow, a.pipeline_settings().thresholds) == (
        (trial,),
        {"trial": 0.7},
    )
    assert (b.shadow, b.detectors) == ((), ("scene", trial))
    with pytest.raises(UserError, match="shadow: two detectors are called events"):
        cameras(tmp_path, "cameras: {a: {url: 'demo:', shadow: events}}")


@pytest.mark.parametrize("key", ["detectors", "shadow"])
@pytest.mark.parametrize(
    ("cause", "fields"),
    [
        ("non-causal", {"causal": False}),
        ("precomputed", {"backbone": {"name": PRECOMPUTED, "fingerprint": ""}}),
    ],
)
def test_a_checkpoint_that_cannot_be_served_is_refused(tmp_path, key, cause, fields):
    head_checkpoint(tmp_path / "trial", **fields)

    with pytest.raises(UserError, match=rf"site.yml:1: cameras.a.{key}.*{cause}"):
        cameras(tmp_path, f"cameras: {{a: {{url: 'demo:', {key}: [trial]}}}}")
