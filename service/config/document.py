"""A YAML file as text, lists and maps, with the line of every key, and the checks of a section.

YAML's own typing is not used: it would turn the password 0123 into 83 and the id `no` into false.
Its error messages are not used either, because they quote the file.
"""

import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from oddframe.models.core.errors import UserError, name_of, suggest

MAX_BYTES = 1 << 20
MAX_DEPTH = 8
MAX_VALUES = 100_000
QUOTE_IT = "put the value in single quotes"

KeyPath = tuple[str | int, ...]

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")
_NULLS = ("", "~", "null", "Null", "NULL")
_NO_BREAK_SPACE = "\xa0"
_RETYPE_SPACES = "there are no-break spaces here, as copied from a web page; type them again"
_TEXT_TAG = "tag:yaml.org,2002:str"

T = TypeVar("T")
Blame = Callable[[KeyPath, str], UserError]

_REMEDIES = {
    "missing": "is missing; add a line such as `url: rtsp://192.168.1.20/stream`",
    "string_type": "expected text; put the value in single quotes",
    "tuple_type": "expected a list, such as [first, second]",
    "dict_type": "expected indented `name: value` lines",
    "int_parsing": "expected a whole number, such as 8000",
    "float_parsing": "expected a number with a decimal point, such as 0.75",
    "bool_parsing": "expected true or false",
}


def dotted(keys: KeyPath) -> str:
    """Hides an odd key, which may be a URL or a password that a missing space made into one."""
    return ".".join(str(key) if re.fullmatch(r"[\w. -]{1,64}", str(key)) else "…" for key in keys)


