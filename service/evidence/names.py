"""Names for an alert's files that sort by time, and that Windows, macOS and Linux all take."""

import re
import unicodedata
from datetime import datetime
from urllib.parse import quote

# Windows allows 260 characters for the unpacked folder and a file in it, and both have this name.
_MAX_CAMERA_BYTES = 60


def file_stem(camera: str, local: datetime) -> str:
    """The offset tells apart the two hours that share a name when the clocks go back.

    >>> file_stem("Gate: north/east", datetime.fromisoformat("2026-05-04T14:00:05+02:00"))
    'Gate-north-east_2026-05-04_14-00-05+0200'
    """
    # No dot is kept, as Windows takes `CON.anything` for a device.
    kept = "".join(
        each if unicodedata.category(each)[0] in "LMN" else " "
        for each in unicodedata.normalize("NFC", camera)
    )
    name = "-".join(kept.split()).encode()[:_MAX_CAMERA_BYTES].decode(errors="ignore").rstrip("-")
    return f"{name or 'camera'}_{local:%Y-%m-%d_%H-%M-%S%z}"


def content_disposition(kind: str, name: str) -> str:
    """Browsers read the second name. The first is for curl, which knows only ASCII."""
    plain = re.sub(r"[^A-Za-z0-9_.+-]", "_", name)
    return f"{kind}; filename=\"{plain}\"; filename*=UTF-8''{quote(name, '')}"
