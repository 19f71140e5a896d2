"""What a cookie stands for. Sessions are stored, so that a restart signs nobody out."""

import hmac
import secrets
import sqlite3
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from threading import Lock

from oddframe.service.access.keyring import Keyring, digest_of
from oddframe.service.runtime.clock import CLOCK, Expiry
from oddframe.service.store.database import Database, StoreError

LIFETIME_S = 14 * 86_400
MAX_PER_TOKEN = 256


@dataclass(frozen=True, slots=True)
class Session:
    """`token` is a named token's digest, or empty for the root token.

    `origin` is the page that signed in, as the browser names it, whatever proxies lie between.
    `expires_us` is by the clock as it then stood.
    """

    digest: bytes
    token: bytes
    origin: str
    expires_us: int


class Sessions:
    """Those begun under another root token are dropped: a leak is the reason to change it."""

    def __init__(self, database: Database, keyring: Keyring, root_token: str) -> None:
        self._database = database
        self._keyring = keyring
        self._key = root_token.encode()
        self._lock = Lock()
        with database.read() as db:
            rows = db.execute(
                "SELECT seal, digest, token, origin, expires_us FROM sessions ORDER BY expires_us"
            )
            stored = [(seal, Session(*fields)) for seal, *fields in rows]
        self._sessions = {each.digest: each for seal, each in stored if seal == self._seal(each)}
        # They are void already. Deleting them keeps them so if the old token comes back.
        if void := [each for _, each in stored if each.digest not in self._sessions]:
            with suppress(StoreError):
                self._change(void)

    def find(self, digest: bytes) -> Session | None:
        session = self._sessions.get(digest)
        return session if session and self._is_live(session, CLOCK.expiry(LIFETIME_S)) else None

    def begin(self, token: bytes, origin: str) -> tuple[Session, str]:
        """Also gives the cookie's value. Past the limit, the token's oldest session ends."""
        secret = secrets.token_hex(32)
        new = Session(digest_of(secret), token, origin, int((CLOCK.now() + LIFETIME_S) * 1e6))
        with self._lock:
            own = [each for each in reversed(self._sessions.values()) if each.token == token]
            self._change(own[MAX_PER_TOKEN - 1 :], new)
        return new, secret

    def end(self, session: Session) -> None:
        with self._lock:
            self._change([session])

    def end_old(self) -> None:
        """Closes their websockets, and leaves nothing that a clock could bring back."""
        with self._lock:
            expiry = CLOCK.expiry(LIFETIME_S)
            if old := [each for each in self._sessions.values() if not self._is_live(each, expiry)]:
                self._change(old)

    def _change(self, ended: Collection[Session], new: Session | None = None) -> None:
        gone = {each.digest for each in ended}

        def write(db: sqlite3.Connection) -> None:
            db.executemany("DELETE FROM sessions WHERE digest = ?", [[each] for each in gone])
            if new:
                db.execute(
                    "INSERT INTO sessions VALUES (?, ?, ?, ?, ?)",
                    [new.digest, new.token, self._seal(new), new.origin, new.expires_us],
                )

        self._database.write(write)
        kept = {key: each for key, each in self._sessions.items() if key not in gone}
        self._sessions = kept | ({new.digest: new} if new else {})
        if gone:
            self._keyring.bell.ring()

    def _is_live(self, session: Session, expiry: Expiry) -> bool:
        has_token = not session.token or self._keyring.find(session.token) is not None
        return has_token and session.expires_us / 1e6 - LIFETIME_S not in expiry

    def _seal(self, session: Session) -> bytes:
        return hmac.digest(self._key, session.digest, "sha256")
