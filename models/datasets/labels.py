"""A data set that a `labels.csv` describes, read as spreadsheets save it."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.table import TOO_MANY_CELLS, column_name, decoded, text_table
from oddframe.models.datasets.tree import is_features, video_of
from oddframe.models.datasets.video import (
    DEFAULT_FPS,
    MAX_FRAMES,
    NORMAL,
    SPLITS,
    Findings,
    LabelledEvent,
    LabelledVideo,
)
from oddframe.models.video.decoder import MAX_HOLD_S

_MAX_FPS = 1000
# Each may mean "no event", and would otherwise be learned as one.
_UNCLEAR = re.compile(r"|0( 0)?|false|n a|neg(ative)?|no|no events?|none|normal[ea]?s?")

COLUMNS = ("video", "split", "label", "start_s", "end_s", "camera", "fps", "frames")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
MAX_BYTES = 64 * 2**20
# Left unread, a column with one of these names would silently change the labels.
_NEAR_NAMES = {
    "start_s": r"(start|begin|from|onset).*",
    "end_s": r"(end|stop|finish|until|offset).*|to",
    "split": r"splits?.*|set|subset|partition",
    "camera": r"cam(era)?(_id|_name|s)?",
}


def read(table: Path, findings: Findings) -> list[LabelledVideo]:
    videos: dict[Path, LabelledVideo] = {}
    rated: set[Path] = set()
    for line, row in read_rows(table, findings):
        place = f"{table}, line {line}"
        with findings.noting():
            video = _video(table.parent, row, place)
            known = videos.get(video.path, replace(video, events=()))
            if (known.split, known.camera) != (video.split, video.camera):
                raise UserError(f"{place}: {row['video']} has another split or camera further up.")
            if not _is_video_file(video.path):
                known = _timed(known, row, place, known.path in rated)
            if row["fps"] or _is_video_file(video.path):
                rated.add(video.path)
            videos[video.path] = replace(known, events=_joined(known.events, video.events))
    if any(video.split for video in videos.values()):
        findings.errors += [
            f"{table}: {video.path.name} has no split, though others have. Add it."
            for video in videos.values()
            if not video.split
        ]
    if unrated := [path for path in videos if path not in rated]:
        findings.warnings.append(
            f"{table} has no fps for {len(unrated)} of its videos, such as {unrated[0].name}, "
            f"so they count as {DEFAULT_FPS:g} frames a second."
        )
    return list(videos.values())


def _video(folder: Path, row: dict[str, str], place: str) -> LabelledVideo:
    for column in ("video", "label"):
        if not row[column]:
            raise UserError(f"{place}: {column} is empty.")
    split = SPLITS.get(row["split"].casefold(), "")
    if row["split"] and not split:
        raise UserError(f"{place}: the split is {row['split']!r}. Use train, val or test.")
    path = _find(folder, row["video"], place)
    start_s, end_s = (_time(row, column, place) for column in ("start_s", "end_s"))
    if start_s is None and end_s is not None and _label(row, place) != NORMAL:
        raise UserError(f"{place}: there is an end_s but no start_s. Write 0 if it starts there.")
    event = LabelledEvent(
        _label(row, place), start_s or 0.0, math.inf if end_s is None else end_s, place
    )
    if event.label != NORMAL and event.start_s >= event.end_s:
        raise UserError(
            f"{place}: end_s ({row['end_s']}) must be after start_s ({row['start_s']})."
        )
    events = () if event.label == NORMAL else (event,)
    return video_of((path,), split, events, camera=normalize("NFC", row["camera"]).casefold())


def names_an_event(label: str) -> bool:
    """Whether a table may hold it as an event's name."""
    return not _UNCLEAR.fullmatch(_words(label))


