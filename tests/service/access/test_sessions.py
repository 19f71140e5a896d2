import random
from http.cookies import SimpleCookie

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from oddframe.service.access import throttle
from oddframe.service.access.tokens import SESSION_LIFETIME_S
from oddframe.service.config.tokens import Tokens
from oddframe.service.runtime.clock import CLOCK, Expiry
from support.api import TOKENS, running_api

ROUTE = "/api/v1/session"
# What a browser says behind a proxy, whose `Host` is another.
PAGE = "https://video.test"
CONSOLE = {"Origin": PAGE, "X-Oddframe-Console": "1"}


def sign_in(api, token=TOKENS.admin, headers=CONSOLE):
    return api.ask("POST", ROUTE, headers, json={"token": token})


def cookie(api, token=TOKENS.admin):
    return {"Cookie": sign_in(api, token).headers["Set-Cookie"].partition(";")[0]}


def secret(headers):
    return headers["Authorization"].removeprefix("Bearer ")


def status(api, headers):
    return api.ask("GET", ROUTE, headers).status_code


def test_the_cookie_is_hidden_from_scripts_and_secure_under_https(api):
    def attributes(headers):
        reply = sign_in(api, f" {TOKENS.admin}\n", headers)
        [(name, morsel)] = SimpleCookie(reply.headers["Set-Cookie"]).items()
        assert (morsel["httponly"], morsel["samesite"]) == (True, "strict")
        assert 0 < int(morsel["max-age"]) <= SESSION_LIFETIME_S
        assert TOKENS.admin not in morsel.value + reply.text
        return name, bool(morsel["secure"])

    cases = [CONSOLE, {"X-Forwarded-Proto": "https"}, {}, CONSOLE | {"Origin": "http://video.test"}]
    names, secure = zip(*map(attributes, cases), strict=True)
    assert (len(set(names)), secure) == (4, (True, True, False, False))
    assert [sign_in(api, token).status_code for token in ("", "no", TOKENS.metrics)] == [401] * 3


def test_only_the_page_that_signed_in_can_use_the_cookie(api):
    jar = cookie(api)

    def change(headers):
        return api.ask("POST", "/api/v1/tokens", jar | headers, json={"name": "new"}).status_code

    for other in ("https://video.test:8443", "http://video.test", "https://a.video.test", "null"):
        assert change(CONSOLE | {"Origin": other}) == 401
        with pytest.raises(InvalidStatus, match="401"):
            api.websocket("alerts", jar, origin=other)
    assert [change({}), change({"Origin": PAGE})] == [403, 403]
    assert status(api, jar | {"Referer": "https://video.test:8443/"}) == 401
    assert status(api, jar | {"Sec-Fetch-Site": "same-site"}) == 403
    assert sign_in(api, headers={"Origin": "https://other.test"}).status_code == 403
    preflight = api.ask("OPTIONS", ROUTE, {"Origin": PAGE, "Access-Control-Request-Method": "POST"})
    assert "Access-Control-Allow-Origin" not in preflight.headers

    assert change(CONSOLE | {"Sec-Fetch-Site": "same-origin"}) == 201
    assert status(api, jar | {"Referer": f"{PAGE}/?a=b", "Authorization": "Basic cHJveHk="}) == 200
    with api.websocket("alerts", jar, origin=PAGE):
        pass


@pytest.mark.parametrize("how", ["sign out", "revoke", "expire", "crowd out"])
def test_a_session_ends_with_its_websockets(api, monkeypatch, how):
    token, other = secret(api.token("guard")), cookie(api)
    monkeypatch.setattr("oddframe.service.access.tokens.MAX_SESSIONS_PER_TOKEN", 1)
    jar = cookie(api, token)

    with api.websocket("alerts", jar, origin=PAGE) as socket:
        if how == "sign out":
            assert "Max-Age=0" in api.ask("DELETE", ROUTE, jar | CONSOLE).headers["Set-Cookie"]
        elif how == "revoke":
            api.http.delete("/api/v1/tokens/guard")
            api.token("guard")
        elif how == "crowd out":
            cookie(api, token)
        else:
            between_s = CLOCK.now()
            other = cookie(api)
            monkeypatch.setattr(CLOCK, "expiry", lambda _: Expiry(between_s))
            api.role.access.loops[0].wake()
        with pytest.raises(ConnectionClosed, match="1008"):
            socket.recv(30)

    assert (status(api, jar), status(api, other)) == (401, 200)


def test_sessions_survive_a_restart_but_not_another_root_token(tmp_path):
    with running_api(tmp_path) as api:
        guard = api.token("guard")
        jars = [cookie(api), cookie(api, secret(guard)), cookie(api)]
        api.ask("DELETE", ROUTE, jars[2] | CONSOLE)
    stored = (tmp_path / "oddframe.db").read_bytes()
    assert not [jar for jar in jars if jar["Cookie"][-32:].encode() in stored]

    for tokens, expected in [
        (TOKENS, [200, 200, 401, 200]),
        (Tokens("another", TOKENS.metrics), [401, 401, 401, 200]),
        (TOKENS, [401, 401, 401, 200]),
    ]:
        with running_api(tmp_path, tokens) as api:
            assert [status(api, headers) for headers in (*jars, guard)] == expected


def test_a_guesser_is_refused_and_locks_nobody_out(tmp_path, monkeypatch):
    monkeypatch.setattr(throttle, "TURN_S", 1000)
    with running_api(tmp_path, Tokens("short", "m" * 16)) as api:
        guard, jar = api.token("guard"), cookie(api, "short")
        stale = [status(api, {"Authorization": "Bearer revoked"}) for _ in range(20)]
        guesses = [sign_in(api, "guess").status_code for _ in range(throttle.BURST)]
        assert (stale, guesses) == ([401] * 20, [401] * (throttle.BURST - 1) + [429])
        # No other way in may tell a right guess from a wrong one.
        assert sign_in(api, "short").status_code == 429
        assert [status(api, {"Authorization": f"Bearer {t}"}) for t in ("x", "short")] == [429] * 2

        assert sign_in(api, secret(guard)).status_code == 200
        assert (status(api, guard), status(api, jar)) == (200, 200)
        assert sign_in(api, "short", {"X-Forwarded-For": "192.0.2.7"}).status_code == 200
        assert api.metric("tokens_refused_total", cause="throttled") == 4


@pytest.mark.parametrize("seed", range(5))
def test_turns_keep_to_their_rate_and_come_back_once_the_guessing_stops(seed):
    chance, now_s, turns = random.Random(seed), 0.0, []
    limiter = throttle.Throttle(lambda: now_s)
    for number in range(500):
        now_s += chance.choice([0, 0, 0.01, 0.3])
        if (wait_s := limiter.take(f"2001:db8::{number:x}")) is not None:
            turns.append(now_s + wait_s)
            assert wait_s <= throttle.MAX_WAIT_S

    assert throttle.BURST < len(turns) <= throttle.BURST + max(turns) / throttle.TURN_S + 1e-6
    assert limiter.take("2001:db8:1::1") == 0
    now_s += throttle.TURN_S
    assert limiter.take("2001:db8::1") is not None
