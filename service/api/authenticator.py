"""Turns a token or a cookie into a grant, and says when the grant has ended.

A cookie counts only in the console's own requests. `SameSite` alone would not do: to a browser,
all ports of a host are one site. Nor would comparing `Origin` with `Host`, which proxies rewrite.
So a session keeps the origin that signed in.
"""

import asyncio
import re
from collections import deque
from dataclasses import dataclass
from hashlib import sha256
from hmac import compare_digest

from prometheus_client import CollectorRegistry, Counter
from starlette.requests import HTTPConnection
from starlette.responses import Response

from oddframe.service.access.principal import METRICS, ROOT, Principal
from oddframe.service.access.throttle import Throttle
from oddframe.service.access.tokens import SessionRegistry, TokenRegistry, digest_of, holder_of
from oddframe.service.config.tokens import Tokens
from oddframe.service.runtime.errors import Forbidden, TooManyRequests, Unauthorized
from oddframe.service.store.tokens import Session

SHORT_TOKEN_CHARS = 16
NO_TOKEN = "the token is missing or wrong; send `Authorization: Bearer TOKEN`, or sign in"

_STALE_TOKENS = 64

CONSOLE_HEADER = "X-Oddframe-Console"
READING = ("GET", "HEAD")

_COOKIE = "oddframe_session"
_ORIGIN = re.compile(r"https?://[^/?#]{1,300}")


@dataclass(frozen=True, slots=True)
class Grant:
    """What a request was let in with. `token` is a named token's digest, or else empty."""

    who: Principal
    token: bytes = b""
    session: Session | None = None


class Authenticator:
    """Checks each request's token or cookie.

    A process without the API role has no database, so it knows only the configured tokens.
    """

    def __init__(
        self,
        tokens: Tokens,
        registry: CollectorRegistry,
        named: TokenRegistry | None = None,
        sessions: SessionRegistry | None = None,
    ) -> None:
        self._configured = ((digest_of(tokens.admin), ROOT), (digest_of(tokens.metrics), METRICS))
        self._guessable = min(len(tokens.admin), len(tokens.metrics)) < SHORT_TOKEN_CHARS
        self._named = named
        self._sessions = sessions
        self._throttle = Throttle()
        self._stale: deque[bytes] = deque(maxlen=_STALE_TOKENS)
        self._refused = Counter(
            "oddframe_tokens_refused", "Wrong or throttled tokens", ["cause"], registry=registry
        )
        for cause in ("wrong", "throttled"):
            self._refused.labels(cause)

    async def admit(self, connection: HTTPConnection) -> Grant:
        """Raises `Unauthorized`, `TooManyRequests` or `Forbidden`."""
        scheme, _, token = connection.headers.get("authorization", "").partition(" ")
        # Another scheme is a proxy's own login, which leaves the cookie to decide.
        if scheme.lower() != "bearer" or not (token := token.strip()):
            return self._by_cookie(connection)
        # A script that repeats a revoked token guesses nothing, and must not slow its neighbours.
        if (digest := digest_of(token)) in self._stale:
            self._refused.labels("wrong").inc()
            raise Unauthorized(NO_TOKEN)
        try:
            return await self.check(token, connection)
        except Unauthorized:
            self._stale.append(digest)
            raise

    async def check(self, token: str, connection: HTTPConnection) -> Grant:
        """A right token that is too long to guess always passes, so nobody can lock it out."""
        grant = self._by_token(digest_of(token))
        if grant and len(token) >= SHORT_TOKEN_CHARS:
            return grant
        address = connection.client.host if connection.client else ""
        wait_s = self._throttle.take(address)
        if wait_s and self._guessable:
            # The right one waits too: a quick answer would tell a guesser not to wait for the rest.
            await asyncio.sleep(wait_s)
        if grant and wait_s is not None:
            self._throttle.give_back(address)
            return grant
        if wait_s == 0:
            self._refused.labels("wrong").inc()
            raise Unauthorized(NO_TOKEN)
        self._refused.labels("throttled").inc()
        raise TooManyRequests("too many wrong tokens came from this address; wait a few seconds")

    def holds(self, grant: Grant) -> bool:
        """False once its session has ended, or its token is revoked or has other rights."""
        if grant.session and self._sessions and not self._sessions.find(grant.session.digest):
            return False
        if not (grant.token and self._named):
            return True
        named = self._named.find(grant.token)
        return named is not None and holder_of(named) == grant.who

    async def until_ended(self, grant: Grant) -> None:
        if self._named is None:
            return await asyncio.Future()
        with self._named.signal.listen() as news:
            while self.holds(grant):
                await news.wait()
                news.clear()

    def _by_token(self, digest: bytes) -> Grant | None:
        for configured, who in self._configured:
            if compare_digest(digest, configured):
                return Grant(who)
        named = self._named.find(digest) if self._named else None
        return Grant(holder_of(named), digest) if named else None

    def _by_cookie(self, connection: HTTPConnection) -> Grant:
        origin = page_origin(connection)
        for secret in (v for name, v in connection.cookies.items() if name.startswith(_COOKIE)):
            session = self._sessions.find(digest_of(secret)) if self._sessions else None
            if session is None or origin not in (None, session.origin):
                continue
            forbid_forgery(connection)
            if grant := self._by_token(session.token) if session.token else Grant(ROOT):
                return Grant(grant.who, grant.token, session)
        raise Unauthorized(NO_TOKEN)


def page_origin(connection: HTTPConnection) -> str | None:
    """Browsers give `Origin` with every websocket and change, and `Referer` with most reads."""
    if (origin := connection.headers.get("origin")) is not None:
        return origin
    match = _ORIGIN.match(connection.headers.get("referer", ""))
    return match[0] if match else None


def signing_origin(connection: HTTPConnection) -> str:
    """Refuses a sign-in by another page, which would put its own name on the guard's verdicts."""
    if (origin := connection.headers.get("origin")) is None:
        return f"{connection.scope['scheme']}://{connection.headers.get('host', '')[:300]}"
    forbid_forgery(connection)
    if not _ORIGIN.fullmatch(origin):
        raise Forbidden("this page has no origin; open the console by its own address")
    return origin


def forbid_forgery(connection: HTTPConnection) -> None:
    if connection.headers.get("sec-fetch-site") in ("same-site", "cross-site"):
        raise Forbidden("another page made this request; only the console may use its cookie")
    # Another page can add a header only after a CORS preflight, and none is ever granted.
    changes = connection.scope.get("method", "GET") not in READING
    if changes and connection.headers.get(CONSOLE_HEADER) != "1":
        raise Forbidden(f"a change from a browser needs the header `{CONSOLE_HEADER}: 1`")


def set_cookie(response: Response, origin: str, secret: str, lifetime_s: int) -> None:
    """Named after the origin, or two services on one host would sign each other's users out."""
    response.set_cookie(
        f"{_COOKIE}_{sha256(origin.encode()).hexdigest()[:8]}",
        secret,
        max_age=lifetime_s,
        secure=origin.startswith("https:"),
        httponly=True,
        samesite="strict",
    )
