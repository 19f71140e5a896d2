"""Recognises a data set's layout by what its folder holds, and reads it."""

import logging
from dataclasses import dataclass
from pathlib import Path

from oddframe.models.core.errors import UserError, name_of
from oddframe.models.datasets import folders, labels, lists
from oddframe.models.datasets.published import PUBLISHED
from oddframe.models.datasets.tree import FileTree, is_video, list_tree
from oddframe.models.datasets.video import NORMAL, SPLITS, Findings, LabelledVideo

log = logging.getLogger(__name__)

TABLE = "labels.csv"


@dataclass(frozen=True, slots=True)
class Dataset:
    """A data set as read. `videos` are those whose labels could be, in the order of their paths."""

    layout: str
    videos: list[LabelledVideo]
    findings: Findings


def read_dataset(location: Path) -> list[LabelledVideo]:
    """`location` is the folder, or its table. Raises the first fault in the labels."""
    dataset = survey(location)
    if errors := dataset.findings.errors:
        more = f" `oddframe check` lists all {len(errors)} faults." if errors[1:] else ""
        raise UserError(errors[0] + more)
    for warning in dataset.findings.warnings:
        log.warning("%s", warning)
    return dataset.videos


def read_normal_footage(location: Path) -> list[LabelledVideo]:
    """A data set; or one video, or a folder of nothing but videos, all normal and to train on."""
    if location.is_dir():
        tree = list_tree(location)
        loose = all(path.parent == location and path.is_file() for path in tree.footage)
        labelled = tree.arrays or tree.named(r".*\.(csv|tsv|txt|list|xlsx?|ods|mat)")
        paths = tree.footage if loose and not labelled else []
    else:
        paths = [location] if is_video(location) and location.is_file() else []
    return [LabelledVideo(path, "train", "", ()) for path in sorted(paths)] or read_dataset(
        location
    )


def survey(location: Path) -> Dataset:
    """Raises only where nothing can be read. Decodes no video."""
    findings = Findings()
    layout, videos = _read(location, findings)
    if not videos and not findings.errors:
        raise UserError(f"{location} lists no videos.")
    if len({bool(video.features) for video in videos}) > 1:
        findings.errors.append(f"{location} mixes .npy features with footage. Keep to one kind.")
    return Dataset(layout, sorted(videos, key=lambda video: video.path), findings)


def _read(location: Path, findings: Findings) -> tuple[str, list[LabelledVideo]]:
    table = location / TABLE if location.is_dir() else location
    if table.is_file() and is_video(table):
        raise UserError(f"{table} is one video, with no label. Give a data set's folder.")
    if table.is_file():
        return TABLE, labels.read(table, findings)
    if not location.is_dir():
        raise UserError(f"There is no {name_of(location)}. Give a data set's folder or its table.")
    tree = _unwrapped(list_tree(location))
    tables = tree.named(r"labels\.csv")
    if [table.parent for table in tables] == [tree.root]:
        return TABLE, labels.read(tables[0], findings)
    published = [name for name, (recognises, _) in PUBLISHED.items() if recognises(tree)]
    if tables or published[1:]:
        found = ", ".join([*map(str, tables[:5]), *published])
        raise UserError(f"{location} holds data sets further down ({found}). Give one's folder.")
    if published:
        return published[0], PUBLISHED[published[0]][1](tree, findings)
    if lists.recognises(tree):
        return "lists", lists.read(tree, findings)
    # Labels from the folders' names would silently replace the table's intervals and splits.
    for table in tree.named(r"labels?\b.*\.(csv|tsv|txt|xlsx?|ods)"):
        raise UserError(f'{table} is not read. Save it as "CSV UTF-8", named {TABLE}.')
    if folders.recognises(tree):
        return "folders", folders.read(tree, findings)
    raise UserError(
        f"{location} is not a data set. It needs a {TABLE}; or videos in normal/ and in a folder "
        f"for each event; or train and test lists; or the layout of {', '.join(PUBLISHED)}."
    )


def _unwrapped(tree: FileTree) -> FileTree:
    """Without the folders that unpacking an archive puts round a data set."""
    paths = [*tree.footage, *tree.arrays, *tree.others]
    root = tree.root
    while len(tops := {path.parts[len(root.parts) :][:1] for path in paths}) == 1:
        inner = root.joinpath(*tops.pop())
        name = inner.name.casefold()
        if inner in paths or name in SPLITS or name.startswith(NORMAL):
            break
        root = inner
    return FileTree(root, tree.footage, tree.arrays, tree.others)
