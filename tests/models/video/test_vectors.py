import cv2
import numpy as np
import pytest

from oddframe.models.detectors.normal.planes import BLOCK, encoded_vectors
from support.scenes import texture


def grey(seed, width, height, grain=12):
    return cv2.cvtColor(texture(seed, width, height, grain), cv2.COLOR_RGB2GRAY)


@pytest.mark.parametrize("seed", range(6))
def test_a_vector_is_the_move_since_the_picture_before(seed):
    """The steps are uneven and go back, so an earlier or a later picture would often fit better."""
    random, ground = np.random.default_rng(seed), grey(seed, 300, 300)
    width, height = random.integers(4, 9, 2) * 16
    places = random.integers(60, 66, (16, 2))
    places[2::3] = places[:-2:3]

    vectors = encoded_vectors([ground[y : y + height, x : x + width].copy() for x, y in places])

    assert vectors.shape == (16, height // BLOCK, width // BLOCK, 2)
    assert np.isnan(vectors[0]).all()
    moves = -np.diff(places, axis=0)[:, None, None]
    assert (np.abs(vectors[1:] - moves).max(3) <= 0.25).mean() > 0.85


@pytest.mark.parametrize(("rows", "columns"), [(2, 2), (1, 2), (2, 1), (1, 1)])
def test_each_shape_of_partition_lands_on_its_own_blocks(rows, columns):
    """Partitions of that many blocks move right and left like the squares of a chessboard."""
    before = grey(0, 128, 96, grain=5)
    y, x = np.indices(before.shape) // BLOCK
    across = np.where((y // rows + x // columns) % 2, 1, -1)
    now = np.where(across > 0, np.roll(before, 1, 1), np.roll(before, -1, 1))

    found = encoded_vectors([before, now])[1, ..., 0]

    assert (np.abs(found - across[::BLOCK, ::BLOCK]) <= 0.25).mean() > 0.9


def test_what_is_new_in_a_picture_has_no_vector():
    before = grey(0, 128, 96) // 4
    now = before.copy()
    now[32:64, 48:80] = 235

    missing = np.isnan(encoded_vectors([before, now])[1, ..., 0])

    assert missing[4:8, 6:10].mean() >= 0.75
    assert missing.sum() == missing[4:8, 6:10].sum()


def test_later_pictures_change_no_vector():
    ground = grey(0, 200, 96)
    pictures = [ground[:, 3 * number : 3 * number + 128].copy() for number in range(16)]

    np.testing.assert_array_equal(encoded_vectors(pictures)[:5], encoded_vectors(pictures[:5]))
