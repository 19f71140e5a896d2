import cv2
import numpy as np
import pytest

from oddframe.models.core.settings import PipelineSettings, Zones
from oddframe.models.pipeline.engine import Engine
from oddframe.models.video.zones import black_out
from support.scenes import clips_of, loaded_engine, replay, texture, walker

TOP = ((0, 0), (1, 0), (1, 0.3), (0, 0.3))
REST = ((0, 0.3), (1, 0.3), (1, 1), (0, 1))


@pytest.mark.parametrize("size", [(320, 240), (642, 358), (90, 160), (1920, 1080), (2, 2)])
def test_masks_hide_all_that_is_in_them_at_any_size_and_twice_is_once(size):
    rng = np.random.default_rng(size)
    (clip,) = clips_of([np.full((size[1], size[0], 3), (255, 200, 0), np.uint8)] * 16)
    before = clip.frames.copy()
    for _ in range(10):
        triangles = rng.random((2, 3, 2)).astype(np.float32)
        masks = [tuple(map(tuple, triangle.tolist())) for triangle in triangles]

        masked = black_out(clip, masks)

        picture = masked.rgb(7)
        for x, y in rng.random((200, 2)):
            inside = max(cv2.pointPolygonTest(each, (x, y), True) for each in triangles)
            pixel = picture[int(y * clip.height), int(x * clip.width)]
            if inside >= 0:
                assert not pixel.any()
            elif inside < -8 / min(clip.width, clip.height):
                assert pixel[0] > 240
        assert np.array_equal(black_out(masked, masks).frames, masked.frames)
    assert np.array_equal(clip.frames, before)


@pytest.mark.parametrize("zones", [Zones(watch=(REST,)), Zones(ignore=(TOP,)), Zones(masks=(TOP,))])
def test_motion_counts_only_where_it_is_watched(zones):
    def still(top):
        clips = clips_of(walker(1.6, 60, top=top))
        return next(Engine().replay(PipelineSettings(("scene",), zones=zones), clips)).skipped

    assert still(top=10)
    assert not still(top=120)


@pytest.mark.parametrize("zones", [Zones(ignore=(TOP,)), Zones(masks=(TOP,))])
def test_the_backbone_learns_nothing_of_what_is_left_out(zones):
    def with_television(seed):
        for number, picture in enumerate(walker(1.6, 0)):
            picture[:60] = np.roll(texture(seed, 320, 60), 5 * number, axis=1)
            yield picture

    one, other = (
        replay(loaded_engine(), clips_of(with_television(seed)), "prompts", zones=zones)
        for seed in (1, 2)
    )

    assert one == other
    assert not one[0].skipped
