import random
from dataclasses import replace

import numpy as np
import pytest

from oddframe.service.bus.wire import WireError, decode_clip, encode_clip
from support.service import camera_clip


@pytest.mark.parametrize(("width", "height"), [(2, 2), (640, 360), (358, 640), (640, 640)])
def test_every_size_survives_with_exact_times(width, height):
    levels = np.arange(16, dtype=np.uint8)[:, None, None] * 10 + 20
    frames = np.broadcast_to(levels, (16, height * 3 // 2, width)).copy()
    offsets_s = np.random.default_rng(0).random(16)
    clip = replace(camera_clip(index=2**33).clip, frames=frames, offsets_s=offsets_s, context=5)

    got = decode_clip(encode_clip(clip))

    assert (got.span, got.index, got.context) == (clip.span, 2**33, 5)
    np.testing.assert_array_equal(got.offsets_s, offsets_s)
    np.testing.assert_allclose(got.frames, frames, atol=1)


def test_repeated_frames_stay_identical_and_cost_nothing():
    moving, still = camera_clip().clip, camera_clip(step=0).clip

    frames = decode_clip(encode_clip(still)).frames

    assert (frames == frames[0]).all()
    assert len(encode_clip(still)) < len(encode_clip(moving)) / 10


def test_cut_off_or_damaged_bytes_give_a_wire_error_or_a_whole_clip():
    rng = random.Random(0)
    data = encode_clip(camera_clip().clip)
    for length in [*range(240), len(data) - 1]:
        with pytest.raises(WireError):
            decode_clip(data[:length])
    for _ in range(200):
        damaged = bytearray(data)
        damaged[rng.randrange(300)] ^= 1 << rng.randrange(8)
        try:
            assert decode_clip(bytes(damaged)).frames.shape == (16, 180, 160)
        except WireError:
            continue
