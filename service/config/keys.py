"""Errors that a validator pins on a key inside the value that it checks."""

from collections.abc import Collection, Iterable

from pydantic import ValidationError

from oddframe.models.core.errors import suggest


def error_at(keys: tuple[str, ...], problem: str) -> ValidationError:
    context = {"error": ValueError(problem)}
    return ValidationError.from_exception_data(
        "settings", [{"type": "value_error", "loc": keys, "input": None, "ctx": context}]
    )


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    for key in given:
        if key not in known:
            raise error_at((key[:64],), f"unknown key; {suggest(key, known)}")
