"""How settings given through the API become a camera, with no secret lost or misdirected."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote, urlsplit

from pydantic import ValidationError

from oddframe.models.core.errors import UserError, suggest
from oddframe.models.core.settings import BUILT_IN_DETECTORS
from oddframe.models.core.types import Polygon
from oddframe.service.config.camera import (
    EDITABLE_KEYS,
    TUNING_KEYS,
    Camera,
    detector_names,
)
from oddframe.service.config.settings import Settings
from oddframe.service.config.shapes import parse_shapes
from oddframe.service.config.source import Source, parse_source

Fields = dict[str, Any]

STARS = "***"
RETYPE = (
    "the stars stand for a secret, which is kept only in its own place and for the same host "
    "and port; type the secret in place of the stars"
)

_PARTS = re.compile(r"([^/]*//[^/?]*)?(.*)", re.S)


def build_camera(settings: Settings, id: str, fields: Fields) -> Camera:
    """An added camera. Raises `UserError`, which never holds the password."""
    for key in fields.keys() & {"detectors", "shadow"}:
        fields = fields | {key: _detector_sources(settings, key, fields[key])}
    camera = _validated(lambda: settings.defaults.camera(id=id, origin="api", **fields))
    camera.source()
    return camera


def override(configured: Camera, changes: Fields) -> Camera:
    """Thresholds merge by detector, masks add to the file's, and the other changes replace."""
    fields = dict(configured) | {key: changes[key] for key in EDITABLE_KEYS if key in changes}
    fields["thresholds"] = configured.thresholds | changes.get("thresholds", {})
    fields["privacy_masks"] = joined_masks(configured, changes)
    return _validated(lambda: Camera(**fields))


def joined_masks(configured: Camera | None, changes: Fields) -> tuple[Polygon, ...]:
    drawn = tuple(mask for each in changes.get("privacy_masks", ()) for mask in parse_shapes(each))
    return tuple(dict.fromkeys((configured.privacy_masks if configured else ()) + drawn))


def still_fitting(configured: Camera, changes: Fields) -> Fields:
    """The file may have changed since: it can have lost a detector, mask all that a zone left, or
    have a rule on a zone that is new. Masks and rules are never left out.
    """
    known = detector_names(BUILT_IN_DETECTORS + configured.detectors + configured.shadow)
    thresholds = {name: at for name, at in changes.get("thresholds", {}).items() if name in known}
    changes = changes | {"thresholds": thresholds}
    named = {
        key: getattr(configured, key) | changes[key] for key in ("zones", "lines") if key in changes
    }
    for fitted in (changes, changes := changes | named):
        with suppress(UserError):
            override(configured, fitted)
            return fitted
    return {key: changes[key] for key in changes.keys() - {"watch_zones", "ignore_zones"}}


def tuning_beyond(camera: Camera, base: Camera) -> Fields:
    """What must be stored to get from `base` to the camera's tuning: None where the two agree."""
    own = {key: getattr(camera, key) for key in TUNING_KEYS}
    own = {key: None if value == getattr(base, key) else value for key, value in own.items()}
    masks = tuple(mask for mask in camera.privacy_masks if mask not in base.privacy_masks)
    thresholds = dict(sorted(camera.thresholds.items() - base.thresholds.items()))
    return own | {"privacy_masks": masks or None, "thresholds": thresholds or None}


def _validated(build: Callable[[], Camera]) -> Camera:
    try:
        return build()
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        keys = (key for key in first["loc"] if isinstance(key, str) and key != "[key]")
        raise UserError(f"{'.'.join(keys)}: {problem}") from None


def _detector_sources(settings: Settings, key: str, names: list[str]) -> list[str]:
    """A client never supplies a path: it could make a worker read any folder."""
    known: dict[str, set[str]] = {name: {name} for name in BUILT_IN_DETECTORS}
    for given in (settings.defaults, *settings.cameras.values()):
        for detector in given.detectors + given.shadow:
            if (name := PurePath(detector).name) not in BUILT_IN_DETECTORS:
                known.setdefault(name, set()).add(detector)
    for name in names:
        if name not in known:
            raise UserError(
                f"{key}: {name} is neither built in nor a checkpoint named in the config file "
                f"(an uploaded one is deployed instead); {suggest(name, known)}"
            )
        if len(known[name]) > 1:
            raise UserError(f"{key}: the config has two checkpoints called {name}; rename one")
    return [min(known[name]) for name in names]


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
