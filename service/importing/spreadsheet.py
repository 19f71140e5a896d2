"""Cameras from a table with one in each row."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from unicodedata import normalize

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.table import TOO_MANY_CELLS, Row, Table, table_in, text_table
from oddframe.service.importing.address import REMARK, url_of
from oddframe.service.importing.checking import check_count, checked, plain_name
from oddframe.service.importing.columns import MEANINGS, find_columns, is_header, label
from oddframe.service.importing.proposal import Imported, Proposal, stream_of
from oddframe.service.importing.workbook import Converted, Number, read_sheets

MAX_ROWS = 5000
# A title can hold a heading or two, so a row with more of them is looked for first.
_HEADER_TESTS = [partial(is_header, least=least) for least in (4, 3, 2, 1)]
_EDGES = " \t\r\n\xa0\u200b\u202f\ufeff"
_NOTHING = {"-", "--", "\u2013", "\u2014", "n/a", "n.a."}
_DITTO = {*'"\u201c\u201d\u3003', "''", '-"-', "ditto", "dito", "same", "as above", "same as above"}
_NO = {"no", "n", "false", "0", "off", "disabled", "inactive", "nein", "falsch", "non", "faux"}
# What a spreadsheet leaves of a long number or of text that starts with =, and a hidden password.
_SPOILED = re.compile(r"\d([.,]\d+)?E\+\d+|#(NAME\?|VALUE!|REF!|N/A|ERROR!)|[*•#]{3,}")


def read_text_table(text: str, name: str) -> Imported:
    lines = [(n, [line]) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
    if lines and all(re.fullmatch(r"\s*\w+://[^\s,;|]+\s*", cells[0]) for _, cells in lines):
        return _read({"": Table(["url"], iter(lines))}, name, [])
    tables = (text_table(text, name, test) for test in _HEADER_TESTS)
    if (table := next(filter(None, tables), None)) is None:
        raise _no_header(name)
    rows = list(table.rows)
    for line, cells in rows:
        # An unclosed quote takes the rows below into its cell, passwords and all.
        for cell in cells:
            if any(_is_row(below, len(table.header)) for below in cell.splitlines()[1:]):
                start = line - len(cell.splitlines()) + 1
                raise UserError(
                    f'{name}, line {start}: a quote is not closed. Write each " in a value twice, '
                    "with quotes round the value."
                )
    return _read({"": Table(table.header, iter(rows))}, name, [], separated=True)


def _is_row(line: str, columns: int) -> bool:
    return max(map(line.count, ",;\t|")) >= max(columns - 1, 1)


def read_workbook(data: bytes, name: str) -> Imported:
    sheets, hidden = read_sheets(data, name)
    tables, notes = {}, [f"the sheet `{title}` is hidden, and is not read" for title in hidden]
    for title, rows in sheets.items():
        # Beside other sheets, a lone "Address" is rather the site's.
        tests = _HEADER_TESTS[:-1] if sum(map(bool, sheets.values())) > 1 else _HEADER_TESTS
        if table := next(filter(None, (table_in(rows, test) for test in tests)), None):
            tables[title] = table
        elif rows:
            notes.append(f"the sheet `{title}` has no header of cameras, and is not read")
    if not tables:
        raise _no_header(name)
    return _read(tables, name, notes)


def _no_header(name: str) -> UserError:
    return UserError(
        f"{name} has no header with `url` or `address`. Add one, such as: name,url,user,password"
    )


def _read(
    tables: dict[str, Table], name: str, notes: list[str], *, separated: bool = False
) -> Imported:
    cameras: list[Proposal] = []
    groups: dict[str, str] = {}
    for title, table in tables.items():
        rows = [row for row in table.rows if _texts(row[1]) != _texts(table.header)]
        if len(rows) > MAX_ROWS:
            raise UserError(f"{name} has over {MAX_ROWS:,} rows. Keep only those of cameras.")
        columns = find_columns(table.header, name)
        # A row without a sub-stream falls back to its other URL, and one without a name likewise.
        columns = {key: at if key in ("url", "name") else at[:1] for key, at in columns.items()}
        overlong = _overlong(table.header, rows) if separated else set()
        used: set[int] = set()
        for line, cells in rows:
            place = f"{title}, line {line}" if len(tables) > 1 else f"line {line}"
            filled = {column: text for column, text in enumerate(map(_text, cells)) if text}
            found = {key: next((n for n in at if n in filled), -1) for key, at in columns.items()}
            # Under "Sub-stream", a remark such as "none" does not hide the main stream's URL.
            urls = [n for n in columns.get("url", ()) if n in filled]
            found["url"] = min(urls, key=lambda n: bool(REMARK.fullmatch(filled[n])), default=-1)
            row = {key: _usual(key, filled.get(found.get(key, -1), "")) for key in MEANINGS}
            # "Outside" and "outside" must be armed together.
            row["group"] = groups.setdefault(row["group"].casefold(), row["group"])
            if not _is_camera(row, len(filled)):
                notes.append(f"{place} has no address, so it is not a camera")
            elif line in overlong:
                cameras.append(Proposal("", place=place, problem=f"it has {TOO_MANY_CELLS}"))
            elif row["enabled"].casefold() in _NO:
                notes.append(f"{place} is left out, as it is not enabled")
            else:
                used.update(found.values())
                cameras.append(_camera(row, place))
        used.update(at[0] for at in columns.values())
        if unread := sorted(_filled_columns(row for row in rows if row[0] not in overlong) - used):
            listed = ", ".join(label(table.header, column) for column in unread[:50])
            notes.append(f"columns that are not read: {listed}")
        check_count(len(cameras), name)
    return Imported(_distinct([checked(camera) for camera in cameras], notes), notes)


def _text(cell: str) -> str:
    """A `Number` or `Converted` stays one."""
    if type(cell) is not str:
        return cell
    text = cell.strip(_EDGES)
    # The way to keep leading zeros in a CSV file.
    if guarded := re.fullmatch(r'="(.*)"', text):
        return guarded[1].replace('""', '"')
    return "" if text.casefold() in _NOTHING else text


def _usual(meaning: str, text: str) -> str:
    """Full-width letters, and accents stored apart, in their usual form. Never in a password."""
    as_typed = meaning in ("name", "password") or "@" in text
    return text if as_typed else normalize("NFKC", text)


def _texts(cells: list[str]) -> list[str]:
    return [text for text in map(_text, cells) if text]


def _filled_columns(rows: Iterable[Row]) -> set[int]:
    return {column for _, cells in rows for column, cell in enumerate(cells) if _text(cell)}


def _overlong(header: list[str], rows: list[Row]) -> set[int]:
    """The lines where an unquoted separator has moved cells, even if only empty ones stick out."""
    widths = Counter([len(header), *(len(cells) for _, cells in rows)])
    allowed = max(len(header), widths.most_common(1)[0][0])
    return {line for line, cells in rows if len(cells) > allowed or _texts(cells[len(header) :])}


def _is_camera(row: dict[str, str], filled: int) -> bool:
    """Not a heading, a total or a footnote."""
    address = row["url"] or row["host"]
    return (
        filled > 2
        or bool(re.search(r"\w[.:][\w/:]|^demo:", f"{address} {row['host']}"))
        or bool(address and row["name"] and not re.fullmatch(r"[0-9]{1,4}", address))
    )


def _camera(row: dict[str, str], place: str) -> Proposal:
    notes: list[str] = []
    settings = {key: row[key] for key in ("group", "timezone") if row[key]}
    if "group" in settings:
        settings["group"] = plain_name(row["group"])
        if settings["group"] != row["group"]:
            notes.append(f"its group is spelled `{settings['group']}`")
    camera = Proposal(str(row["name"]), id=str(row["id"]), settings=settings, place=place)
    try:
        if not (row["url"] or row["host"] or "://" in row["path"]):
            raise UserError("it has no address")
        if dittos := [key for key in row if row[key].casefold() in _DITTO]:
            raise UserError(f"its {dittos[0]} refers to the row above; write it out")
        if "/" in row["username"] and not row["password"]:
            raise UserError("its username seems to hold the password; give that its own column")
        url = url_of(row, notes)
        password = _password(row["password"], notes)
    except UserError as error:
        return replace(camera, problem=str(error))
    username = str(row["username"])
    return replace(camera, url=url, username=username, password=password, notes=tuple(notes))


def _password(cell: str, notes: list[str]) -> str:
    # A spreadsheet keeps 15 digits of a number.
    rounded = isinstance(cell, Number) and len(cell) > 15
    if rounded or isinstance(cell, Converted) or _SPOILED.fullmatch(cell):
        raise UserError(
            "its password was hidden, or changed by the spreadsheet; format the column as text "
            "and type it again"
        )
    if isinstance(cell, Number) and not cell.startswith("0"):
        notes.append("its password is stored as a number; if it began with 0, format it as text")
    return str(cell)


def _distinct(cameras: list[Proposal], notes: list[str]) -> list[Proposal]:
    """A repeated row counts once. Two cameras with one address are a slip in one of them."""
    first: dict[object, Proposal] = {}
    distinct = []
    for camera in cameras:
        known = camera if camera.problem else first.setdefault(stream_of(camera.source()), camera)
        if known is camera:
            distinct.append(camera)
        elif known.fields() == camera.fields():
            notes.append(f"{camera.place} repeats {known.place}")
        else:
            problem = f"it has the address of {known.place}; correct one, or remove it"
            distinct.append(replace(camera, problem=problem))
    return distinct
