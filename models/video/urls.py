"""A camera's URL that was typed where a file belongs."""

import re
from pathlib import Path

# A Path keeps one of the two slashes. One letter before the colon is a Windows drive.
_URL = re.compile(r"([A-Za-z]{2,}):[/\\]")


def name_of(path: Path) -> str:
    """What a message may call this path. Of a URL, any part but the scheme may be a password."""
    name = str(path)
    if url := _URL.search(name):
        return f"{url[1]}://… (a URL, not a file)"
    return name if name.isprintable() else ascii(name)
