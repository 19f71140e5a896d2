"""A camera that was found or read from a file, and the id that it would get."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from unicodedata import combining, normalize
from urllib.parse import urlsplit

from oddframe.service.config.source import Source, parse_source

REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-[^}]*)?\}")

# Leaves room for a number within an id's 64 characters.
_MAX_STEM = 56
_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
# Unicode does not decompose these into a letter and an accent.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "\u0131": "i"})


@dataclass(frozen=True, slots=True)
class Proposal:
    """A camera that is not added yet.

    `settings` are its other `CameraSettings`, as JSON. `place` says where it came from, and `notes`
    what was left out. With a `problem` it cannot be added. `variables` are those without a value:
    each stands as `${NAME}` in its URL or login.
    """

    name: str
    url: str = field(default="", repr=False)
    username: str = ""
    password: str = field(default="", repr=False)
    id: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    place: str = ""
    notes: tuple[str, ...] = ()
    problem: str = ""
    variables: tuple[str, ...] = ()

    @property
    def obstacle(self) -> str:
        """Why a running service cannot add it, or ""."""
        lacking = f"give the value of {', '.join(self.variables)}" if self.variables else ""
        return self.problem or lacking

    def fields(self) -> dict[str, Any]:
        """As `CameraRegistry.add` takes them."""
        named = "" if self.name == self.id else self.name
        own = {"name": named, "url": self.url, "username": self.username, "password": self.password}
        return {key: value for key, value in own.items() if value} | dict(self.settings)

    def source(self) -> Source:
        """Raises `UserError`. Never a file or a device, whoever wrote the URL."""
        return parse_source(self.url, self.username or None, self.password or None, trusted=False)

    def filled(self, values: Mapping[str, str]) -> "Proposal":
        """With those of its variables that have a value put in, as a config's would be."""
        known = {name: values[name] for name in self.variables if values.get(name)}
        url, username, password = (
            REFERENCE.sub(lambda found: known.get(found[1], found[0]), text)
            for text in (self.url, self.username, self.password)
        )
        left = tuple(name for name in self.variables if name not in known)
        return replace(self, url=url, username=username, password=password, variables=left)


@dataclass(frozen=True, slots=True)
class Imported:
    """What a file holds. `notes` say what was not carried over, besides each camera's own."""

    cameras: list[Proposal]
    notes: list[str]


def stream_of(source: Source) -> object:
    """Equal for two spellings of one stream. `view` would not do: it hides a query's values."""
    if source.kind not in ("rtsp", "http"):
        return object()
    parts = urlsplit(source.target)
    return parts.scheme, source.address, parts.path.rstrip("/"), parts.query


def id_stem(name: str) -> str:
    """A valid id that resembles the name.

    >>> [id_stem(name) for name in ("Café / Straße 2", "Склад")]
    ['cafe-strasse-2', 'camera']
    """
    plain = "".join(each for each in normalize("NFKD", name) if not combining(each))
    words = re.findall(r"[a-z0-9]+", plain.casefold().translate(_PLAIN_LETTERS))
    lettered = any(re.search("[a-z]", word) for word in words)
    return "-".join(words if lettered else ["camera", *words])[:_MAX_STEM].rstrip("-")


def with_ids(proposals: Sequence[Proposal], taken: Iterable[str] = ()) -> list[Proposal]:
    """Gives each an id that no other has, in any letter case: its own, or else from its name."""
    used = {id.lower() for id in taken}
    numbers: dict[str, int] = {}
    ids: dict[int, str] = {}
    # An id that was asked for must not go to a camera that only has such a name.
    for index, proposal in sorted(enumerate(proposals), key=lambda each: not each[1].id):
        valid = _ID.fullmatch(proposal.id) and len(proposal.id) <= 64
        id = stem = proposal.id if valid else id_stem(proposal.id or proposal.name)
        while id.lower() in used:
            numbers[stem] = numbers.get(stem, 1) + 1
            id = f"{stem[:_MAX_STEM]}-{numbers[stem]}"
        used.add(id.lower())
        ids[index] = id
    return [replace(proposal, id=ids[index]) for index, proposal in enumerate(proposals)]
