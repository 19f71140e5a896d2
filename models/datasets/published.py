"""The layouts of the published data sets: UCF-Crime, ShanghaiTech, Avenue and UCSD Ped."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.footage import open_array
from oddframe.models.datasets.lists import ListEntry, entries_of, lines_of, locate, read_lists
from oddframe.models.datasets.tree import FileTree, NameIndex, key_of, rate_of, video_of
from oddframe.models.datasets.video import (
    ANOMALY,
    MAX_FRAMES,
    NORMAL,
    Findings,
    LabelledEvent,
    LabelledVideo,
    from_flags,
    from_frames,
    throughout,
)
from oddframe.models.video.files import frame_files, read_image

_UCF_FPS = 30.0
_OFFICIAL = r"Temporal_Anomaly_Annotation.*\.txt"
# These come with the features, and add each video's length.
_COUNTED = r"test_(anomaly|normal)v2\.txt"
_UCF_NAME = re.compile(r"([a-z]+)(_videos)?_?\d+(_x264)?")

_SHANGHAI_FPS = 24.0
# The original training videos have three digits, and are all normal. Test videos have four.
_SHANGHAI_NAME = re.compile(r"(\d\d)_\d{3}(\d?)")

_AVENUE_FPS = 25.0
_AVENUE_CAMERA = "avenue"
_AVENUE_FOLDERS = {"training_videos": "train", "testing_videos": "test"}

_UCSD_FPS = 10.0


@dataclass(frozen=True, slots=True)
class _Annotation:
    """One test video's intervals, in frames."""

    intervals: tuple[tuple[int, int], ...]
    frames: int
    entry: ListEntry


def _is_ucf_crime(tree: FileTree) -> bool:
    return bool(tree.named(f"{_OFFICIAL}|{_COUNTED}|Anomaly_(Train|Test)\\.txt"))


def _read_ucf_crime(tree: FileTree, findings: Findings) -> list[LabelledVideo]:
    """UCF-Crime (Sultani, Chen and Shah, CVPR 2018), as videos or as features.

    Only test videos have intervals, in frames. The others are labelled by their names.
    """
    names, annotations = NameIndex(tree), _annotations(tree, findings)
    entries = read_lists(tree, findings)
    listed = {(key_of(entry.name), entry.split) for entry in entries}
    entries += [known.entry for key, known in annotations.items() if (key, "test") not in listed]
    if not any(entry.split == "train" for entry in entries):
        taken = {key_of(entry.name) for entry in entries}
        entries += [
            ListEntry(paths[0].name, (), "train", str(paths[0]))
            for key, paths in names.paths.items()
            if key not in taken and _UCF_NAME.fullmatch(key)
        ]
    videos = []
    for paths, entry in locate(entries, names, findings).items():
        with findings.noting():
            videos.append(_ucf_video(paths, entry, annotations.get(key_of(entry.name))))
    return videos


def _ucf_video(
    paths: tuple[Path, ...], entry: ListEntry, known: _Annotation | None
) -> LabelledVideo:
    name = _UCF_NAME.fullmatch(key_of(entry.name))
    if name is None:
        raise UserError(f"{entry.place}: {entry.name} is not named like Arson011_x264.mp4.")
    label = name[1]
    if label != NORMAL and entry.split == "test" and not (known and known.intervals):
        raise UserError(f"{entry.place}: {entry.name} has no interval in the annotation.")
    if known is None:
        return video_of(paths, entry.split, throughout(label, entry.place), fps=_UCF_FPS)
    fps, place = rate_of(paths[0], _UCF_FPS), known.entry.place
    events = tuple(from_frames(label, first, last, fps, place) for first, last in known.intervals)
    return video_of(paths, entry.split, events, fps=fps, frames=known.frames)


def _annotations(tree: FileTree, findings: Findings) -> dict[str, _Annotation]:
    found: list[_Annotation] = []
    for path in tree.named(_COUNTED):
        for entry in entries_of(path, "test"):
            with findings.noting():
                found.append(_annotation(entry, entry.numbers[:1], entry.numbers[1:]))
    for path in tree.named(_OFFICIAL):
        for place, line in lines_of(path):
            with findings.noting():
                found.append(_official(line, place))
    if not found:
        raise UserError(
            f"{tree.root} looks like UCF-Crime, but has no Temporal_Anomaly_Annotation.txt "
            "with the test videos' intervals. Put it there."
        )
    annotations: dict[str, _Annotation] = {}
    for one in found:
        first = annotations.setdefault(key_of(one.entry.name), one)
        if first.intervals != one.intervals:
            findings.errors.append(
                f"{one.entry.place}: the intervals differ from those of {first.entry.place}."
            )
    return annotations