class ConfigDocument:
    """A parsed config file. `values` is its top-level map; a key with no value maps to None."""

    _max_depth = MAX_DEPTH

    def __init__(self, path: Path, environ: Mapping[str, str]) -> None:
        self.path = path
        self._environ = environ
        self._lines: dict[KeyPath, int] = {}
        self._count = 0
        root = self._compose()
        values = {} if root is None else self._convert(root, ()) or {}
        if not isinstance(values, dict):
            raise self.error((), "expected `key: value` lines, such as `cameras:`")
        self.values: dict[str, Any] = values

    def error(self, keys: KeyPath, problem: str) -> UserError:
        known = next((keys[:n] for n in range(len(keys), 0, -1) if keys[:n] in self._lines), None)
        place = name_of(self.path) + (f":{self._lines[known]}" if known else "")
        return UserError(f"{place}: {dotted(keys)}{': ' if keys else ''}{problem}")

    def _read(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                return file.read(MAX_BYTES + 1)
        except OSError as error:
            raise self.error((), f"{error.strerror}; give the path of a YAML file") from None

    def _compose(self) -> yaml.Node | None:
        data = self._read()
        if len(data) > MAX_BYTES:
            raise self.error((), "larger than 1 MB; is it the config file?")
        try:
            root: yaml.Node | None = yaml.compose(data, yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except (yaml.YAMLError, ValueError, OverflowError):
            raise self.error((), "holds a character that YAML forbids; save it as UTF-8") from None
        except RecursionError:
            raise self.error((), f"nested more than {self._max_depth} deep") from None
        return root

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> UserError:
        context = error.context or ""
        # An unclosed quote or a missing colon is noticed lines after the mistake.
        started = context.startswith(("while scanning a", "while parsing a flow"))
        mark = (error.context_mark if started else None) or error.problem_mark
        assert mark is not None
        lines = (mark.buffer or "").splitlines()
        line = "".join(lines[mark.line : mark.line + 1])
        before = [each for each in lines[: mark.line] if each.partition("#")[0].strip(" ")]
        if "\t" in line:
            remedy = "replace the tab with spaces"
        elif _NO_BREAK_SPACE in "".join([*before[-1:], line]):
            remedy = _RETYPE_SPACES
        elif line.startswith("```"):
            remedy = "remove the ``` lines round it"
        elif "single document" in context:
            remedy = "remove the `---` that starts a second document"
        else:
            remedy = (
                "check the indentation and the space after the colon, and if the value has "
                f"characters such as @ * : # or \\, {QUOTE_IT}"
            )
        key = re.match(r"\s*(\w+):\s", line)
        about = f"{key[1]}: " if key else ""
        return UserError(f"{self.path}:{mark.line + 1}: {about}not valid YAML; {remedy}")

    def _convert(self, node: yaml.Node, keys: KeyPath) -> Any:
        # An alias repeats a long text at no cost to the file, so such a text counts as several.
        self._count += 1 + (len(node.value) // 100 if isinstance(node, yaml.ScalarNode) else 0)
        if len(keys) > self._max_depth or self._count > MAX_VALUES:
            raise self.error(keys[:1], f"over {self._max_depth} levels or {MAX_VALUES} values")
        if keys[-1:] == ("password",) and keys[:-1] not in (("cameras",), ("notifications",)):
            self._check_password(node, keys)
        if isinstance(node, yaml.MappingNode):
            return self._convert_map(node, keys)
        if isinstance(node, yaml.SequenceNode):
            self._lines |= {(*keys, n): v.start_mark.line + 1 for n, v in enumerate(node.value)}
            return [self._convert(item, (*keys, n)) for n, item in enumerate(node.value)]
        assert isinstance(node, yaml.ScalarNode)
        if node.tag != _TEXT_TAG:
            raise self.error(keys, f"YAML reads a leading ! as a tag; {QUOTE_IT}")
        if node.style is None and node.value in _NULLS:
            return None
        return _VARIABLE.sub(lambda match: self._substitute(match, keys), node.value)

    def _check_password(self, node: yaml.Node, keys: KeyPath) -> None:
        """Unquoted, `#abc` and `&abc` are empty and `{abc}` is a map, with no syntax error."""
        if isinstance(node, yaml.ScalarNode):
            rest = (node.start_mark.buffer or "")[node.start_mark.pointer :][:8].lstrip(" ")
            if node.value or node.style or not re.match(r"&|#\S", rest):
                return
        raise self.error(keys, f"YAML does not read this as text; {QUOTE_IT}")

    def _convert_map(self, node: yaml.MappingNode, keys: KeyPath) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            # In `{password: a,b}`, the second half of the password looks like a key.
            stray = node.flow_style and value.value == "" and value.style is None
            if stray or not isinstance(key, yaml.ScalarNode):
                self._lines[*keys, ""] = key.start_mark.line + 1
                raise self.error((*keys, ""), f"expected `key: value`; {QUOTE_IT}")
            here = (*keys, key.value)
            first_line = self._lines.get(here)
            self._lines[here] = key.start_mark.line + 1
            if _NO_BREAK_SPACE in key.value:
                raise self.error(here, _RETYPE_SPACES)
            if key.value in own:
                raise self.error(here, f"also given on line {first_line}; keep one, or rename it")
            converted = self._convert(value, here)
            if key.value != "<<":
                own[key.value] = converted
                continue
            for base in converted if isinstance(converted, list) else [converted]:
                if not isinstance(base, dict):
                    raise self.error(here, "`<<` takes a map, such as `<<: *name`")
                merged = base | merged
        return merged | own

    def _substitute(self, match: re.Match[str], keys: KeyPath) -> str:
        escaped, name, default = match.groups()
        if escaped:
            return match[0][1:]
        if default is not None:
            return self._environ.get(name) or default
        if name not in self._environ:
            raise self.error(
                keys, f"the variable {name} is not set; export it, or write $${{ for a literal ${{"
            )
        return self._environ[name]


class ForeignDocument(ConfigDocument):
    """Another program's config. `name` is only for messages, and its variables stay as written."""

    _max_depth = 16

    def __init__(self, name: str, data: bytes) -> None:
        self._data = data
        super().__init__(Path(name), {})

    def _read(self) -> bytes:
        return self._data

    def _substitute(self, match: re.Match[str], keys: KeyPath) -> str:
        return match[0]

    def _check_password(self, node: yaml.Node, keys: KeyPath) -> None:
        """Such a key is that of its broker or its own server, and is not read."""


def section(
    document: ConfigDocument,
    keys: KeyPath,
    values: Any,
    known: Collection[str],
    misplaced: Callable[[str], str | None],
) -> dict[str, Any]:
    """A map's keys that have a value. `misplaced` says where an unknown key belongs, if it can."""
    if not isinstance(values or {}, dict):
        raise document.error(keys, _REMEDIES["dict_type"])
    for key in values or {}:
        if key not in known:
            problem = misplaced(key) or f"unknown key; {suggest(key, known)}"
            raise document.error((*keys, key), problem)
    return {key: value for key, value in (values or {}).items() if value is not None}


def beside(document: ConfigDocument, text: str) -> Path:
    if text.startswith("~/"):
        return Path.home() / text[2:]
    return document.path.absolute().parent / text


def validated(build: Callable[[], T], keys: KeyPath, blame: Blame) -> T:
    try:
        return build()
    except ValidationError as failure:
        error = failure.errors(include_input=False)[0]
        message = _REMEDIES.get(error["type"]) or error["msg"].removeprefix("Value error, ")
        raise blame(
            (*keys, *(key for key in error["loc"] if key != "[key]")),
            message[0].lower() + message[1:],
        ) from None
