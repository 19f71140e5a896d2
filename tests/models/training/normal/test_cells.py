"""The methods that stand on a frozen ResNet-50."""

from copy import deepcopy
from functools import cache

import numpy as np
import pytest
import torch

from oddframe.models.backbones.hub import MODELS, PRETRAINED_FILES, PretrainedError, fetch
from oddframe.models.backbones.resnet import RESNET, resnet50
from oddframe.models.core.errors import UserError
from oddframe.models.detectors.normal.options import Options
from oddframe.models.perception.motion import measure_motion
from oddframe.models.perception.observation import Observation
from oddframe.models.training.normal.cells import FEATURES
from oddframe.models.training.normal.density import Gaussian
from oddframe.models.training.normal.methods import normal_method
from oddframe.models.training.normal.sparse_coding import ATOMS, dynamic_image
from oddframe.models.training.normal.train import fit, measure_batch_norms
from support.scenes import clips_of, walker


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)


def network(name, **options):
    try:
        return normal_method(name)(Options(**options))
    except PretrainedError as error:
        pytest.skip(str(error))


def read_batches(method, seconds=3.2, speed=30):
    clips = clips_of(walker(seconds, speed, size=(320, 64), top=8))
    passage = [Observation(clip, measure_motion(clip)) for clip in clips]
    return method.read_batches([passage], np.random.default_rng(0))


@cache
@torch.enable_grad()
def fitted(name):
    """Before and after training, and a batch."""
    method = network(name)
    batches = read_batches(method)
    measure_batch_norms(method, batches)
    before = deepcopy(method)
    fit(method, batches, 30)
    return before, method, next(batches)


def changed(before, after):
    old = before.state_dict()
    return {key for key, each in after.state_dict().items() if not torch.equal(each, old[key])}


@pytest.mark.parametrize("name", ["deep-anomaly", "tsc", "srnn", "anomalynet"])
def test_training_lowers_the_cost_by_every_weight_but_the_features(name):
    before, after, batch = fitted(name)

    assert after.loss(batch) < 0.5 * before.loss(batch)
    own = {key for key, _ in after.named_parameters() if not key.startswith(("pretrained", "norm"))}
    assert own <= changed(before, after)
    assert not [key for key in changed(before, after) if key.startswith("pretrained")]
    assert (after.norm.weight == 1).all()
    assert not any(layer.training for layer in deepcopy(after).train().pretrained.modules())


def test_adabn_changes_the_standardisation_alone():
    _, trained, _ = fitted("anomalynet")
    moved = deepcopy(trained)

    measure_batch_norms(moved, read_batches(moved, speed=60))

    assert changed(trained, moved) == {"norm.running_mean", "norm.running_var"}


def test_strides_are_drawn_on_unless_the_footage_is_too_short_for_them():
    method = network("deep-anomaly", strides=(1, 4))

    assert next(read_batches(method)).shape == (1, method.batch, FEATURES)
    with pytest.raises(UserError, match=r"No video has 2\.1 s"):
        read_batches(method, 1.6)
    with pytest.raises(UserError, match="several plain frames"):
        read_batches(network("srnn", strides=(1, 2)))


@torch.no_grad()
def test_the_last_code_counts_as_far_as_the_features_are_alike():
    _, method, batch = fitted("tsc")
    features, last = method.standard(batch[0]), 0.1 * torch.randn(batch.shape[1], ATOMS)

    def sway(before):
        codes = [method.code(features, torch.cat([before, c], 1))[0] for c in (last, 0 * last)]
        return ((codes[0] - codes[1]) * last).sum()

    assert sway(features) > sway(features + 0.05) > 0
    assert sway(features + 1) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("pace", [0, 10])
@torch.no_grad()
def test_a_code_carried_on_and_on_stays_bounded_whatever_step_was_learned(pace):
    method, batch = deepcopy(fitted("srnn")[1]), fitted("srnn")[2]
    method.layers[:, 0] = pace
    features, memory = method.standard(batch[0, :8]), torch.zeros(8, FEATURES + ATOMS)

    for _ in range(300):
        codes, memory = method.code(features, memory)

    assert 0 < codes.norm() < 10 * features.norm()


def test_a_dynamic_image_holds_change_in_its_order_and_no_background():
    background, ramp = torch.rand(1, 1, 5, 5), torch.arange(4.0)[None, :, None, None]

    rising = dynamic_image(background + ramp, 4)

    torch.testing.assert_close(rising, torch.full((1, 5, 5), 1.25))
    torch.testing.assert_close(dynamic_image(background + ramp.flip(1), 4), -rising)


def test_a_gaussian_finds_what_is_usual_in_each_feature_but_not_in_both():
    along, gaussian = torch.randn(2000, 1), Gaussian(2)

    gaussian.fit(5 + along + 0.05 * torch.randn(2000, 2))

    usual, unusual = gaussian(torch.tensor([[6.0, 6.0], [6.0, 4.0]]))
    assert usual < 1 and unusual > 20


@torch.no_grad()
def test_only_doubtful_cells_reach_the_second_gaussian():
    _, method, batch = fitted("deep-anomaly")
    features = method.standard(batch[0]) * torch.linspace(0.5, 3, batch.shape[1])[:, None]
    first, (low, high) = method.first(features), method.doubtful
    doubtful = (low < first) & (first < high)

    final = method.cascade(features)

    assert (first < low).any() and doubtful.any() and (first > high).any()
    assert torch.equal(final != first, doubtful)
    assert ((low <= final[doubtful]) & (final[doubtful] <= high)).all()


@pytest.fixture
def offline_cache(tmp_path, monkeypatch):
    """Where the ResNet's files would lie, in a cache of its own that may not be filled."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return tmp_path / "models--microsoft--resnet-50"


def test_a_network_that_cannot_be_had_is_named_with_a_remedy(offline_cache):
    with pytest.raises(UserError, match=r"microsoft/resnet-50, which could not be .*HF_HOME"):
        resnet50()


def test_the_cache_serves_without_the_network_and_damage_in_it_is_named(offline_cache):
    folder = offline_cache / "snapshots" / MODELS[RESNET].revision
    folder.mkdir(parents=True)
    for name in PRETRAINED_FILES:
        (folder / name).write_text("{}")

    assert fetch(RESNET) == folder
    with pytest.raises(UserError, match=f"Delete {offline_cache} to download it again"):
        resnet50()
