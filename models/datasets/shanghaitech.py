"""ShanghaiTech Campus (Luo, Liu and Gao, ICCV 2017), as footage or as features.

`training/videos/01_001.avi`, `testing/frames/01_0014/000.jpg` and
`testing/test_frame_mask/01_0014.npy`. A name starts with its camera. With lists, the videos are
split anew for weak supervision, as by Zhong et al. (CVPR 2019).
"""

import re
from pathlib import Path

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.footage import open_array
from oddframe.models.datasets.lists import ListEntry, locate, read_lists
from oddframe.models.datasets.tree import FileTree, NameIndex, key_of, rate_of, video_of
from oddframe.models.datasets.video import ANOMALY, Findings, LabelledVideo, from_flags, throughout

FPS = 24.0
# The original training videos have three digits, and are all normal. Test videos have four.
_NAME = re.compile(r"(\d\d)_\d{3}(\d?)")


def recognises(tree: FileTree) -> bool:
    return bool(_masks(tree))


def read(tree: FileTree, findings: Findings) -> list[LabelledVideo]:
    names, masks = NameIndex(tree), _masks(tree)
    entries = read_lists(tree, findings) or [
        ListEntry(key, (), "test" if key in masks else "train", str(masks.get(key, tree.root)))
        for key in sorted({*names.paths, *masks})
        if _NAME.fullmatch(key)
    ]
    videos = []
    for paths, entry in locate(entries, names, findings).items():
        with findings.noting():
            videos.append(_video(paths, entry, masks.get(key_of(entry.name))))
    return videos


def _masks(tree: FileTree) -> dict[str, Path]:
    return {key_of(p.name): p for p in tree.arrays if p.parent.name.casefold() == "test_frame_mask"}


def _video(paths: tuple[Path, ...], entry: ListEntry, mask: Path | None) -> LabelledVideo:
    name = _NAME.fullmatch(key_of(entry.name))
    if name is None:
        raise UserError(f"{entry.place}: {entry.name} is not named like 01_0014.")
    if mask is None:
        if name[2]:
            raise UserError(f"{paths[0]} has no {name[0]}.npy in test_frame_mask.")
        return video_of(paths, entry.split, (), camera=name[1], fps=FPS)
    flags = open_array(mask)
    if flags.ndim != 1 or not flags.size:
        raise UserError(f"{mask}: its shape is {flags.shape}, not one value for each frame.")
    fps = rate_of(paths[0], FPS)
    events = from_flags(flags != 0, fps, str(mask))
    if events and entry.split == "train":
        # Training on the mask would not be the weakly supervised task that papers report.
        events = throughout(ANOMALY, entry.place)
    return video_of(paths, entry.split, events, camera=name[1], fps=fps, frames=len(flags))
