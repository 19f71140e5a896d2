"""Everything under a data set's folder, listed once for all the layouts to look at."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from oddframe.models.errors import UserError
from oddframe.models.video.frames import IMAGE_SUFFIXES

MAX_DEPTH = 12
MAX_ENTRIES = 500_000
_VIDEO = re.compile(
    r"\.(3gp|asf|avi|dav|flv|h?26[45]|hevc|m2?ts|m4v|mjpe?g|mkv|mov|mp4|mpe?g|mxf|ogv|ts|webm|wmv)"
)
# What archivers, file servers and operating systems leave beside users' files. Synology, QNAP and
# Windows start theirs with #, @ and $.
_CLUTTER = re.compile(
    r"[.@$].*|#recycle|[#~]snapshot|~\$.*|__MACOSX|Thumbs\.db|desktop\.ini|lost\+found"
    r"|System Volume Information|RECYCLE[DR]|Recycle ?Bin|FOUND\.[0-9]{3}|Network Trash Folder"
    r"|Temporary Items|TheVolumeSettingsFolder|__pycache__",
    re.IGNORECASE,
)


@dataclass(slots=True)
class Tree:
    """`footage` is video files and folders of frames, `arrays` is `.npy` files; all in order."""

    root: Path
    footage: list[Path] = field(default_factory=list)
    arrays: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)

    def named(self, pattern: str) -> list[Path]:
        """The other files whose whole name matches, in any letter case."""
        return [path for path in self.others if re.fullmatch(pattern, path.name, re.IGNORECASE)]

    def parts(self, path: Path) -> list[str]:
        """The names on the way down from the root, in lower case."""
        return [part.casefold() for part in path.parts[len(self.root.parts) :]]


def is_video(path: Path) -> bool:
    return bool(_VIDEO.fullmatch(path.suffix.lower()))


def list_tree(root: Path) -> Tree:
    tree = Tree(root)
    _visit(tree, root, ())
    return tree


def _visit(tree: Tree, folder: Path, above: tuple[Path, ...]) -> None:
    real = folder.resolve()
    if real in above:
        return
    entries = len(tree.footage) + len(tree.arrays) + len(tree.others)
    if len(above) > MAX_DEPTH or entries > MAX_ENTRIES:
        raise UserError(
            f"{tree.root} has over {MAX_DEPTH} levels or {MAX_ENTRIES} files, frames aside. "
            "Give the data set's own folder."
        )
    with os.scandir(folder) as listing:
        found = sorted((e.name, e.is_dir()) for e in listing if not _is_clutter(e))
    has_frames, before = False, len(tree.footage)
    for name, is_folder in found:
        if is_folder:
            _visit(tree, folder / name, (*above, real))
        elif name.lower().endswith(IMAGE_SUFFIXES):
            has_frames = True
        elif is_video(folder / name):
            tree.footage.append(folder / name)
        else:
            (tree.arrays if name.lower().endswith(".npy") else tree.others).append(folder / name)
    # Pictures beside videos or features are thumbnails and figures.
    has_arrays = bool(tree.arrays) and tree.arrays[-1].is_relative_to(folder)
    if has_frames and above and len(tree.footage) == before and not has_arrays:
        tree.footage.append(folder)


def _is_clutter(entry: os.DirEntry[str]) -> bool:
    """A user's own video may well be called `@door.mp4`."""
    own = entry.name[0] in "@$" and not entry.is_dir()
    return not own and bool(_CLUTTER.fullmatch(entry.name))
