"""Tells what kind of file holds the cameras, and reads it. Opens no other file and no camera."""

import re

from oddframe.models.core.errors import UserError
from oddframe.models.datasets.table import decoded
from oddframe.service.config.document import MAX_BYTES, ForeignDocument
from oddframe.service.importing.frigate import read_frigate
from oddframe.service.importing.go2rtc import as_map, read_go2rtc
from oddframe.service.importing.proposal import Imported
from oddframe.service.importing.spreadsheet import read_text_table, read_workbook
from oddframe.service.importing.workbook import SAVE_AS

_ZIP = b"PK\3\4"
# An .xls file, or a workbook with a password.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_SECTION = re.compile(r"^(cameras|streams|go2rtc):[ \t\r]*(#.*)?$", re.M)


def read_cameras(data: bytes, name: str) -> Imported:
    """`name` is for messages, and its ending tells YAML from a table where the text does not."""
    if len(data) > MAX_BYTES:
        raise UserError(f"{name} is over the limit of 1 MB. Keep only the cameras in it.")
    if data.startswith(_COMPOUND_FILE):
        raise UserError(f"{name} is an old or protected workbook. {SAVE_AS}")
    if data.startswith(_ZIP):
        imported = read_workbook(data, name)
    else:
        text, ending = decoded(data, name), name.lower().rpartition(".")[2]
        is_config = ending in ("yml", "yaml", "json") or (ending != "csv" and _SECTION.search(text))
        imported = _read_config(data, name) if is_config else read_text_table(text, name)
    if not imported.cameras:
        why = f": {'; '.join(imported.notes[:3])}" if imported.notes else ""
        raise UserError(f"{name} lists no cameras{why}.")
    return imported


def _read_config(data: bytes, name: str) -> Imported:
    values = ForeignDocument(name, data).values
    cameras = as_map(values.get("cameras")).values()
    if "go2rtc" in values or any("ffmpeg" in as_map(camera) for camera in cameras):
        return read_frigate(values, name)
    if "streams" in values:
        return read_go2rtc(values, name)
    raise UserError(
        f"{name} has neither Frigate's `cameras:` with `ffmpeg:` nor go2rtc's `streams:`. "
        "If it is oddframe's own config, give it to `oddframe serve --config`."
    )
