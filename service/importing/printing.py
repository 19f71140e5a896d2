"""Proposed cameras as a config's `cameras:`, with a variable in place of each secret."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import yaml

from oddframe.service.config.source import parse_source
from oddframe.service.importing.proposal import REFERENCE, Proposal

_URL = re.compile(r"([^/]*//)(?:([^/?]*)@)?([^/?]*)([^?]*)(\??)(.*)", re.S)
# Usual in cameras' addresses and harmless, though a camera's `display` hides them.
_HARMLESS = re.compile(
    r"(app|audio|codec|port|proto|transport|transportmode|streamprofile|type|unicast|user|username"
    r"|video)=[\w.-]*|audio|enableSrtp|mp4|video",
    re.I,
)


@dataclass(slots=True)
class Variable:
    """One that the config refers to. `value` is None if the source only had its name."""

    meaning: str
    value: str | None = field(repr=False)
    cameras: list[str] = field(default_factory=list)


class CameraConfig:
    """`text` is the YAML for those without a problem, and `variables` must be set to load it."""

    def __init__(self, proposals: Sequence[Proposal]) -> None:
        self.variables: dict[str, Variable] = {
            name: Variable("its value (a password as it is typed, not percent-encoded)", None)
            for each in proposals
            if not each.problem
            for name in each.variables
        }
        self._names: dict[tuple[str, str], str] = {}
        cameras = {each.id: self._entry(each) for each in proposals if not each.problem}
        self.text = yaml.dump(
            {"cameras": cameras}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000
        )

    def _entry(self, camera: Proposal) -> dict[str, Any]:
        for name in camera.variables:
            self.variables[name].cameras.append(camera.id)
        url, username, password = camera.url.strip(), camera.username, camera.password
        if parts := _URL.fullmatch(url):
            scheme, login, host, path, mark, query = parts.groups("")
            typed_username, _, typed_password = login.partition(":")
            username = username or unquote(typed_username)
            password = password or unquote(typed_password)
            path = "/".join(self._unless_secret(camera, "/", part) for part in path.split("/"))
            query = "&".join(self._unless_secret(camera, "/?", part) for part in query.split("&"))
            url = scheme + host + path + mark + query
        login_fields = {
            "url": url,
            "username": _literal(username, camera.variables),
            "password": password and self._refer(camera, "password", password),
        }
        entry = _literal(camera.fields(), ()) | login_fields
        return {
            key: entry[key]
            for key in dict.fromkeys(["name", *login_fields, *entry])
            if entry.get(key, "") != ""
        }

    def _unless_secret(self, camera: Proposal, before: str, part: str) -> str:
        """One part of a path or a query."""
        known = REFERENCE.sub(lambda each: "" if each[1] in camera.variables else each[0], part)
        shown = parse_source(f"rtsp://host{before}{known.replace('@', '%40')}").display
        if "***" not in shown or (before == "/?" and _HARMLESS.fullmatch(known)):
            return str(_literal(part, camera.variables))
        name, equals, value = part.partition("=")
        if before == "/?" and equals:
            return f"{name}={value and self._refer(camera, 'secret', value)}"
        return self._refer(camera, "secret", part)

    def _refer(self, camera: Proposal, kind: str, value: str) -> str:
        """Cameras with one password share one variable."""
        for reference in REFERENCE.finditer(value):
            if reference[1] in camera.variables:
                around = value[: reference.start()], value[reference.end() :]
                before, after = (text and self._refer(camera, kind, text) for text in around)
                return before + reference[0] + after
        if (kind, value) not in self._names:
            stem = re.sub(r"^(?=\d)", "CAMERA_", re.sub(r"\W", "_", f"{camera.id}_{kind}".upper()))
            name, number = stem, 1
            while name in self.variables:
                name = f"{stem}_{(number := number + 1)}"
            meaning = "the password" if kind == "password" else "that part of the address"
            self._names[kind, value], self.variables[name] = name, Variable(meaning, value)
        name = self._names[kind, value]
        self.variables[name].cameras.append(camera.id)
        return f"${{{name}}}"


def _literal(value: Any, variables: Sequence[str]) -> Any:
    """Text that looks like a variable must not be filled from the environment of `serve`."""
    if isinstance(value, dict):
        return {key: _literal(each, variables) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_literal(each, variables) for each in value]
    if isinstance(value, str):
        return REFERENCE.sub(lambda each: "$" * (each[1] not in variables) + each[0], value)
    return value


class _Dumper(yaml.SafeDumper):
    """Writes a list on one line, as the manual does."""

    def represent_sequence(self, tag: str, sequence: Any, flow_style: Any = None) -> Any:
        return super().represent_sequence(tag, sequence, flow_style=True)
