"""A table as spreadsheets save it: any usual separator, with titles above its header."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from oddframe.models.core.errors import UserError

TOO_MANY_CELLS = "more cells than the header has. Put quotes round a value that holds the separator"
_HEADER_WITHIN_ROWS = 50

# A line number, and the cells on it.
Row = tuple[int, list[str]]


@dataclass(frozen=True, slots=True)
class Table:
    """`header` is as it was typed. `rows` are those below it that hold anything."""

    header: list[str]
    rows: Iterator[Row]


def column_name(cell: str) -> str:
    """
    >>> column_name(" Start (s) ")
    'start_s'
    """
    return "_".join(re.findall(r"[^\W_]+", cell.casefold()))


def decoded(data: bytes, name: str) -> str:
    """UTF-8, or the UTF-16 of Excel's "Unicode text". A code page cannot be told from another."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        form = '"CSV UTF-8"' if name.lower().endswith(".csv") else "UTF-8"
        raise UserError(f"{name} is not UTF-8 text. Save it as {form}.") from None


def table_in(rows: Iterable[Row], is_header: Callable[[list[str]], bool]) -> Table | None:
    remaining = iter(rows)
    for line, cells in remaining:
        if is_header(cells):
            return Table(cells, (row for row in remaining if any(map(str.strip, row[1]))))
        if line > _HEADER_WITHIN_ROWS:
            break
    return None


def text_table(text: str, name: str, is_header: Callable[[list[str]], bool]) -> Table | None:
    """The separator is the first that gives a header. Excel's `sep=` line passes as a title."""
    tables = (table_in(_rows(text, name, separator), is_header) for separator in ",;\t|")
    return next(filter(None, tables), None)


def _rows(text: str, name: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"{name}, line {reader.line_num}: {error}.") from None
