"""What goes wrong on a GPU, acted out on the CPU."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from gpu.bare import random_views, random_xclip

from oddframe.models.backbones.xclip_fused import FusedXClip
from oddframe.models.backbones.xclip_torch import RECOVER_AFTER_S, GpuRunner, ReferenceRunner
from oddframe.models.core.errors import UserError

VIEWS = random_views(40, 24)
EXPECTED = ReferenceRunner(random_xclip(tiny=True)).embed(VIEWS)


class Gpu:
    """Has room for `room` clips at a time. `batches` holds the sizes that were tried."""

    def __init__(self, room=32, error=None):
        self.room, self.batches, self.now_s = room, [], 0.0
        self.error = error or torch.OutOfMemoryError("no room")
        network = FusedXClip(random_xclip(tiny=True))
        network.register_forward_pre_hook(self._allocate)
        self.runner = GpuRunner(network, "cpu", torch.float32, lambda: self.now_s)

    def _allocate(self, _, inputs):
        self.batches.append(len(inputs[0]))
        if len(inputs[0]) > self.room:
            raise self.error

    def embed(self, places):
        self.batches = []
        found = self.runner.embed([VIEWS[place] for place in places])
        np.testing.assert_allclose(found, EXPECTED[list(places)], atol=1e-4)
        return self.batches


def faithful(network, inputs):
    """Like a CUDA graph, it reads and writes the same memory at every replay."""

    def recording(views):
        output = network(views)
        return lambda: output.copy_(network(views)), output

    return [recording(views) for views in inputs]


def refusing(network, inputs):
    raise RuntimeError("CUDA error: operation not permitted when stream is capturing\nadvice")


def stale(network, inputs):
    return [*faithful(network, inputs[:-1]), (lambda: None, network(inputs[-1]))]


def not_a_number(network, inputs):
    return [(lambda: None, network(views) * torch.nan) for views in inputs]


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("no room"),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_a_batch_that_does_not_fit_is_halved_and_the_size_is_remembered(error, caplog):
    gpu = Gpu(room=10, error=error)

    assert gpu.embed(range(35)) == [32, 16, 8, 8, 8, 8, 3]
    assert gpu.embed(range(20)) == [8, 8, 4]
    assert len(caplog.messages) == 2
    assert "up to 8 clips" in caplog.messages[-1]


def test_the_batch_grows_back_only_while_there_is_room():
    gpu = Gpu(room=10)
    gpu.embed(range(32))

    gpu.now_s += RECOVER_AFTER_S
    assert gpu.embed(range(16)) == [16, 8, 8]
    gpu.room = 100
    gpu.now_s += RECOVER_AFTER_S - 1
    assert gpu.embed(range(16)) == [8, 8]
    for batches in ([16, 16, 8], [32, 8], [32, 8]):
        gpu.now_s += RECOVER_AFTER_S
        assert gpu.embed(range(40)) == batches


def test_no_room_for_one_clip_is_explained_and_passes():
    gpu = Gpu(room=0)

    with pytest.raises(UserError, match="no memory left"):
        gpu.embed(range(4))
    gpu.room = 32
    assert gpu.embed(range(2)) == [1, 1]


def test_another_error_is_not_taken_for_a_full_gpu():
    gpu = Gpu(room=2, error=RuntimeError("CUDA error: an illegal memory access"))

    with pytest.raises(RuntimeError, match="illegal"):
        gpu.embed(range(4))
    assert gpu.batches == [4]


@pytest.mark.parametrize("graphs", [False, True])
def test_each_clip_gets_its_own_embedding_whatever_the_room_and_the_company(graphs):
    gpu, rng = Gpu(), random.Random(0)
    assert not graphs or gpu.runner.use_graphs(faithful)

    for _ in range(15):
        gpu.room = rng.randint(1, 40)
        gpu.now_s += rng.choice([0, RECOVER_AFTER_S])
        gpu.embed(rng.sample(range(40), rng.randint(1, 40)))


def test_graphs_pad_a_batch_to_the_next_size_and_serve_several_threads():
    gpu = Gpu()

    assert gpu.runner.use_graphs(faithful)
    assert gpu.embed(range(37)) == [32, 8]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(gpu.embed, [range(first, first + 3) for first in range(12)]))


@pytest.mark.parametrize(
    ("record", "cause"),
    [(refusing, "when stream is capturing"), (stale, "for 1 clips"), (not_a_number, "off by nan")],
)
def test_graphs_that_fail_or_disagree_give_way_to_eager(record, cause, caplog):
    gpu = Gpu()

    assert not gpu.runner.use_graphs(record)
    assert gpu.embed(range(3)) == [3]
    [line] = caplog.messages
    assert cause in line
    assert "\n" not in line


def test_a_model_with_another_activation_is_refused():
    model = random_xclip(tiny=True)
    model.config.vision_config.hidden_act = "gelu"

    with pytest.raises(UserError, match="not gelu"):
        FusedXClip(model)


def test_the_network_reads_no_value_on_the_host_which_a_graph_could_not_hold():
    # A meta tensor has no values, and cannot be mixed with one that was left on the CPU.
    network = FusedXClip(random_xclip(tiny=True)).to("meta", torch.float16)

    output = network(torch.empty((3, *network.view_shape), dtype=torch.uint8, device="meta"))

    assert (output.shape, output.dtype) == (EXPECTED[:3].shape, torch.float32)
