"""A pretrained model's weights, read from its safetensors file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open


class Tensors:
    """Reads a tensor at a time, so that a model is never in memory whole."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "model.safetensors"

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        with safe_open(self.path, "numpy") as file:
            return np.asarray(file.get_tensor(name), np.float32)

    def group(self, prefix: str) -> dict[str, NDArray[np.float32]]:
        """The tensors whose names start so, by the rest of their names."""
        with safe_open(self.path, "numpy") as file:
            names = file.keys()
            return {
                name.removeprefix(prefix): np.asarray(file.get_tensor(name), np.float32)
                for name in names
                if name.startswith(prefix)
            }

    def rows(self, name: str, places: Sequence[int]) -> NDArray[np.float32]:
        """A few rows of a large table."""
        with safe_open(self.path, "numpy") as file:
            table = file.get_slice(name)
            return np.concatenate([table[place : place + 1] for place in places], dtype=np.float32)
