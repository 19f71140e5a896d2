"""Learned state as one safetensors file, with its JSON in the header."""

import json
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from oddframe.models.core.atomic import write_atomically
from oddframe.models.core.errors import UserError
from oddframe.models.core.types import State

STATE_FORMAT = 1


def save_state(path: Path, state: State) -> None:
    arrays = {name: np.array(array, order="C") for name, array in state.arrays.items()}
    header = {"oddframe": json.dumps({"format": STATE_FORMAT, "values": dict(state.values)})}
    write_atomically(path, save(arrays, header))


def load_state(path: Path) -> State:
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["oddframe"])
            if header["format"] != STATE_FORMAT:
                raise UserError(
                    f"{path} has format {header['format']}, and this oddframe reads "
                    f"{STATE_FORMAT}. Upgrade oddframe."
                )
            names = file.keys()
            state = State({name: file.get_tensor(name) for name in names}, dict(header["values"]))
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} cannot be read ({error}). Restore it from a backup.") from None
    if not all(np.isfinite(array).all() for array in state.arrays.values()):
        raise UserError(f"{path} holds numbers that are not finite. Restore it from a backup.")
    return state
