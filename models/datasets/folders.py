"""Plain folders: `normal/`, and one for each kind of event, perhaps under `train/` and `test/`."""

import hashlib
import re
from pathlib import Path

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.tree import FileTree, video_of
from oddframe.models.datasets.video import (
    DEFAULT_FPS,
    NORMAL,
    SPLITS,
    Findings,
    LabelledVideo,
    throughout,
)
from oddframe.models.video.files import frame_files

_TEST_ONE_IN = 4
_SAMPLE_BYTES = 1 << 16
_NOTES = re.compile(r"\.(csv|json|log|md|pdf|srt|txt|xlsx?|xml|ya?ml)")


def recognises(tree: FileTree) -> bool:
    return any(_place(tree, path)[1] == NORMAL for path in _items(tree))


def read(tree: FileTree, findings: Findings) -> list[LabelledVideo]:
    places = {path: _place(tree, path) for path in _items(tree)}
    has_splits = any(split for split, _ in places.values())
    videos = []
    for path, (split, label) in places.items():
        with findings.noting():
            if not label:
                raise UserError(f"{path} has no label. Move it into normal/ or an event's folder.")
            if has_splits and not split:
                raise UserError(f"{path} has no split. Move it under train/, val/ or test/.")
            videos.append(video_of((path,), split or _drawn(path), throughout(label, str(path))))
    if not has_splits:
        tested = sum(video.split == "test" for video in videos)
        findings.warnings.append(
            f"{tree.root} has no train/ and test/ folders, so {tested} of its {len(videos)} videos "
            f"are kept for testing: about one in {_TEST_ONE_IN}, drawn by content. Adding or "
            "renaming files moves none. Make those folders to choose for yourself."
        )
    if pictures := [video.path for video in videos if video.path.is_dir()]:
        findings.warnings.append(
            f"Folders of pictures, such as {pictures[0]}, count as videos of {DEFAULT_FPS:g} "
            "frames a second. For another rate, write a labels.csv with an fps column."
        )
    findings.warnings += [
        f"{table} is not read: the folders give the labels. To use it, name it labels.csv."
        for table in tree.named(r".*\.csv")
        if table.parent == tree.root
    ]
    strays = [path for path in (*tree.footage, *tree.arrays, *tree.others) if path not in places]
    if strays := [p for p in strays if _place(tree, p)[1] and not _NOTES.match(p.suffix.lower())]:
        findings.warnings.append(
            f"Files of other kinds are left out: {len(strays)}, such as "
            f"{strays[0]}. A labels.csv can name any file."
        )
    return videos


def _items(tree: FileTree) -> list[Path]:
    """Masks may lie beside footage, and figures beside features."""
    return tree.footage if len(tree.footage) >= len(tree.arrays) else tree.arrays


def _place(tree: FileTree, path: Path) -> tuple[str, str]:
    """The split and the label that its folders give, in either order. Each may be empty."""
    folders = tree.parts(path if path.is_dir() else path.parent)[:2]
    split = next((SPLITS[name] for name in folders if name in SPLITS), "")
    label = next((name for name in folders if name not in SPLITS), "")
    return split, NORMAL if label.startswith(NORMAL) else label


def _drawn(path: Path) -> str:
    """By the video's own bytes, so that no other file moves it and its copies stay with it.

    Changing this rule would test users' checkpoints on their training videos.
    """
    with (frame_files(path)[0] if path.is_dir() else path).open("rb") as file:
        lot = hashlib.sha256(file.read(_SAMPLE_BYTES)).digest()[0]
    return "train" if lot % _TEST_ONE_IN else "test"
