"""UCSD Ped1 and Ped2 (Mahadevan, Li, Bhalodia and Vasconcelos, CVPR 2010).

`Train/Train001/001.tif`, `Test/Test001/001.tif`, and as labels a MATLAB script in `Test` or the
masks in `Test/Test001_gt`. The script comes first: Ped1 has masks for only some of its videos.
"""

import re
from pathlib import Path

import numpy as np

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.lists import lines_of
from oddframe.models.datasets.tree import FileTree
from oddframe.models.datasets.video import (
    ANOMALY,
    Findings,
    LabelledEvent,
    LabelledVideo,
    from_flags,
    from_frames,
)
from oddframe.models.video.frames import frame_files, read_image

FPS = 10.0


def recognises(tree: FileTree) -> bool:
    return any(_split(path) for path in tree.footage)


def read(tree: FileTree, findings: Findings) -> list[LabelledVideo]:
    """A folder that holds both Ped1 and Ped2 gives two cameras."""
    videos = []
    for path in tree.footage:
        if split := _split(path):
            with findings.noting():
                events = () if split == "train" else _events(tree, path)
                camera = path.absolute().parent.parent.resolve().name.casefold()
                videos.append(LabelledVideo(path, split, camera, events, fps=FPS))
    return videos


def _split(path: Path) -> str:
    match = re.fullmatch(r"(train|test)/\1\d{3}", f"{path.parent.name}/{path.name}".casefold())
    return match[1] if match else ""


def _events(tree: FileTree, folder: Path) -> tuple[LabelledEvent, ...]:
    stated = [
        (place, match[1])
        for script in tree.named(r".*\.m")
        if script.parent in (folder.parent, folder.parent.parent)
        for place, line in lines_of(script)
        if (match := re.search(r"gt_frame\s*=\s*\[(.*)\]", line.partition("%")[0]))
    ]
    # The script has a line for each video, in the order of their numbers.
    number = int(folder.name[-3:])
    if 0 < number <= len(stated):
        return _from_script(*stated[number - 1])
    masks = folder.with_name(f"{folder.name}_gt")
    if not masks.is_dir():
        raise UserError(f"{folder} has no labels: neither a line in a .m file nor {masks.name}.")
    return _from_masks(masks, len(frame_files(folder)))


def _from_script(place: str, ranges: str) -> tuple[LabelledEvent, ...]:
    events = []
    for part in re.findall(r"[^\s,;]+", re.sub(r"\s*:\s*", ":", ranges)):
        match = re.fullmatch(r"(\d+)(?::(\d+))?", part)
        if match is None:
            raise UserError(f"{place}: {part!r} is not a range of frames, as 61:180 is.")
        events.append(from_frames(ANOMALY, int(match[1]), int(match[2] or match[1]), FPS, place))
    return tuple(events)


def _from_masks(folder: Path, frames: int) -> tuple[LabelledEvent, ...]:
    files, flags = frame_files(folder), []
    if len(files) != frames:
        raise UserError(f"{folder} has {len(files)} masks for {frames} frames. Unpack it again.")
    for path in files:
        if (mask := read_image(path)) is None:
            raise UserError(f"{path}: the mask does not decode. Unpack it again.")
        flags.append(mask.any())
    return from_flags(np.array(flags), FPS, str(folder))
