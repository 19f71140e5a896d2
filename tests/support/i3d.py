"""Random I3D weights, laid out as the common PyTorch port saves them."""

import numpy as np
from safetensors.numpy import save_file

from oddframe.models.backbones.i3d import tensor_shapes


def random_tensors(channels=3, seed=0):
    random = np.random.default_rng(seed)
    tensors = {
        "logits.conv3d.weight": np.zeros((400, 1024, 1, 1, 1), "f4"),
        "logits.conv3d.bias": np.zeros(400, "f4"),
    }
    for name, shape in tensor_shapes(channels).items():
        values = random.random(shape, np.float32) - 0.5
        if name.endswith("conv3d.weight"):
            values *= float(np.sqrt(24 / np.prod(shape[1:])))
            tensors[name.replace("conv3d.weight", "bn.num_batches_tracked")] = np.array(7)
        # Variances near batch norm's epsilon, so that a wrong one shows.
        elif name.endswith("running_var"):
            values = (1 + values) / 1000
        elif name.endswith("bn.weight"):
            values = (1 + values) / 22
        else:
            values /= 10
        tensors[name] = values
    return tensors


def write_two_streams(folder):
    save_file(random_tensors(3), folder / "rgb.safetensors")
    save_file(random_tensors(2, seed=1), folder / "flow.safetensors")
    return folder
