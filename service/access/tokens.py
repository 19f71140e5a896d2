"""Named tokens, and the sessions that cookies stand for.

Only digests are kept: the secrets are random, so a slow hash would add nothing. Writers take turns
and replace a whole map, so that a request never waits for the disk.
"""

import hmac
import secrets
from collections.abc import Collection
from contextlib import suppress
from hashlib import sha256
from threading import Lock

from oddframe.service.access.principal import METRICS, ROOT, Principal
from oddframe.service.runtime.async_signal import AsyncSignal
from oddframe.service.runtime.clock import CLOCK, Expiry
from oddframe.service.runtime.errors import Conflict, NotFound
from oddframe.service.store import audit
from oddframe.service.store.database import Database, StoreError, Transaction
from oddframe.service.store.tokens import (
    NamedToken,
    Session,
    add_token,
    change_sessions,
    delete_token,
    read_sessions,
    read_tokens,
)

MAX_TOKENS = 1_000
TOKEN_PREFIX = "oddframe_"
SESSION_LIFETIME_S = 14 * 86_400
MAX_SESSIONS_PER_TOKEN = 256


def digest_of(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()


def holder_of(token: NamedToken) -> Principal:
    return Principal(token.name, token.admin, token.may_review, token.cameras)


class TokenRegistry:
    """The named tokens. `signal` is notified when a token or a session has ended."""

    def __init__(self, database: Database) -> None:
        self.signal = AsyncSignal()
        self._database = database
        self._lock = Lock()
        self.reload()

    def reload(self) -> None:
        """Call it after changing the rows directly."""
        with self._lock, self._database.read() as db:
            self._tokens = {token.digest: token for token in read_tokens(db)}
        self.signal.notify()

    def all(self) -> list[NamedToken]:
        return sorted(self._tokens.values(), key=lambda token: token.name)

    def find(self, digest: bytes) -> NamedToken | None:
        return self._tokens.get(digest)

    def create(self, who: Principal, by: Principal) -> tuple[NamedToken, str]:
        """Also gives the secret, which cannot be had again."""
        secret = TOKEN_PREFIX + secrets.token_hex(24)
        rights = who.admin, who.may_review, who.cameras
        token = NamedToken(who.name, digest_of(secret), *rights, CLOCK.utc(), by.name)

        def insert(db: Transaction) -> None:
            add_token(db, token)
            audit.record(db, by.name, "token.create", f"{who.name}: {_rights(who)}")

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

            def delete(db: Transaction) -> None:
                delete_token(db, token)
                audit.record(db, by.name, "token.revoke", token.name)

            self._database.write(delete)
            self._tokens = {key: each for key, each in self._tokens.items() if each is not token}
        self.signal.notify()

    def _named(self, name: str) -> NamedToken | None:
        """Names that differ only in case would be taken for one person in the audit log."""
        wanted = name.casefold()
        return next((t for t in self._tokens.values() if t.name.casefold() == wanted), None)


class SessionRegistry:
    """The sessions of signed-in browsers. They are stored, so that a restart signs nobody out.

    Those begun under another root token are dropped: a leak is the reason to change it.
    """

    def __init__(self, database: Database, tokens: TokenRegistry, root_token: str) -> None:
        self._database = database
        self._tokens = tokens
        self._key = root_token.encode()
        self._lock = Lock()
        with database.read() as db:
            stored = read_sessions(db)
        self._sessions = {s.digest: s for s in stored if s.seal == self._seal(s.digest)}
        # They are void already. Deleting them keeps them so if the old token comes back.
        if void := [each for each in stored if each.digest not in self._sessions]:
            with suppress(StoreError):
                self._change(void)

    def find(self, digest: bytes) -> Session | None:
        session, expiry = self._sessions.get(digest), CLOCK.expiry(SESSION_LIFETIME_S)
        return session if session and self._is_live(session, expiry) else None

    def begin(self, token: bytes, origin: str) -> tuple[Session, str]:
        """Also gives the cookie's value. Past the limit, the token's oldest session ends."""
        secret = secrets.token_hex(32)
        digest, expires_us = digest_of(secret), int((CLOCK.now() + SESSION_LIFETIME_S) * 1e6)
        new = Session(digest, token, self._seal(digest), origin, expires_us)
        with self._lock:
            own = [each for each in reversed(self._sessions.values()) if each.token == token]
            self._change(own[MAX_SESSIONS_PER_TOKEN - 1 :], new)
        return new, secret

    def end(self, session: Session) -> None:
        with self._lock:
            self._change([session])

    def end_old(self) -> None:
        """Closes their websockets, and leaves nothing that a clock could bring back."""
        with self._lock:
            expiry = CLOCK.expiry(SESSION_LIFETIME_S)
            if old := [each for each in self._sessions.values() if not self._is_live(each, expiry)]:
                self._change(old)

    def _change(self, ended: Collection[Session], new: Session | None = None) -> None:
        gone = {each.digest for each in ended}
        self._database.write(lambda db: change_sessions(db, gone, new))
        kept = {key: each for key, each in self._sessions.items() if key not in gone}
        self._sessions = kept | ({new.digest: new} if new else {})
        if gone:
            self._tokens.signal.notify()

    def _is_live(self, session: Session, expiry: Expiry) -> bool:
        has_token = not session.token or self._tokens.find(session.token) is not None
        return has_token and session.expires_us / 1e6 - SESSION_LIFETIME_S not in expiry

    def _seal(self, digest: bytes) -> bytes:
        return hmac.digest(self._key, digest, "sha256")


def _is_built_in(name: str) -> bool:
    return name.casefold() in (ROOT.name, METRICS.name)


def _rights(who: Principal) -> str:
    if who.admin:
        return "admin"
    cameras = "all cameras" if who.cameras is None else ", ".join(sorted(who.cameras))
    return f"viewer{' who may review' if who.may_review else ''}, of {cameras}"
