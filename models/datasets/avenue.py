"""CUHK Avenue (Lu, Shi and Jia, ICCV 2013).

`training_videos/01.avi` and `testing_videos/01.avi`. The labels, `1_label.mat` and so on, come in
a second archive, and may lie anywhere under the same folder.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.tree import FileTree, rate_of
from oddframe.models.datasets.video import Findings, LabelledVideo, from_flags

FPS = 25.0
_CAMERA = "avenue"
_FOLDERS = {"training_videos": "train", "testing_videos": "test"}


def recognises(tree: FileTree) -> bool:
    return any(_split(path) for path in tree.footage)


def read(tree: FileTree, findings: Findings) -> list[LabelledVideo]:
    masks = {int(path.name.partition("_")[0]): path for path in tree.named(r"\d+_label\.mat")}
    if not masks:
        raise UserError(
            f"{tree.root} looks like Avenue, but has no labels such as 1_label.mat. "
            "Unpack ground_truth_demo into it."
        )
    videos = []
    for path in tree.footage:
        with findings.noting():
            if _split(path) == "train":
                videos.append(LabelledVideo(path, "train", _CAMERA, (), fps=FPS))
            elif _split(path) == "test":
                if (mask := masks.get(int(path.stem))) is None:
                    raise UserError(f"{path} has no {int(path.stem)}_label.mat.")
                flags, fps = _flags(mask), rate_of(path, FPS)
                events = from_flags(flags, fps, str(mask))
                videos.append(
                    LabelledVideo(path, "test", _CAMERA, events, fps=fps, frames=len(flags))
                )
    return videos


def _split(path: Path) -> str:
    return _FOLDERS.get(path.parent.name.casefold(), "") if path.stem.isdecimal() else ""


def _flags(path: Path) -> NDArray[np.bool_]:
    """`volLabel` is a row of cells, each with one frame's mask."""
    # Importing it takes longer than reading most data sets.
    from scipy.io import loadmat  # type: ignore[import-untyped]

    try:
        cells = loadmat(path, variable_names=["volLabel"])["volLabel"]
    except Exception:  # SciPy raises half a dozen kinds for a damaged file.
        cells = None
    if cells is None or cells.dtype != object or not cells.size:
        raise UserError(f"{path} is not a MATLAB file with the cells volLabel. Unpack it again.")
    return np.array([mask.any() for mask in cells.ravel()], bool)
