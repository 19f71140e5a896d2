"""The sheets of an .xlsx file as rows of text."""

import io
import re
import warnings
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.table import Row

MAX_UNPACKED_BYTES = 8 << 20
# Empty rows count too, and Excel's last is number 1,048,576.
MAX_CELLS = 2_000_000
SAVE_AS = 'Save it as .xlsx with no password, or as "CSV UTF-8".'


class Number(str):
    """A cell that was stored as a number, and so has lost any zeros that were typed before it."""


class Converted(str):
    """A cell that was stored as a date, a fraction or a truth value, not as what was typed."""


def read_sheets(data: bytes, name: str) -> tuple[dict[str, list[Row]], list[str]]:
    """The visible ones by title, and the others' titles. A formula gives its saved value."""
    from openpyxl import load_workbook

    try:
        with ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise _too_large(name)
        # It warns of each feature that it would drop on saving.
        with warnings.catch_warnings(action="ignore"):
            book = load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            budget = _Budget(name)
            sheets = book.worksheets
            hidden = [sheet.title for sheet in sheets if sheet.sheet_state != "visible"]
            shown = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
            return {sheet.title: _rows(sheet, budget) for sheet in shown}, hidden
    except UserError:
        raise
    # A damaged workbook raises whatever its parser meets first.
    except Exception:
        raise UserError(f"{name} is damaged, or is not an .xlsx workbook. {SAVE_AS}") from None


def _too_large(name: str) -> UserError:
    return UserError(
        f"{name} unpacks to over {MAX_UNPACKED_BYTES >> 20} MB or {MAX_CELLS:,} cells. "
        "Copy the cameras to a new workbook."
    )


class _Budget:
    """Counts cells, since a few bytes can name one that lies a million rows away."""

    def __init__(self, name: str) -> None:
        self._name, self._left = name, MAX_CELLS

    def spend(self, cells: int) -> None:
        self._left -= cells
        if self._left < 0:
            raise _too_large(self._name)


def _rows(sheet: Any, budget: _Budget) -> list[Row]:
    # Some programs write a size that is too small.
    sheet.reset_dimensions()
    rows: dict[int, list[str]] = {}
    for line, cells in enumerate(sheet.iter_rows(), 1):
        budget.spend(len(cells) or 1)
        if any(cell.value is not None for cell in cells):
            rows[line] = [_text(cell) for cell in cells]
    # A value that spans several rows holds for each of them.
    for column, top, bottom in _merged(sheet):
        budget.spend((bottom - top) * (column + 1))
        for line in range(top + 1, bottom + 1):
            if line in rows and column < len(rows.get(top, ())):
                rows[line] += [""] * (column + 1 - len(rows[line]))
                rows[line][column] = rows[top][column]
    return list(rows.items())


def _merged(sheet: Any) -> Iterator[tuple[int, int, int]]:
    """Each merged range's first column from 0, and its lines. Read-only sheets do not tell."""
    from openpyxl.worksheet.cell_range import CellRange

    with sheet._get_source() as source:
        for _, element in iterparse(source):
            if element.tag.endswith("}mergeCell"):
                cells = CellRange(element.attrib["ref"])
                yield cells.min_col - 1, cells.min_row, cells.max_row
            element.clear()


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        # How Excel stores the carriage return of pasted text, which openpyxl leaves as it is.
        return (value or "").replace("_x000D_", "\r")
    if type(value) in (int, float) and value == int(value):
        padded = re.fullmatch("0{1,64}", cell.number_format or "")
        return Number(str(int(value)).zfill(len(padded[0]) if padded else 0))
    return Converted(value)
