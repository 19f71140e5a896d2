"""Puts a stored address's secrets back where a client has sent the stars that it was shown."""

import re
from collections import defaultdict
from collections.abc import Iterator

from oddframe.models.errors import UserError
from oddframe.service.ingest.source import Source

STARS = "***"
RETYPE = (
    "the stars stand for a secret, which is kept only in its own place and for the same host "
    "and port; type the secret in place of the stars"
)

_PARTS = re.compile(r"([^/]*//[^/?]*)?(.*)", re.S)


def with_secrets(url: str, stored: Source) -> str:
    """The caller has checked that `url` names the same server. Raises `UserError` if in doubt."""
    shown, (server, typed) = _split(stored.display)[1], _split(url)
    pattern = "(.*?)".join(map(re.escape, shown.split(STARS)))
    found = re.fullmatch(pattern, _split(stored.target)[1])
    secrets = defaultdict(list)
    for label, secret in zip(_labels(shown), found.groups() if found else (), strict=False):
        secrets[label].append(secret)
    labels = list(_labels(typed))
    if any(labels.count(label) != len(secrets[label]) for label in labels):
        raise UserError(RETYPE)
    first, *rest = typed.split(STARS)
    filled = (secrets[label].pop(0) + text for label, text in zip(labels, rest, strict=True))
    return server + first + "".join(filled)


def _split(url: str) -> tuple[str, str]:
    parts = _PARTS.fullmatch(url)
    assert parts
    return parts[1] or "", parts[2]


def _labels(rest: str) -> Iterator[tuple[bool, str]]:
    """What tells each run of stars from the others: whether it is in the query, and its name.

    >>> list(_labels("/Ab***/user=me_pwd=***?api_key=***"))
    [(False, 'Ab'), (False, 'pwd='), (True, 'api_key=')]
    """
    for stars in re.finditer(re.escape(STARS), rest):
        before = rest[: stars.start()]
        in_query = "?" in before
        yield in_query, re.split("[?&]" if in_query else "[/&;_]", before)[-1]
