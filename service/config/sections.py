"""The steps that every section of the config file goes through, and the errors they give."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from oddframe.models.core.errors import UserError
from oddframe.service.config.camera import suggest
from oddframe.service.config.document import ConfigDocument, KeyPath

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
        raise blame((*keys, *error["loc"]), message[0].lower() + message[1:]) from None
