"""Lists that give each video its split: `train.list`, `Anomaly_Test.txt`, `SH_Train_new.txt`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.labels import read_text
from oddframe.models.datasets.tree import FileTree, NameIndex, key_of, video_of
from oddframe.models.datasets.video import (
    ANOMALY,
    NORMAL,
    SPLITS,
    Findings,
    LabelledVideo,
    throughout,
)

# A name may hold spaces, so only numbers after it are further fields.
_NUMBERS = re.compile(r"(?<![\s,;|])[\s,;|]+\[?-?\d[-\d\s,;|\[\]]*$")
_MAX_LINE = 4096


@dataclass(frozen=True, slots=True)
class ListEntry:
    """One line of a list. `numbers` are those that follow the name."""

    name: str
    numbers: tuple[int, ...]
    split: str
    place: str


def lines_of(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that says something, after its place."""
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if len(line) > _MAX_LINE:
            raise UserError(f"{path}, line {number} is over the limit of {_MAX_LINE} characters.")
        if line.strip() and not line.startswith("#"):
            yield f"{path}, line {number}", line.strip()


def entries_of(path: Path, split: str) -> Iterator[ListEntry]:
    for place, line in lines_of(path):
        name = _NUMBERS.sub("", line)
        numbers = tuple(map(int, re.findall(r"-?\d+", line[len(name) :])))
        yield ListEntry(name.strip('"'), numbers, split, place)


def list_files(tree: FileTree) -> dict[Path, str]:
    """The lists, each with the split that is a word of its name."""
    lists = {}
    for path in tree.named(r".*\.(list|txt)"):
        words = re.findall(r"[a-z]+", path.stem.casefold())
        splits = {SPLITS[word] for word in words if word in SPLITS}
        # UCF-Crime's train_001.txt and the like are folds of another task, action recognition.
        if "annotation" in words or re.fullmatch(r"[a-z]+_\d{3}", path.stem):
            continue
        if len(splits) == 1:
            lists[path] = splits.pop()
        elif not splits and path.suffix.lower() == ".list":
            # RTFM's and MGFN's: ucf-i3d.list beside ucf-i3d-test.list.
            lists[path] = "train"
    return lists


def read_lists(tree: FileTree, findings: Findings) -> list[ListEntry]:
    entries: list[ListEntry] = []
    for path, split in list_files(tree).items():
        with findings.noting():
            entries += entries_of(path, split)
    return entries


def locate(
    entries: list[ListEntry], names: NameIndex, findings: Findings
) -> dict[tuple[Path, ...], ListEntry]:
    """Each listed video's files, with the first line that names it."""
    located: dict[tuple[Path, ...], ListEntry] = {}
    for entry in entries:
        with findings.noting():
            first = located.setdefault(names.find(entry.name, entry.place), entry)
            if first.split != entry.split:
                raise UserError(
                    f"{entry.place}: {entry.name} is in two splits, {entry.split} and "
                    f"{first.split} ({first.place}). Keep one."
                )
    return located


def recognises(tree: FileTree) -> bool:
    """A `test notes.txt` is no list: it names no video."""
    keys = NameIndex(tree).paths
    with Findings().noting():
        for path in list_files(tree):
            if any(key_of(entry.name) in keys for entry in entries_of(path, "")):
                return True
    return False


def read(tree: FileTree, findings: Findings) -> list[LabelledVideo]:
    located = locate(read_lists(tree, findings), NameIndex(tree), findings)
    videos = [
        video_of(paths, entry.split, throughout(_label(tree, paths[0], entry), entry.place))
        for paths, entry in located.items()
    ]
    if videos and all(video.events for video in videos):
        raise UserError(
            f"{tree.root}: nothing says which listed videos are normal. Put them in a folder "
            "named normal, end each line with 0 (normal) or 1, or write a labels.csv."
        )
    return videos


def _label(tree: FileTree, path: Path, entry: ListEntry) -> str:
    if entry.numbers[:1] in ((0,), (1,)):
        return ANOMALY if entry.numbers[0] else NORMAL
    names = [*tree.parts(path), *re.split(r"[/\\]", entry.name.casefold())[-2:]]
    return NORMAL if any(re.search(rf"(?<![a-z]){NORMAL}", name) for name in names) else ANOMALY
