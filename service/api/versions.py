"""Versioned writes: a change that was made to an earlier state of a setting is refused."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from threading import Lock
from typing import Annotated

from fastapi import Query
from pydantic_core import to_json

from oddframe.service.runtime.errors import StaleWrite

Version = Annotated[
    str | None,
    Query(description="The `version` that was read. If the setting has changed since: 412."),
]

# One for all settings: they change seldom, and several routes write the same ones.
_WRITING = Lock()


def version_of(*values: object) -> str:
    """A digest, so nothing is stored. Give it only what the reader may see: it can be guessed."""
    return sha256(to_json(values)).hexdigest()[:16]


@contextmanager
def versioned_write(read: str | None, current: Callable[[], str]) -> Iterator[None]:
    """Nothing else is written between the check and the end of the block."""
    with _WRITING:
        if read is not None and read != current():
            raise StaleWrite("somebody else has changed this meanwhile; look at it again")
        yield
