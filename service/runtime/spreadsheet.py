"""Users' text in a CSV file."""

import re

_FORMULA = re.compile(r"""(^|[;,|\t\r\n])([ "]*[=+\-@]|^[\t\r])""")


def as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, and may split cells at `;` too.

    >>> print(as_text("=1+1; @x"))
    '=1+1;' @x
    """
    return _FORMULA.sub(r"\1'\2", cell)
