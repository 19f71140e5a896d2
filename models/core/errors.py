"""The error that users are meant to read."""


class UserError(Exception):
    """Bad input or a missing resource. The message names the cause and the remedy.

    Commands print it as one line, with no traceback.
    """


def cause_of(error: Exception) -> str:
    """On one line, and short enough for a report."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]
