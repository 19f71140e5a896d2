import numpy as np
import pytest
import torch

from oddframe.models.checkpoints.checkpoint import Checkpoint, Manifest
from oddframe.models.core.types import State
from oddframe.models.detectors.designs import DESIGNS
from oddframe.models.detectors.head import HeadDetector
from oddframe.models.training.events.bags import Bag, batch_of
from oddframe.models.training.events.network import Head, HeadLayers
from oddframe.models.training.events.recipes import (
    RECIPES,
    certain_labels,
    departure_labels,
    diversity_loss,
    ranking_loss,
    top_share_loss,
)
from oddframe.models.training.overview import method_names
from oddframe.models.video.clip import Span

WIDTH = 20


def random_head(method, seed=0, neck=0):
    torch.manual_seed(seed)
    head = Head(
        DESIGNS[method], HeadLayers(0.5, 16, neck, 0.5), torch.randn(WIDTH), torch.rand(WIDTH)
    )
    for parameter in head.parameters():
        torch.nn.init.normal_(parameter, 0, 0.05 if parameter.numel() == 2 else 0.3)
    return head.eval()


def served(head, method, rows):
    manifest = Manifest(
        method=method,
        causal=head.design.causal,
        label="x",
        threshold=0.5,
        training_data="",
        command="",
    )
    detector = HeadDetector(Checkpoint(manifest, State(head.export())))
    spans = [Span(place, place + 1) for place in range(len(rows))]
    scores = detector.score_rows(rows, spans)
    assert [score.span for score in scores] == spans
    return [score.value for score in scores]


def random_rows(random, clips, skipped=0.0):
    return (random.normal(size=(clips, WIDTH)) * (random.random((clips, 1)) >= skipped)).astype(
        "f4"
    )


def shaped(*lengths):
    """A batch of event and normal bags in turn."""
    return batch_of([Bag(np.ones((n, 1), "f4"), place % 2 == 0) for place, n in enumerate(lengths)])


def test_every_method_can_be_named_trained_and_served():
    assert set(RECIPES) == set(DESIGNS) < set(method_names())


@pytest.mark.parametrize("method", DESIGNS)
@pytest.mark.parametrize("seed", range(2))
def test_streamed_scores_equal_those_of_a_padded_batch(method, seed):
    random, head = np.random.default_rng(seed), random_head(method, seed, neck=8 * seed)
    videos = [random_rows(random, clips, skipped=0.2) for clips in (1, 2, 7, 33, 80)]

    batched = head(batch_of([Bag(rows, False) for rows in videos])).scores.tolist()

    for rows, scores in zip(videos, batched, strict=True):
        assert served(head, method, rows) == pytest.approx(scores[: len(rows)], abs=1e-5)


@pytest.mark.parametrize("method", DESIGNS)
def test_later_clips_change_earlier_scores_only_in_a_non_causal_method(method):
    head, rows = random_head(method), random_rows(np.random.default_rng(0), 40)

    unchanged = served(head, method, rows[:20]) == served(head, method, rows)[:20]

    assert unchanged == (method != "mcr-offline")


def test_the_top_share_loss_reads_the_top_quarter_and_ignores_padding():
    scores = torch.tensor([[0.1, 0.8, 0.2, 0.6, 0.3], [0.2, 0.4, 0.99, 0.99, 0.99]])

    loss = top_share_loss(scores, shaped(5, 2), 1 / 4)

    dmil = -(np.log([0.8, 0.6]).mean() + np.log(1 - 0.4)) / 2
    assert loss.item() == pytest.approx(dmil + 20 * 0.01)


def test_the_ranking_loss_is_the_hinge_with_smoothness_and_sparsity():
    scores = torch.tensor([[0.2, 0.7, 0.99], [0.1, 0.3, 0.2]])

    loss = ranking_loss(scores, shaped(2, 3))

    assert loss.item() == pytest.approx(1 - 0.7 + 0.3 + 8e-5 * (0.25 + 0.9), abs=1e-7)


def test_the_diversity_loss_wants_heads_apart_and_equally_loud():
    def loss(first, second):
        return diversity_loss(torch.tensor([[first], [second]]), shaped(2)).item()

    assert loss([9.0, 0.0], [9.0, 0.0]) == pytest.approx(1)
    assert loss([9.0, 0.0], [0.0, 9.0]) == pytest.approx(0, abs=1e-3)
    assert loss([9.0, 0.0], [0.0, 13.0]) == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_pseudo_labels_span_each_event_bag_and_yield_to_stated_times(seed):
    random, teacher = np.random.default_rng(seed), random_head("arnet", seed)
    stated = np.arange(6) == 2
    batch = batch_of(
        [
            Bag(random_rows(random, 10), True),
            Bag(random_rows(random, 12), False),
            Bag(random_rows(random, 6), True, stated),
            Bag(random_rows(random, 1), True),
            Bag(np.zeros((3, WIDTH), "f4"), True),
        ]
    )

    certain, kept = certain_labels(teacher, batch)
    departing = departure_labels(teacher, batch)

    assert kept.sum(1).tolist() == [8, 12, 6, 1, 0]
    assert departing[0, [0, 9]].tolist() == pytest.approx([0, 0], abs=1e-3)
    for labels in (certain, departing):
        assert labels.isfinite().all()
        assert (labels[0, :10].min(), labels[0, :10].max(), labels[1].max()) == (0, 1, 0)
        assert (labels[2, :6].tolist(), labels[3, 0]) == (stated.tolist(), 1)
