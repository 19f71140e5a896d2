"""The error that users are meant to read."""


class UserError(Exception):
    """Bad input or a missing resource. The message names the cause and the remedy.

    Commands print it as one line, with no traceback.
    """
