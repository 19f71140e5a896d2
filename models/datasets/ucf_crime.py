"""UCF-Crime (Sultani, Chen and Shah, CVPR 2018), as videos or as features.

Only test videos have intervals, in frames. The others are labelled by their names.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.lists import ListEntry, entries_of, lines_of, locate, read_lists
from oddframe.models.datasets.tree import FileTree, NameIndex, key_of, rate_of, video_of
from oddframe.models.datasets.video import (
    MAX_FRAMES,
    NORMAL,
    Findings,
    LabelledVideo,
    from_frames,
    throughout,
)

FPS = 30.0
_OFFICIAL = r"Temporal_Anomaly_Annotation.*\.txt"
# These come with the features, and add each video's length.
_COUNTED = r"test_(anomaly|normal)v2\.txt"
_NAME = re.compile(r"([a-z]+)(_videos)?_?\d+(_x264)?")


@dataclass(frozen=True, slots=True)
class _Annotation:
    """One test video's intervals, in frames."""

    intervals: tuple[tuple[int, int], ...]
    frames: int
    entry: ListEntry


def recognises(tree: FileTree) -> bool:
    return bool(tree.named(f"{_OFFICIAL}|{_COUNTED}|Anomaly_(Train|Test)\\.txt"))


def read(tree: FileTree, findings: Findings) -> list[LabelledVideo]:
    names, annotations = NameIndex(tree), _annotations(tree, findings)
    entries = read_lists(tree, findings)
    listed = {(key_of(entry.name), entry.split) for entry in entries}
    entries += [known.entry for key, known in annotations.items() if (key, "test") not in listed]
    if not any(entry.split == "train" for entry in entries):
        taken = {key_of(entry.name) for entry in entries}
        entries += [
            ListEntry(paths[0].name, (), "train", str(paths[0]))
            for key, paths in names.paths.items()
            if key not in taken and _NAME.fullmatch(key)
        ]
    videos = []
    for paths, entry in locate(entries, names, findings).items():
        with findings.noting():
            videos.append(_video(paths, entry, annotations.get(key_of(entry.name))))
    return videos


def _video(paths: tuple[Path, ...], entry: ListEntry, known: _Annotation | None) -> LabelledVideo:
    name = _NAME.fullmatch(key_of(entry.name))
    if name is None:
        raise UserError(f"{entry.place}: {entry.name} is not named like Arson011_x264.mp4.")
    label = name[1]
    if label != NORMAL and entry.split == "test" and not (known and known.intervals):
        raise UserError(f"{entry.place}: {entry.name} has no interval in the annotation.")
    if known is None:
        return video_of(paths, entry.split, throughout(label, entry.place), fps=FPS)
    fps, place = rate_of(paths[0], FPS), known.entry.place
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
