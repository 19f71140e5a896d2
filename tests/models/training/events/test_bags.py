import io
import math
from pathlib import Path

import numpy as np
import pytest
import torch

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.video import LabelledEvent, LabelledVideo
from oddframe.models.detectors.designs import DESIGNS
from oddframe.models.training.events.bags import (
    MAX_BAG_CLIPS,
    Bag,
    BagSampler,
    FeatureStore,
    LastingBagSampler,
    batch_of,
)
from oddframe.models.training.events.loop import HeldOutPeaks, measure_peaks, split_pieces
from oddframe.models.training.events.network import Head, HeadLayers


def shelve(store, flags, camera="", split="train", timed=False):
    """Each row holds its flag, and its place in the video."""
    flags = np.array(flags, bool)
    events = (LabelledEvent("x", float(timed), math.inf, ""),) * int(flags.any())
    video = LabelledVideo(Path(str(len(store.pieces))), split, camera, events)
    rows = np.stack([flags, np.arange(1, len(flags) + 1)], 1).astype("f4")[None]
    store.add(video, [(rows[:, :5], flags[:5]), (rows[:, 5:], flags[5:])])


def test_a_short_event_is_a_quarter_of_its_bag_and_absent_from_normal_ones():
    store = FeatureStore(io.BytesIO())
    for number in range(12):
        shelve(store, [number % 2] * 2)

    for bag in BagSampler(store, store.pieces).draw(0):
        assert bag.rows[:, 0].mean() == (0.25 if bag.is_event else 0)
        assert (bag.rows[:, 0] == bag.truth).all()


@pytest.mark.parametrize("seed", range(20))
def test_a_timed_event_comes_with_the_footage_that_lay_round_it(seed):
    random, store = np.random.default_rng(seed), FeatureStore(io.BytesIO())
    before, clips, after = random.choice([1, 3, 80, 500], 3)
    shelve(store, [0] * before * (seed % 2) + [1] * clips + [0] * after, timed=True)

    for bag in BagSampler(store, store.pieces).draw(seed)[1::2]:
        assert len(bag.rows) <= MAX_BAG_CLIPS
        assert (np.diff(bag.rows[:, 1]) == 1).all()
        assert (bag.rows[:, 0] == bag.truth).all()
        assert bag.truth.sum() >= min(clips, MAX_BAG_CLIPS // 4)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("cameras", "by"), [(1, "video"), (3, "video"), (10, "camera")])
def test_the_held_out_part_shares_no_camera_or_else_no_video(seed, cameras, by):
    store = FeatureStore(io.BytesIO())
    for number in range(40):
        shelve(store, [0, number % 2, 0], f"c{number // 2 % cameras}", timed=True)

    split = split_pieces(store.pieces, seed)

    held, fitted = (
        {piece.video.camera if by == "camera" else piece.video.path for piece in part}
        for part in (split.held, split.fitted)
    )
    assert (split.by, held & fitted) == (by, set())
    assert len(split.held) + len(split.fitted) == len(store.pieces)
    assert {piece.is_event for piece in split.held} == {False, True}
    assert 3 * len(split.held) <= len(store.pieces)


def test_a_given_val_split_is_used_and_too_few_videos_are_all_fitted():
    store = FeatureStore(io.BytesIO())
    for split in ("train", "val"):
        shelve(store, [0], split=split)
        shelve(store, [1], split=split)

    assert split_pieces(store.pieces, 0).held == store.pieces[2:]
    assert split_pieces(store.pieces[:2], 0).fitted == store.pieces[:2]


def test_a_val_split_of_one_class_is_held_out_too():
    store = FeatureStore(io.BytesIO())
    for number in range(12):
        shelve(store, [number % 2])
    shelve(store, [0], split="val")

    assert store.pieces[-1] in split_pieces(store.pieces, 0).held


def test_held_out_footage_is_scored_as_it_would_be_live_and_over_equal_lengths():
    torch.manual_seed(0)
    store, head = (
        FeatureStore(io.BytesIO()),
        Head(DESIGNS["cu-mcr"], HeadLayers(0), *torch.rand(2, 2) / 100),
    )
    shelve(store, [0] * 1300 + [1] * 600, timed=True)

    peaks = measure_peaks(head, store, store.pieces, "cpu")

    whole = head(batch_of([Bag(store.read(0, 1900), True)])).scores[0].detach().numpy()
    assert peaks.events == pytest.approx([whole[1300:].max()], abs=1e-6)
    assert peaks.normal == pytest.approx([whole[:600].max(), whole[600:1200].max()], abs=1e-6)


def test_the_threshold_keeps_clear_of_normal_peaks():
    events = np.array([0.7, 0.8, 0.9])

    assert HeldOutPeaks(events, np.array([0.01, 0.02, 0.03])).threshold() == 0.5
    assert HeldOutPeaks(events, np.linspace(0, 0.8, 101)).threshold() == 0.744


def test_features_of_two_widths_are_refused():
    store = FeatureStore(io.BytesIO())
    shelve(store, [0])

    with pytest.raises(UserError, match="3 values a row, and 0 has 2"):
        store.add(
            LabelledVideo(Path("b"), "", "", ()), [(np.ones((1, 1, 3), "f4"), np.zeros(1, bool))]
        )


def test_a_lasting_event_has_several_clips_and_a_normal_bag_at_most_one_of_them():
    store = FeatureStore(io.BytesIO())
    for number in range(12):
        shelve(store, [number % 2] * 2)

    bags = LastingBagSampler(store, store.pieces).draw(0)

    assert all((bag.rows[:, 0] == bag.truth).all() for bag in bags)
    assert {bag.truth.sum() for bag in bags if bag.is_event} == {2, 3, 4}
    assert {bag.truth.sum() for bag in bags if not bag.is_event} == {0, 1}
