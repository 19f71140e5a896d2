"""The named tokens. Only a digest is kept: they are random, so a slow hash would add nothing."""

import json
import secrets
import sqlite3
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from threading import Lock

from oddframe.service.access.audit import record
from oddframe.service.access.principal import METRICS, ROOT, Principal
from oddframe.service.api.directory import Conflict, NotFound
from oddframe.service.api.feeds import Bell
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.store.database import Database
from oddframe.service.store.window import from_us

MAX_TOKENS = 1_000
TOKEN_PREFIX = "oddframe_"


def digest_of(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()


@dataclass(frozen=True, slots=True)
class NamedToken:
    digest: bytes
    who: Principal
    created_at: datetime
    created_by: str


class Keyring:
    """Writers take turns and replace the whole map, so that a request never waits for the disk.

    `bell` rings when a token or a session has ended.
    """

    def __init__(self, database: Database) -> None:
        self.bell = Bell()
        self._database = database
        self._lock = Lock()
        with database.read() as db:
            rows = db.execute(
                "SELECT digest, name, admin, may_review, cameras, created_us, created_by "
                "FROM tokens"
            ).fetchall()
        self._tokens = {}
        for digest, name, admin, may_review, cameras, created_us, created_by in rows:
            seen = None if cameras is None else frozenset(json.loads(cameras))
            who = Principal(name, bool(admin), bool(may_review), seen)
            self._tokens[digest] = NamedToken(digest, who, from_us(created_us), created_by)

    def all(self) -> list[NamedToken]:
        return sorted(self._tokens.values(), key=lambda token: token.who.name)

    def find(self, digest: bytes) -> NamedToken | None:
        return self._tokens.get(digest)

    def create(self, who: Principal, by: Principal) -> tuple[NamedToken, str]:
        """Also gives the secret, which cannot be had again."""
        secret, now_us = TOKEN_PREFIX + secrets.token_hex(24), round(CLOCK.now() * 1e6)
        token = NamedToken(digest_of(secret), who, from_us(now_us), by.name)
        cameras = None if who.cameras is None else json.dumps(sorted(who.cameras))

        def insert(db: sqlite3.Connection) -> None:
            db.execute(
                "INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?, ?)",
                [who.name, token.digest, who.admin, who.may_review, cameras, now_us, by.name],
            )
            record(db, by, "token.create", f"{who.name}: {_rights(who)}")

        with self._lock:
            if self._named(who.name) or _is_built_in(who.name):
                raise Conflict(f"there is already a token {who.name}; choose another name")
            if len(self._tokens) >= MAX_TOKENS:
                raise Conflict(f"there are {MAX_TOKENS} tokens, the limit; revoke one first")
            self._database.write(insert)
            self._tokens = self._tokens | {token.digest: token}
        return token, secret

    def revoke(self, name: str, by: Principal) -> None:
        if _is_built_in(name):
            raise Conflict(f"{name} comes from the configuration; change it there, and restart")
        with self._lock:
            if (token := self._named(name)) is None:
                raise NotFound("there is no such token; it may have been revoked already")

            def delete(db: sqlite3.Connection) -> None:
                db.execute("DELETE FROM tokens WHERE digest = ?", [token.digest])
                record(db, by, "token.revoke", token.who.name)

            self._database.write(delete)
            self._tokens = {key: each for key, each in self._tokens.items() if each is not token}
        self.bell.ring()

    def _named(self, name: str) -> NamedToken | None:
        """Names that differ only in case would be taken for one person in the audit log."""
        wanted = name.casefold()
        return next((t for t in self._tokens.values() if t.who.name.casefold() == wanted), None)


def _is_built_in(name: str) -> bool:
    return name.casefold() in (ROOT.name, METRICS.name)


def _rights(who: Principal) -> str:
    if who.admin:
        return "admin"
    cameras = "all cameras" if who.cameras is None else ", ".join(sorted(who.cameras))
    return f"viewer{' who may review' if who.may_review else ''}, of {cameras}"
