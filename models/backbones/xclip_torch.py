"""The video tower in torch: batched half precision on a GPU, and the fp32 reference on a CPU.

A batch runs as a CUDA graph, which launches the network's hundreds of kernels in one call. Batches
shrink when other programs fill the GPU.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import XCLIPModel

from oddframe.models.backbones.xclip_fused import FusedXClip
from oddframe.models.backbones.xclip_weights import FRAMES, MEAN, STD, XClipWeights
from oddframe.models.core.errors import UserError

log = logging.getLogger(__name__)


Embedder = Callable[[Tensor], Tensor]
# Calling the first fills the second from what the recorded input then holds.
Recording = tuple[Callable[[], None], Tensor]
Recorder = Callable[[Embedder, Sequence[Tensor]], list[Recording]]

# A batch is padded to the next of these. Each costs time at the start, and next to no memory.
SIZES = (1, 2, 4, 8, 16, 24, 32)
# How far an embedding may move with its batch or a graph, as a share of its length.
TOLERANCE = 0.01
_WARM_UP_RUNS = 3

RECOVER_AFTER_S = 60.0

MAX_BATCH = max(SIZES)


class TorchTower:
    """X-CLIP in torch. fp32 on the CPU is the reference, and all else takes the GPU's path."""

    def __init__(self, weights: XClipWeights, device: str, dtype: torch.dtype) -> None:
        precision = str(dtype).removeprefix("torch.")
        model = XCLIPModel.from_pretrained(weights.folder, use_safetensors=True)
        self._runner: ReferenceRunner | GpuRunner
        if (device, dtype) == ("cpu", torch.float32):
            self.description = f"torch, {precision}, on {device}"
            self._runner = ReferenceRunner(model)
        else:
            self.description = f"torch, {precision} with fused attention, on {device}"
            self._runner = GpuRunner(FusedXClip(model), device, dtype)
            if self._runner.on_gpu:
                self._runner.use_graphs()

    def embed(self, views: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        return self._runner.embed(views)


class ReferenceRunner:
    """Transformers' own modules, eager and in fp32 on the CPU: what all others are held to."""

    def __init__(self, model: XCLIPModel) -> None:
        self._vision, self._project, self._integrate = (
            torch.nn.Module.to(part, "cpu", torch.float32)
            for part in (model.vision_model, model.visual_projection, model.mit)
        )
        self._mean = torch.from_numpy(MEAN * 255)
        self._std = torch.from_numpy(STD * 255)

    @torch.inference_mode()
    def embed(self, views: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        embeddings = []
        for batch in torch.from_numpy(np.stack(views)).split(MAX_BATCH):  # type: ignore[no-untyped-call]
            pixels = (batch.flatten(0, 1) - self._mean) / self._std
            frames = self._vision(pixels.permute(0, 3, 1, 2)).pooler_output
            frames = self._project(frames).unflatten(0, (-1, FRAMES))
            embeddings.append(self._integrate(frames).pooler_output)
        return torch.cat(embeddings).numpy()


def record_cuda(network: Embedder, inputs: Sequence[Tensor]) -> list[Recording]:
    """One graph for each input, on the current GPU.

    They share working memory, so give the largest first, and read an output before the next replay.
    """
    stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    stream.wait_stream(torch.cuda.current_stream())
    pool = torch.cuda.graph_pool_handle()
    recordings: list[Recording] = []
    # When a capture fails, `torch.cuda.graph` leaves its stream current. This puts the old back.
    with torch.cuda.stream(stream):
        for views in inputs:
            # Libraries choose kernels and allocate on first use, which a capture forbids.
            for _ in range(_WARM_UP_RUNS):
                network(views)
            graph = torch.cuda.CUDAGraph()
            # Hardware decoders call CUDA from other threads all the while.
            with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                output = network(views)
            recordings.append((graph.replay, output))
    torch.cuda.synchronize()
    return recordings


class CudaGraphs:
    """A graph for each batch size. Raises `RuntimeError` unless all replay as the network runs."""

    def __init__(
        self, network: Embedder, view_shape: Sequence[int], device: torch.device, record: Recorder
    ) -> None:
        sizes = sorted(SIZES, reverse=True)
        self.views = torch.zeros((sizes[0], *view_shape), dtype=torch.uint8, device=device)
        inputs = [self.views[:size] for size in sizes]
        self._recordings = dict(zip(sizes, record(network, inputs), strict=True))
        for size in sizes:
            self._check(network, size)

    def run(self, count: int) -> Tensor:
        """Embeds `views[:count]`. The result lasts until the next call.

        The padding is whatever earlier batches left there; no clip reads another's rows.
        """
        replay, output = self._recordings[min(size for size in SIZES if size >= count)]
        replay()
        return output[:count]

    def _check(self, network: Embedder, size: int) -> None:
        # Clips of noise all embed alike. A colour for each frame tells them apart.
        seed = torch.Generator().manual_seed(size)
        shape = (size, self.views.shape[1], 1, 1, 3)
        colours = torch.randint(256, shape, generator=seed, dtype=torch.uint8)
        self.views[:size] = colours.to(self.views.device)
        replayed = self.run(size).clone()
        error = distance(replayed, network(self.views[:size]))
        if not error <= TOLERANCE:
            raise RuntimeError(f"the graph for {size} clips is off by {error:.1%}")


def distance(found: Tensor, expected: Tensor) -> float:
    """The worst row's error as a share of its length. NaN if either holds one."""
    return float(((found - expected).norm(dim=1) / expected.norm(dim=1)).max())


class GpuFullError(UserError):
    """The GPU has no memory for even one clip."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(
            f"The GPU ({device}) has no memory left for the backbone. Stop another program that "
            "uses it, or set `device` to another GPU or to cpu."
        )


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only torch's allocator has a type for it. The driver and cuBLAS say so in words."""
    words = ("out of memory", "_ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError) or any(word in str(error) for word in words)


class BatchLimit:
    """The largest batch: half of the last that ran out of memory, doubled each quiet minute."""

    def __init__(self, most: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._most = self._clips = most
        self._clock = clock
        self._changed_s = clock()

    def clips(self) -> int:
        if self._clips < self._most and self._clock() - self._changed_s >= RECOVER_AFTER_S:
            self._clips, self._changed_s = min(2 * self._clips, self._most), self._clock()
            log.info("Trying batches of up to %d clips on the GPU again", self._clips)
        return self._clips

    def ran_out(self, clips: int) -> None:
        smaller = max(1, clips // 2)
        if smaller < self._clips:
            log.warning(
                "The GPU ran out of memory on a batch of %d; batches now hold up to %d clips",
                clips,
                smaller,
            )
        self._clips, self._changed_s = smaller, self._clock()


class GpuRunner:
    """Embeds batches on a GPU, or unpinned on a CPU. Raises `GpuFullError`."""

    def __init__(
        self,
        network: FusedXClip,
        device: str,
        dtype: torch.dtype,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._device = torch.device(device)
        self.on_gpu = self._device.type == "cuda"
        try:
            self._network = network.requires_grad_(False).to(self._device, dtype)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise GpuFullError(self._device) from None
            raise
        self._graphs: CudaGraphs | None = None
        self._limit = BatchLimit(MAX_BATCH, clock)
        # The graphs have one input between them.
        self._lock = threading.Lock()

    @torch.inference_mode()
    def use_graphs(self, record: Recorder = record_cuda) -> bool:
        """Whether batches now run as graphs. If not, they run eagerly, and the log says why."""
        with self._lock, self._current_device():
            try:
                self._graphs = CudaGraphs(
                    self._network, self._network.view_shape, self._device, record
                )
            except RuntimeError as error:
                cause = str(error).partition("\n")[0]
                log.warning("The backbone runs without CUDA graphs, which is slower: %s", cause)
        return self._graphs is not None

    @torch.inference_mode()
    def embed(self, views: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        parts, done = [], 0
        with self._lock, self._current_device():
            while done < len(views):
                batch = views[done : done + self._limit.clips()]
                try:
                    parts.append(self._run(batch))
                    done += len(batch)
                # The next try comes after this block, whose traceback holds the batch's tensors.
                except RuntimeError as error:
                    if not is_out_of_memory(error):
                        raise
                    self._limit.ran_out(len(batch))
                    if len(batch) == 1:
                        raise GpuFullError(self._device) from None
        return np.concatenate(parts)

    def _run(self, batch: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        shape = (len(batch), *self._network.view_shape)
        if self._graphs:
            uploaded = self._graphs.views
        else:
            uploaded = torch.empty(shape, dtype=torch.uint8, device=self._device)
        for place, view in enumerate(batch):
            # Torch keeps pinned blocks, and hands one out again only when its upload has ended.
            # One clip travels while the next is copied.
            staged = torch.empty(shape[1:], dtype=torch.uint8, pin_memory=self.on_gpu)
            staged.numpy()[:] = view
            uploaded[place].copy_(staged, non_blocking=True)
        output = self._graphs.run(len(batch)) if self._graphs else self._network(uploaded)
        return output.to("cpu", copy=True).numpy()

    def _current_device(self) -> torch.cuda.device:
        """Streams, graphs and pinning go by the thread's current GPU. -1 selects none."""
        return torch.cuda.device(self._device if self.on_gpu else -1)
