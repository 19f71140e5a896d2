"""The solver, the histograms, and the dictionary that goes on learning."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Lasso

from oddframe.models.detectors.catalogue import find_detector
from oddframe.models.detectors.normal.options import Options
from oddframe.models.detectors.normal.planes import (
    CHANNELS,
    DIRECTIONS,
    OCTAVES,
    ORIENTATIONS,
    histograms,
)
from oddframe.models.detectors.normal.windows import MEMORY
from oddframe.models.perception.motion import measure_motion
from oddframe.models.perception.observation import Observation
from oddframe.models.training.normal.blocks import patches
from oddframe.models.training.normal.sparse_coding import (
    Dictionary,
    DynamicSparseCoding,
    descend,
    misfit,
    roughness,
    steepness,
)
from oddframe.models.video.files import read_clips
from support.methods import dataset, trained
from support.scenes import clips_of, walker


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def observed(clips):
    return [Observation(clip, measure_motion(clip)) for clip in clips]


@pytest.mark.parametrize("likeness", [0, 0.3, 10])
@pytest.mark.parametrize("shape", [(1, 5), (8, 40), (128, 256), (200, 30)])
def test_steepness_lies_just_above_the_largest_eigenvalue(shape, likeness):
    atoms = torch.randn(shape) + likeness
    gram = atoms @ atoms.T

    assert 0.9999 <= steepness(gram) / torch.linalg.eigvalsh(gram)[-1] <= 1.2


def test_the_solver_finds_the_codes_that_another_lasso_finds():
    atoms, features = Dictionary(12, 20)().detach(), torch.randn(5, 20)
    gram, drive = atoms @ atoms.T, features @ atoms.T

    codes = descend(torch.zeros(5, 12), lambda at: at @ gram - drive, steepness(gram), 0.5, 300)

    other = Lasso(0.5 / 20, fit_intercept=False, tol=1e-8).fit(
        atoms.T.double(), features.T.double()
    )
    np.testing.assert_allclose(codes, other.coef_, atol=1e-3)
    assert 0 < (codes == 0).sum() < codes.numel()


def test_the_neighbour_term_pulls_down_the_gradient_of_its_cost():
    codes = torch.randn(2, 4, 5, 3, requires_grad=True)

    (0.5 * sum(codes.diff(dim=axis).square().sum() for axis in (1, 2))).backward()

    torch.testing.assert_close(roughness(codes), codes.grad)


def flow_bins(pictures):
    """The share of each octave and direction in a clip's HOF."""
    planes = histograms(observed(clips_of(pictures))[0], (48, 32))
    bins = planes.sum((0, 2, 3))[ORIENTATIONS:]
    return bins.reshape(OCTAVES, DIRECTIONS) / bins.sum()


@pytest.mark.parametrize(("speed", "octave"), [(10, 1), (20, 2), (40, 3)])
@pytest.mark.parametrize("direction", range(4))
def test_flow_falls_in_the_bin_of_its_speed_and_direction(speed, octave, direction):
    turned = [np.rot90(picture, -direction).copy() for picture in walker(1.6, speed)]

    assert flow_bins(turned)[octave, direction] > 0.6


def test_histograms_are_empty_where_nothing_moves():
    still, moving = (observed(clips_of(walker(1.6, speed)))[0] for speed in (0, 30))

    assert not histograms(still, (48, 32)).any()
    planes = histograms(moving, (48, 32))
    assert planes[:, :ORIENTATIONS, 13:20, :12].any(axis=(2, 3)).all()
    assert not planes[:, :, :11].any() and not planes[..., 16:].any()


@pytest.mark.parametrize("scale", [0.1, 1, 100])
@torch.no_grad()
def test_an_online_step_fits_the_window_better_and_keeps_atoms_short(scale):
    network = DynamicSparseCoding(Options())
    windows = scale * torch.rand(1, 4, CHANNELS, 16, 16)
    cuboids, before = patches(windows.mean(1), 2), network.first_memory()
    codes = network.code(cuboids, before[:, :-1])

    _, after = network(windows, before)

    assert (
        misfit(cuboids, codes, after[:, :-1]).sum() < misfit(cuboids, codes, before[:, :-1]).sum()
    )
    assert after[:, :-1].norm(dim=1).max() < 1.0001
    assert (after[:, -1] >= before[:, -1]).all()


def test_the_dictionary_learns_from_usual_windows_alone_and_is_restored(tmp_path_factory):
    detector = find_detector(str(trained("dynamic-sparse", tmp_path_factory)), ()).build(None)
    *usual, _, cart = observed(read_clips(dataset(tmp_path_factory) / "cart.mp4"))

    def run(scorer, seen):
        return scorer.push(seen.clip.span, detector.encode([seen])[0]) + scorer.flush()

    def atoms(scorer):
        return scorer.state().arrays[MEMORY][:, :-1]

    scorer, fresh = detector.start(None), detector.start(None)
    run(scorer, replace(usual[0], learn=False))
    assert np.array_equal(atoms(scorer), atoms(fresh))

    for seen in usual:
        run(scorer, seen)
    learned, restored = atoms(scorer), detector.start(scorer.state())
    assert np.abs(learned - atoms(fresh)).max() > 1e-4

    scores = run(scorer, cart)
    assert all(score.value > score.threshold for score in scores)
    assert np.array_equal(atoms(scorer), learned)
    assert run(restored, cart) == scores != run(fresh, cart)
