"""Each normal-only method, trained briefly on a generated walkway, once for a whole test run."""

import os

import numpy as np
import pytest
from filelock import FileLock

from oddframe.models.core.errors import UserError
from oddframe.models.training.normal.methods import normal_method
from support.media import write_video
from support.scenes import walker

# A network's work goes by the picture's area, so the walkway is a narrow one.
SIZE = WIDTH, HEIGHT = 320, 128
CART_S = 4.8, 8.0
_CART_TOP, _CART_SIDE, _CART_SPEED = 70, 48, 85
STEPS = 60
# Where a method offers these choices, they are its cheapest.
_CHEAP = {"objects": "motion", "size": "shallow-narrow"}


def walkway(seconds):
    return walker(seconds, size=SIZE, top=8)


def cart_box(at_s):
    left = round(_CART_SPEED * (at_s - CART_S[0]))
    return left, _CART_TOP, left + _CART_SIDE, _CART_TOP + _CART_SIDE


def with_cart(pictures):
    """The walker goes on as ever, while a fast, chequered thing crosses below."""
    squares = np.indices((_CART_SIDE, _CART_SIDE)) // 8
    cart = np.where(squares.sum(0) % 2, 250, 10)[..., None]
    for number, picture in enumerate(pictures):
        if CART_S[0] <= number / 10 < CART_S[1]:
            left, top, right, bottom = cart_box(number / 10)
            picture[top:bottom, left:right] = cart
        yield picture


def train(*words):
    """`oddframe train` in this process, so that torch is imported once."""
    import torch

    from oddframe.service.cli.main import app

    torch.set_num_threads(1)
    app(["train", *map(str, words), "--device", "cpu"], standalone_mode=False)


def dataset(tmp_path_factory):
    """`usual.mp4` to train on, and `cart.mp4`."""
    base = tmp_path_factory.getbasetemp()
    # Each worker's folder lies in one that is the run's own.
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "walkway"
    with FileLock(f"{folder}.lock"):
        if not (folder / "labels.csv").exists():
            folder.mkdir(exist_ok=True)
            write_video(folder / "usual.mp4", walkway(14.4))
            write_video(folder / "cart.mp4", with_cart(walkway(CART_S[1])))
            (folder / "labels.csv").write_text(
                "video,split,label,start_s,end_s\nusual.mp4,train,normal,,\n"
                f"cart.mp4,test,cart,{CART_S[0]},{CART_S[1]}\n"
            )
    return folder


def trained(method, tmp_path_factory):
    """Its checkpoint's folder."""
    data = dataset(tmp_path_factory)
    out = data.with_name(f"trained-{method}")
    with FileLock(f"{out}.lock"):
        if not (out / "manifest.json").exists():
            offered = normal_method(method).choices
            cheap = [f"--variant={k}={v}" for k, v in _CHEAP.items() if v in offered.get(k, ())]
            try:
                train(method, data, "--out", out, "--steps", STEPS, *cheap)
            except UserError as error:
                if "could not be downloaded" in str(error):
                    pytest.skip(str(error))
                raise
    return out
