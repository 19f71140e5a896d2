from itertools import accumulate, pairwise

import av
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from oddframe.models.video.decoder import MAX_HOLD_S, FrameTimeline, Picture
from oddframe.models.video.sampler import ClipSampler

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
steps_s = st.sampled_from([0.001, 1 / 60, 0.04, 0.07, 0.1, 0.1, 0.5, 1.5, 1.6]) | st.floats(
    0.001, 3
)
events = st.sampled_from([None] * 8 + ["gap", "damaged", "resized"])


def grey(level, side):
    return av.VideoFrame.from_ndarray(np.full((side * 3 // 2, side), level, np.uint8), "yuv420p")


@seeded
@given(st.lists(st.tuples(steps_s, events), min_size=1, max_size=60), st.sampled_from([0, 1.8e9]))
def test_every_good_frame_is_covered_once_and_no_other_is_shown(script, origin_s):
    times_s = list(accumulate((step_s for step_s, _ in script), initial=origin_s))
    sampler, clips, good, side = ClipSampler(), [], set(), 4
    for number, (step_s, event) in enumerate(script):
        side = 10 - side if event == "resized" else side
        damaged = event == "damaged"
        picture = Picture(grey(number, side), times_s[number], step_s, event == "gap", damaged)
        clips += sampler.feed(picture)
        good |= set() if damaged else {number}
    clips += sampler.finish()

    for number in good:
        assert sum(c.span.start_s <= times_s[number] < c.span.end_s for c in clips) == 1
    for before, after in pairwise(clips):
        assert after.span.start_s >= before.span.end_s
        if after.index:
            assert (after.index, after.span.start_s) == (before.index + 1, before.span.end_s)
    for clip in clips:
        shown = clip.frames[:, 0, 0].tolist()
        assert set(shown) <= good
        assert shown == sorted(shown)
        assert all(script[number][1] is None for number in range(shown[0] + 1, shown[-1] + 1))
        assert np.allclose(clip.offsets_s, np.take(times_s, shown) - clip.span.start_s)


def test_jitter_at_ten_frames_a_second_drops_no_frame():
    jitter_s = [0, *np.random.default_rng(0).uniform(-0.025, 0.025, 31)]
    sampler = ClipSampler()
    clips = [c for n in range(32) for c in sampler.push(grey(n, 4), n / 10 + jitter_s[n])]

    assert [level for clip in clips for level in clip.frames[:, 0, 0]] == list(range(32))


@seeded
@given(st.lists(st.none() | st.floats(-1e5, 1e5) | st.floats(0, 2), min_size=1, max_size=40))
def test_any_timestamps_give_times_that_rise_in_bounded_steps(stamps_s):
    timeline = FrameTimeline(close_leaps=True)
    times_s = [timeline.place(stamp_s, 0.04)[0] for stamp_s in stamps_s]

    assert times_s[0] == 0
    assert all(0 < step_s < MAX_HOLD_S + 0.01 for step_s in np.diff(times_s))


def test_a_stuck_timestamp_goes_by_the_frame_rate():
    timeline = FrameTimeline(close_leaps=False)

    assert [timeline.place(7.0, 0.5) for _ in range(3)] == [(0, False), (0.5, False), (1, False)]
