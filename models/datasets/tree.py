"""Everything under a data set's folder, listed once for all layouts, and its videos by name."""

import filecmp
import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from unicodedata import normalize

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.video import DEFAULT_FPS, LabelledEvent, LabelledVideo
from oddframe.models.video.files import IMAGE_SUFFIXES, frame_rate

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

_ENDINGS = re.compile(r"(\.(avi|mkv|mov|mp4))?(_(i3d|c3d|rgb|flow))*(\.npy)?$")
_STREAMS = ("rgb", "flow")


@dataclass(slots=True)
class FileTree:
    """A folder's files, in order: `footage` is videos and folders of frames, `arrays` is `.npy`."""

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


def list_tree(root: Path) -> FileTree:
    tree = FileTree(root)
    _visit(tree, root, ())
    return tree


def _visit(tree: FileTree, folder: Path, above: tuple[Path, ...]) -> None:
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


def key_of(name: str) -> str:
    """What a video, its frames and its features have in common.

    >>> {key_of(name) for name in ("A/Arson1.mp4", r"D:\\x\\arson1_i3d.npy", "Arson1.mp4.npy")}
    {'arson1'}
    """
    return _ENDINGS.sub("", re.split(r"[/\\]", normalize("NFC", name).casefold())[-1], count=1)


class NameIndex:
    """Finds footage, or features where those are more, by name: lists hold foreign paths."""

    def __init__(self, tree: FileTree) -> None:
        self._tree = tree
        footage, arrays = (
            [path for path in paths if not path.parent.name.casefold().endswith("_mask")]
            for paths in (tree.footage, tree.arrays)
        )
        self._precomputed = len(_keys(arrays)) > len(_keys(footage))
        self.paths: dict[str, list[Path]] = defaultdict(list)
        for path in arrays if self._precomputed else footage:
            self.paths[key_of(path.name)].append(path)
        streams = {self._stream(path) for path in arrays}
        self._two_streams = self._precomputed and streams >= set(_STREAMS)

    def find(self, name: str, place: str) -> tuple[Path, ...]:
        """The video or folder of frames; or a file for each stream of features, RGB first."""
        paths = self.paths.get(key_of(name), [])
        if not paths:
            raise UserError(f"{place}: {name} is nowhere under {self._tree.root}.")
        if not self._two_streams:
            # Frames are often extracted beside their videos.
            return (_choose([path for path in paths if path.is_file()] or paths, name, place),)
        chosen = []
        for stream in _STREAMS:
            own = [path for path in paths if self._stream(path) == stream]
            if not own:
                raise UserError(f"{paths[0]} has no {stream} features, though others have.")
            chosen.append(_choose(own, name, place))
        return tuple(chosen)

    def _stream(self, path: Path) -> str:
        words = re.findall(r"(?<![a-z])(rgb|flow)s?(?![a-z])", "/".join(self._tree.parts(path)))
        return str(words[-1]) if words else ""


def rate_of(path: Path, otherwise: float) -> float:
    """For labels that count frames: a video file states its own rate."""
    return otherwise if path.is_dir() or is_features(path) else frame_rate(path)


def is_features(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def video_of(
    paths: tuple[Path, ...],
    split: str,
    events: tuple[LabelledEvent, ...],
    *,
    camera: str = "",
    fps: float = DEFAULT_FPS,
    frames: int = 0,
) -> LabelledVideo:
    features = paths if is_features(paths[0]) else ()
    return LabelledVideo(paths[0], split, camera, events, features, fps, frames)


def _keys(paths: list[Path]) -> set[str]:
    return {key_of(path.name) for path in paths}


def _choose(paths: list[Path], name: str, place: str) -> Path:
    """Among namesakes, the one whose folders end most like those of `name`."""
    folders = re.split(r"[/\\]", name.casefold())[:-1]
    for depth, folder in enumerate(reversed(folders), 2):
        alike = [p for p in paths if len(p.parts) >= depth and p.parts[-depth].casefold() == folder]
        if not alike:
            break
        paths = alike
    for other in paths[1:]:
        if not filecmp.cmp(paths[0], other, shallow=False):
            raise UserError(f"{place}: {name} could be {paths[0]} or {other}. Move one away.")
    return paths[0]
