"""The error that users are meant to read, and what its message may show."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path

# A Path keeps one of the two slashes. One letter before the colon is a Windows drive.
_URL = re.compile(r"([A-Za-z]{2,}):[/\\]")


class UserError(Exception):
    """Bad input or a missing resource. The message names the cause and the remedy.

    Commands print it as one line, with no traceback.
    """


def cause_of(error: Exception) -> str:
    """On one line, and short enough for a report."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


def suggest(word: str, known: Collection[str]) -> str:
    """The remedy for a word that is not one of `known`."""
    if close := get_close_matches(word.lower(), known, n=1):
        return f"did you mean {close[0]}?"
    return f"use one of {', '.join(known)}"


def name_of(path: Path) -> str:
    """What a message may call this path. Of a URL, any part but the scheme may be a password."""
    name = str(path)
    if url := _URL.search(name):
        return f"{url[1]}://… (a URL, not a file)"
    return name if name.isprintable() else ascii(name)