def _words(label: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", normalize("NFC", label).casefold()))


def _label(row: dict[str, str], place: str) -> str:
    label = normalize("NFC", row["label"]).casefold()
    if _words(label) == NORMAL:
        return NORMAL
    if not names_an_event(label):
        raise UserError(f"{place}: the label is {row['label']!r}. Write normal or an event's name.")
    return label


def _find(folder: Path, name: str, place: str) -> Path:
    """Of another machine's absolute path, the longest end that exists here counts."""
    parts = name.replace("\\", "/").split("/")
    starts = range(len(parts)) if re.match(r"[/\\]|[A-Za-z]:[/\\]", name) else [0]
    ends = ["/".join(parts[start:]) for start in starts]
    # macOS stores an accent apart from its letter, and a keyboard types the two as one.
    forms = [form for end in ends for form in (end, normalize("NFC", end), normalize("NFD", end))]
    paths = [Path(os.path.normpath(folder / form)) for form in forms]
    for path in paths:
        if os.path.exists(path):  # noqa: PTH110 (pathlib raises on a name that is too long)
            return path
    raise UserError(f"{place}: there is no file {paths[0]}.")


def _is_video_file(path: Path) -> bool:
    return not (is_features(path) or path.is_dir())


def _timed(video: LabelledVideo, row: dict[str, str], place: str, rated: bool) -> LabelledVideo:
    """With the row's `fps` and `frames`. One of a video's rows is enough to state them."""
    fps, frames = video.fps, video.frames
    if row["fps"]:
        fps = _number(row, "fps", 1 / MAX_HOLD_S, _MAX_FPS, place)
    if row["frames"] and video.features:
        # A spreadsheet's 1,200 or 1.200 must not pass for 1.2.
        if not re.fullmatch(r"[0-9]+([.,]00?)?", row["frames"]):
            raise UserError(f"{place}: frames is {row['frames']!r}. Write digits only, as 1200.")
        frames = int(_number(row, "frames", 1, MAX_FRAMES, place))
    if (rated and fps != video.fps) or video.frames not in (0, frames):
        raise UserError(f"{place}: {row['video']} has another fps or frames further up.")
    return replace(video, fps=fps, frames=frames)


def _number(row: dict[str, str], column: str, least: float, most: float, place: str) -> float:
    try:
        value = float(row[column].replace(",", "."))
    except ValueError:
        value = math.nan
    if not least <= value <= most:
        raise UserError(f"{place}: {column} is {row[column]!r}. Write {least} to {most}.")
    return value


def _joined(
    known: tuple[LabelledEvent, ...], new: tuple[LabelledEvent, ...]
) -> tuple[LabelledEvent, ...]:
    """A repeated row counts once."""
    stated = {(event.label, event.start_s, event.end_s) for event in known}
    return known + tuple(e for e in new if (e.label, e.start_s, e.end_s) not in stated)


def _time(row: dict[str, str], column: str, place: str) -> float | None:
    try:
        return seconds(row[column]) if row[column] else None
    except ValueError:
        raise UserError(
            f"{place}: {column} is {row[column]!r}. Write seconds, as 65.5 or 0:01:05.5."
        ) from None


def read_rows(path: Path, findings: Findings) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number, and its trimmed cells by column. Absent cells are empty."""
    table = text_table(
        read_text(path), str(path), lambda cells: {"video", "label"} <= set(map(column_name, cells))
    )
    if table is None:
        needed = ",".join(COLUMNS[:6])
        raise UserError(f"{path} has no header with `video` and `label`. Add: {needed}")
    header = [column_name(cell) for cell in table.header]
    _check_header(path, header)
    for line, cells in table.rows:
        if any(cell.strip() for cell in cells[len(header) :]):
            findings.errors.append(f"{path}, line {line}: {TOO_MANY_CELLS}.")
        else:
            yield line, _row(header, cells)


def seconds(text: str) -> float:
    """Raises ValueError for anything but a time.

    >>> [seconds(text) for text in ("65.5", "65,5", "1:05.5", "0:01:05,5", "65.5 s")]
    [65.5, 65.5, 65.5, 65.5, 65.5]
    """
    match = re.fullmatch(
        r"(?:(?:(\d+):)?(\d+):)?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?\s*(?:s|sec)?", text.lower()
    )
    if match is None:
        raise ValueError(text)
    hours, minutes, rest, exponent = match.groups("")
    return (
        3600 * int(hours or 0) + 60 * int(minutes or 0) + float(rest.replace(",", ".") + exponent)
    )


def read_text(path: Path) -> str:
    if path.suffix.lower() in WORKBOOKS:
        raise UserError(f'{path} is a workbook. Save it as "CSV UTF-8", named labels.csv.')
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES >> 20} MB.")
    return decoded(path.read_bytes(), str(path))


def _check_header(path: Path, header: list[str]) -> None:
    for column in COLUMNS:
        if header.count(column) > 1:
            raise UserError(f"{path} has two columns named {column}. Remove one.")
    for column, pattern in _NEAR_NAMES.items():
        near = [name for name in header if re.fullmatch(pattern, name)]
        if near and column not in header:
            raise UserError(f"{path} has a column {near[0]} but no {column}. Rename it.")


def _row(header: list[str], cells: list[str]) -> dict[str, str]:
    named = dict(zip(header, cells, strict=False))
    return {column: named.get(column, "").strip() for column in COLUMNS}
