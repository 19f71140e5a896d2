"""Reads `labels.csv` as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.video import Findings

COLUMNS = ("video", "split", "label", "start_s", "end_s", "camera", "fps", "frames")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
MAX_BYTES = 64 * 2**20
_HEADER_WITHIN_ROWS = 50
# Left unread, a column with one of these names would silently change the labels.
_NEAR_NAMES = {
    "start_s": r"(start|begin|from|onset).*",
    "end_s": r"(end|stop|finish|until|offset).*|to",
    "split": r"splits?.*|set|subset|partition",
    "camera": r"cam(era)?(_id|_name|s)?",
}


def read_rows(path: Path, findings: Findings) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number, and its trimmed cells by column. Absent cells are empty."""
    text = read_text(path)
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        try:
            for cells in reader:
                header = ["_".join(re.findall(r"[^\W_]+", cell.casefold())) for cell in cells]
                if {"video", "label"} <= set(header):
                    _check_header(path, header)
                    for cells in reader:
                        if any(cell.strip() for cell in cells[len(header) :]):
                            findings.errors.append(
                                f"{path}, line {reader.line_num}: more cells than the header "
                                "has. Put quotes round a value that holds the separator."
                            )
                        elif any(cell.strip() for cell in cells):
                            yield reader.line_num, _row(header, cells)
                    return
                if reader.line_num > _HEADER_WITHIN_ROWS:
                    break
        except csv.Error as error:
            raise UserError(f"{path}, line {reader.line_num}: {error}.") from None
    raise UserError(f"{path} has no header with `video` and `label`. Add: {','.join(COLUMNS[:6])}")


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
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        form = '"CSV UTF-8"' if path.suffix.lower() == ".csv" else "UTF-8"
        raise UserError(f"{path} is not UTF-8 text. Save it as {form}.") from None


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