def _official(line: str, place: str) -> _Annotation:
    """Some copies add the frame count, before the class or at the end."""
    match = re.fullmatch(r"(\S+)\s+(?:(\d+)\s+)?[A-Za-z]+((?:\s+-?\d+)+)", line)
    if match is None:
        raise UserError(f"{place}: expected a line like `Abuse028_x264.mp4 Abuse 165 240 -1 -1`.")
    entry, numbers = ListEntry(match[1], (), "test", place), tuple(map(int, match[3].split()))
    if len(numbers) == 5:
        return _annotation(entry, numbers[4:], numbers[:4])
    return _annotation(entry, (int(match[2] or 0),), numbers)


def _annotation(entry: ListEntry, count: tuple[int, ...], bounds: tuple[int, ...]) -> _Annotation:
    used = [bound for bound in bounds if bound != -1]
    if len(used) % 2 or not count or not 0 <= count[0] <= MAX_FRAMES:
        raise UserError(f"{entry.place}: expected a frame count, and a start for every end.")
    return _Annotation(tuple(zip(used[::2], used[1::2], strict=True)), count[0], entry)


def _is_shanghaitech(tree: FileTree) -> bool:
    return bool(_shanghai_masks(tree))


def _read_shanghaitech(tree: FileTree, findings: Findings) -> list[LabelledVideo]:
    """ShanghaiTech Campus (Luo, Liu and Gao, ICCV 2017), as footage or as features.

    `training/videos/01_001.avi`, `testing/frames/01_0014/000.jpg` and
    `testing/test_frame_mask/01_0014.npy`. A name starts with its camera. With lists, the videos are
    split anew for weak supervision, as by Zhong et al. (CVPR 2019).
    """
    names, masks = NameIndex(tree), _shanghai_masks(tree)
    entries = read_lists(tree, findings) or [
        ListEntry(key, (), "test" if key in masks else "train", str(masks.get(key, tree.root)))
        for key in sorted({*names.paths, *masks})
        if _SHANGHAI_NAME.fullmatch(key)
    ]
    videos = []
    for paths, entry in locate(entries, names, findings).items():
        with findings.noting():
            videos.append(_shanghai_video(paths, entry, masks.get(key_of(entry.name))))
    return videos


def _shanghai_masks(tree: FileTree) -> dict[str, Path]:
    return {key_of(p.name): p for p in tree.arrays if p.parent.name.casefold() == "test_frame_mask"}


def _shanghai_video(paths: tuple[Path, ...], entry: ListEntry, mask: Path | None) -> LabelledVideo:
    name = _SHANGHAI_NAME.fullmatch(key_of(entry.name))
    if name is None:
        raise UserError(f"{entry.place}: {entry.name} is not named like 01_0014.")
    if mask is None:
        if name[2]:
            raise UserError(f"{paths[0]} has no {name[0]}.npy in test_frame_mask.")
        return video_of(paths, entry.split, (), camera=name[1], fps=_SHANGHAI_FPS)
    flags = open_array(mask)
    if flags.ndim != 1 or not flags.size:
        raise UserError(f"{mask}: its shape is {flags.shape}, not one value for each frame.")
    fps = rate_of(paths[0], _SHANGHAI_FPS)
    events = from_flags(flags != 0, fps, str(mask))
    if events and entry.split == "train":
        # Training on the mask would not be the weakly supervised task that papers report.
        events = throughout(ANOMALY, entry.place)
    return video_of(paths, entry.split, events, camera=name[1], fps=fps, frames=len(flags))


def _is_avenue(tree: FileTree) -> bool:
    return any(_avenue_split(path) for path in tree.footage)


