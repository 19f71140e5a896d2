"""The GPU path against transformers in fp32 on the CPU, with random weights and generated input.

With a GPU it runs there, at full size; without, on the CPU at a tiny one. It needs no pytest:

python tests/gpu/test_parity.py
"""

import runpy
import unittest
from pathlib import Path

import numpy as np
import torch

# This comes first: it makes `oddframe` importable where it is not installed.
bare = runpy.run_path(str(Path(__file__).with_name("bare.py")))

from oddframe.models.backbones.detr_torch import TorchNetwork  # noqa: E402
from oddframe.models.backbones.xclip_fused import FusedXClip  # noqa: E402
from oddframe.models.backbones.xclip_torch import (  # noqa: E402
    MAX_BATCH,
    SIZES,
    TOLERANCE,
    GpuRunner,
    ReferenceRunner,
    distance,
)

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def model():
    return bare["random_xclip"](tiny=DEVICE == "cpu")


def runner(dtype):
    return GpuRunner(FusedXClip(model()), DEVICE, dtype)


class Parity(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        reference = model()
        cls.views = bare["random_views"](MAX_BATCH + 3, reference.config.vision_config.image_size)
        cls.views[1][:], cls.views[2][:] = 0, 255
        cls.expected = ReferenceRunner(reference).embed(cls.views)

    def assert_near(self, found, expected, tolerance):
        self.assertEqual((found.shape, found.dtype), (expected.shape, np.float32))
        self.assertLess(distance(torch.from_numpy(found), torch.from_numpy(expected)), tolerance)

    def test_the_clips_differ_by_more_than_the_tolerance(self):
        apart = np.linalg.norm(np.diff(self.expected, axis=0), axis=1)

        self.assertGreater((apart / np.linalg.norm(self.expected[1:], axis=1)).min(), 5 * TOLERANCE)

    def test_fp32_gives_what_transformers_gives(self):
        self.assert_near(runner(torch.float32).embed(self.views), self.expected, 1e-4)

    def test_half_precision_follows_fp32(self):
        self.assert_near(runner(torch.float16).embed(self.views), self.expected, TOLERANCE)

    def test_a_clip_does_not_depend_on_its_batch(self):
        half = runner(torch.float16)
        alone = np.concatenate([half.embed([view]) for view in self.views])

        self.assert_near(half.embed(self.views), alone, TOLERANCE)
        self.assert_near(half.embed(self.views[4::-1]), alone[4::-1].copy(), TOLERANCE)

    @unittest.skipIf(DEVICE == "cpu", "needs a GPU")
    def test_cuda_graphs_follow_fp32_at_every_size_full_or_padded(self):
        half = runner(torch.float16)

        self.assertTrue(half.use_graphs())
        for count in (*SIZES, *(size + 1 for size in SIZES)):
            self.assert_near(half.embed(self.views[-count:]), self.expected[-count:], TOLERANCE)

    @unittest.skipIf(DEVICE == "cpu", "needs a GPU")
    def test_a_gpu_that_really_is_full_gives_smaller_batches(self):
        half = runner(torch.float16)
        half.embed(self.views[:1])
        torch.cuda.empty_cache()
        allowed_bytes = torch.cuda.memory_reserved() + 100e6
        torch.cuda.set_per_process_memory_fraction(allowed_bytes / torch.cuda.mem_get_info()[1])
        self.addCleanup(torch.cuda.set_per_process_memory_fraction, 1.0)

        with self.assertLogs("oddframe.models.backbones.xclip_torch", "WARNING"):
            self.assert_near(half.embed(self.views), self.expected, TOLERANCE)


class ObjectDetectorParity(unittest.TestCase):
    def test_a_batch_of_two_shapes_follows_each_picture_alone_in_fp32(self):
        detr, sides = (
            bare["random_detr"](DEVICE == "cpu"),
            (32, 64) if DEVICE == "cpu" else (256, 480),
        )
        # The wide ones fill more than one batch.
        pictures = bare["random_pictures"](18, *sides)
        pictures[1:1] = bare["random_pictures"](2, *sides[::-1])
        reference = TorchNetwork(detr, "cpu")
        expected = torch.from_numpy(
            np.stack([reference.run([each])[0].ravel() for each in pictures])
        )

        found = torch.from_numpy(np.stack(TorchNetwork(detr, DEVICE).run(pictures))).flatten(1)

        self.assertLess(distance(found, expected), TOLERANCE)
        self.assertGreater(
            min(map(distance, expected[1:, None], expected[:-1, None])), 2 * TOLERANCE
        )


if __name__ == "__main__":
    print(f"torch {torch.__version__} on {DEVICE}", flush=True)
    unittest.main(verbosity=2)
