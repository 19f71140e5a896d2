"""Applies a change to a camera's stored settings, without losing or misdirecting its secrets."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from oddframe.models.core.errors import UserError
from oddframe.service.cameras.resolving import Fields
from oddframe.service.config.source import Source, parse_source

STARS = "***"
RETYPE = (
    "the stars stand for a secret, which is kept only in its own place and for the same host "
    "and port; type the secret in place of the stars"
)

_PARTS = re.compile(r"([^/]*//[^/?]*)?(.*)", re.S)


def changed(stored: Fields, change: Fields) -> Fields:
    """The fields after a change. A stored login is sent only to the server it was given for."""
    kept = dict(stored)
    if "url" in change and stored:
        if change["url"] is None:
            raise UserError("url: a camera needs one; leave the field out to keep it")
        old, new = source_in(stored), parse_source(change["url"], trusted=False)
        if change["url"] == old.display:
            # The client sent back what it was shown, from which the secrets were taken out.
            change = {name: value for name, value in change.items() if name != "url"}
        elif _server(new) != _server(old) or (new.has_login and urlsplit(new.target).password):
            kept |= {"username": None, "password": None}
        elif new.has_login:
            kept["username"] = None
        if STARS in change.get("url", "") and _server(new) == _server(old):
            change = change | {"url": _unstarred(change["url"], old)}
    if STARS in change.get("url", "") or change.get("password") == STARS:
        raise UserError(RETYPE)
    fields = {name: value for name, value in (kept | change).items() if value is not None}
    return _login_apart(fields)


def _unstarred(url: str, stored: Source) -> str:
    whole = _with_secrets(url, stored)
    # In other surroundings a secret might not be recognised, and would be shown.
    if parse_source(whole, trusted=False).display.count(STARS) < url.count(STARS):
        raise UserError(RETYPE)
    return whole


def source_in(fields: Fields) -> Source:
    return parse_source(
        fields["url"], fields.get("username"), fields.get("password"), trusted=False
    )


def _server(source: Source) -> tuple[str, ...]:
    if source.kind == "demo":
        return ()
    return (urlsplit(source.display).scheme, *map(str, source.address))


def _login_apart(fields: Fields) -> Fields:
    """Move a login out of the URL, so that either can later be changed without the other."""
    source = source_in(fields)
    if source.has_login:
        parts = urlsplit(source.target)
        login, _, _ = parts.netloc.rpartition("@")
        apart = fields | {
            "url": source.target.replace(f"{login}@", "", 1),
            "username": unquote(parts.username or ""),
            "password": unquote(parts.password or ""),
        }
        # A login that is not text, such as %FF, can be written only in the URL.
        with suppress(UserError):
            if source_in(apart).target == source.target:
                return apart
    return fields


def _with_secrets(url: str, stored: Source) -> str:
    """Puts the secrets back in place of the stars, in a `url` that names the same server."""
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
