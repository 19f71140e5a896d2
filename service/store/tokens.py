"""The rows of named tokens and of sessions."""

import json
import sqlite3
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from oddframe.service.store.window import from_us, to_us


@dataclass(frozen=True, slots=True)
class NamedToken:
    """A token that an admin made. `cameras` is None for all of them."""

    name: str
    digest: bytes
    admin: bool
    may_review: bool
    cameras: frozenset[str] | None
    created_at: datetime
    created_by: str


@dataclass(frozen=True, slots=True)
class Session:
    """A browser's sign-in. `token` is a named token's digest, or empty for the root token.

    `seal` ties it to the root token that was in force. `origin` is the page that signed in, as the
    browser names it, whatever proxies lie between. `expires_us` is by the clock as it then stood.
    """

    digest: bytes
    token: bytes
    seal: bytes
    origin: str
    expires_us: int


def read_tokens(db: sqlite3.Connection) -> list[NamedToken]:
    tokens = []
    for name, digest, admin, may_review, cameras, created_us, by in db.execute(
        "SELECT name, digest, admin, may_review, cameras, created_us, created_by FROM tokens"
    ):
        seen = None if cameras is None else frozenset(json.loads(cameras))
        rights = bool(admin), bool(may_review), seen
        tokens.append(NamedToken(name, digest, *rights, from_us(created_us), by))
    return tokens


def add_token(db: sqlite3.Connection, token: NamedToken) -> None:
    cameras = None if token.cameras is None else json.dumps(sorted(token.cameras))
    rights = token.admin, token.may_review, cameras
    db.execute(
        "INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?, ?)",
        [token.name, token.digest, *rights, to_us(token.created_at), token.created_by],
    )


def delete_token(db: sqlite3.Connection, token: NamedToken) -> None:
    db.execute("DELETE FROM tokens WHERE digest = ?", [token.digest])


def read_sessions(db: sqlite3.Connection) -> list[Session]:
    """Oldest first."""
    query = "SELECT digest, token, seal, origin, expires_us FROM sessions ORDER BY expires_us"
    return [Session(*row) for row in db.execute(query)]


def change_sessions(db: sqlite3.Connection, ended: Collection[bytes], new: Session | None) -> None:
    db.executemany("DELETE FROM sessions WHERE digest = ?", [[digest] for digest in ended])
    if new:
        db.execute(
            "INSERT INTO sessions VALUES (?, ?, ?, ?, ?)",
            [new.digest, new.token, new.seal, new.origin, new.expires_us],
        )