def _read_avenue(tree: FileTree, findings: Findings) -> list[LabelledVideo]:
    """CUHK Avenue (Lu, Shi and Jia, ICCV 2013).

    `training_videos/01.avi` and `testing_videos/01.avi`. The labels, `1_label.mat` and so on, come
    in a second archive, and may lie anywhere under the same folder.
    """
    masks = {int(path.name.partition("_")[0]): path for path in tree.named(r"\d+_label\.mat")}
    if not masks:
        raise UserError(
            f"{tree.root} looks like Avenue, but has no labels such as 1_label.mat. "
            "Unpack ground_truth_demo into it."
        )
    videos = []
    for path in tree.footage:
        with findings.noting():
            if _avenue_split(path) == "train":
                videos.append(LabelledVideo(path, "train", _AVENUE_CAMERA, (), fps=_AVENUE_FPS))
            elif _avenue_split(path) == "test":
                if (mask := masks.get(int(path.stem))) is None:
                    raise UserError(f"{path} has no {int(path.stem)}_label.mat.")
                flags, fps = _avenue_flags(mask), rate_of(path, _AVENUE_FPS)
                events = from_flags(flags, fps, str(mask))
                videos.append(
                    LabelledVideo(path, "test", _AVENUE_CAMERA, events, fps=fps, frames=len(flags))
                )
    return videos


def _avenue_split(path: Path) -> str:
    return _AVENUE_FOLDERS.get(path.parent.name.casefold(), "") if path.stem.isdecimal() else ""


def _avenue_flags(path: Path) -> NDArray[np.bool_]:
    """`volLabel` is a row of cells, each with one frame's mask."""
    # Importing it takes longer than reading most data sets.
    from scipy.io import loadmat

    try:
        cells = loadmat(path, variable_names=["volLabel"])["volLabel"]
    except Exception:  # SciPy raises half a dozen kinds for a damaged file.
        cells = None
    if cells is None or cells.dtype != object or not cells.size:
        raise UserError(f"{path} is not a MATLAB file with the cells volLabel. Unpack it again.")
    return np.array([mask.any() for mask in cells.ravel()], bool)


def _is_ucsd(tree: FileTree) -> bool:
    return any(_ucsd_split(path) for path in tree.footage)


def _read_ucsd(tree: FileTree, findings: Findings) -> list[LabelledVideo]:
    """UCSD Ped1 and Ped2 (Mahadevan, Li, Bhalodia and Vasconcelos, CVPR 2010).

    `Train/Train001/001.tif`, `Test/Test001/001.tif`, and as labels a MATLAB script in `Test` or the
    masks in `Test/Test001_gt`. The script comes first: Ped1 has masks for only some of its videos.
    A folder that holds both Ped1 and Ped2 gives two cameras.
    """
    videos = []
    for path in tree.footage:
        if split := _ucsd_split(path):
            with findings.noting():
                events = () if split == "train" else _ucsd_events(tree, path)
                camera = path.absolute().parent.parent.resolve().name.casefold()
                videos.append(LabelledVideo(path, split, camera, events, fps=_UCSD_FPS))
    return videos


def _ucsd_split(path: Path) -> str:
    match = re.fullmatch(r"(train|test)/\1\d{3}", f"{path.parent.name}/{path.name}".casefold())
    return match[1] if match else ""


def _ucsd_events(tree: FileTree, folder: Path) -> tuple[LabelledEvent, ...]:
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
        events.append(
            from_frames(ANOMALY, int(match[1]), int(match[2] or match[1]), _UCSD_FPS, place)
        )
    return tuple(events)


def _from_masks(folder: Path, frames: int) -> tuple[LabelledEvent, ...]:
    files, flags = frame_files(folder), []
    if len(files) != frames:
        raise UserError(f"{folder} has {len(files)} masks for {frames} frames. Unpack it again.")
    for path in files:
        if (mask := read_image(path)) is None:
            raise UserError(f"{path}: the mask does not decode. Unpack it again.")
        flags.append(mask.any())
    return from_flags(np.array(flags), _UCSD_FPS, str(folder))


# By name: whether a folder has this layout, and its reader.
PUBLISHED = {
    "UCF-Crime": (_is_ucf_crime, _read_ucf_crime),
    "ShanghaiTech": (_is_shanghaitech, _read_shanghaitech),
    "Avenue": (_is_avenue, _read_avenue),
    "UCSD Ped": (_is_ucsd, _read_ucsd),
}
