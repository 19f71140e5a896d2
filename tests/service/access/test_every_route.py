"""Walks the application's own list of routes, so that one added later is checked too."""

import re

import pytest
from fastapi import APIRouter
from fastapi.routing import iter_route_contexts
from prometheus_client import CollectorRegistry
from websockets.exceptions import InvalidStatus

from oddframe.service import app as application
from oddframe.service.api.auth import Who
from oddframe.service.api.process_routes import WITHHELD
from oddframe.service.runtime.roles import Readiness
from support.api import AUTH, TOKENS, event, receive, running_api, serving
from support.site import CAMERAS, clip_of, furnished_api

V1 = "/api/v1"
PUBLIC = {
    *(("GET", path) for path in ("/", "/static/{name}", "/docs", "/openapi.json")),
    *(("GET", "/healthz"), ("GET", "/readyz"), ("POST", f"{V1}/session")),
    *((method, "/acknowledge/{token}") for method in ("GET", "POST")),
}
# A route that is in none of these sets must be for admins only.
OWN = {("GET", f"{V1}/session"), ("DELETE", f"{V1}/session")}
LISTS = {("GET", "/metrics")} | {
    ("GET", f"{V1}/{path}")
    for path in ("cameras", "alerts", "wall", "search", "mute", "arming", "review/changes")
}
LISTS |= {("GET", f"{V1}/{path}") for path in ("report", "report.csv", "review/rules")}
SINGLES = {
    ("GET", f"{V1}/{path}")
    for path in (
        *(
            f"cameras/{{id}}{end}"
            for end in ("", "/scores", "/picture.jpg", "/timeline", "/tuning", "/live", "/hours")
        ),
        *(f"alerts/{{id}}{end}" for end in ("", "/snapshot.jpg", "/clip", "/clip.mp4", "/tracks")),
        "cameras/{id}/false-alerts",
        "alerts/{id}/handover.zip",
        "search/thumbnails/{camera}/{clip}.jpg",
    )
}
SOCKETS = {("WS", f"{V1}/ws/{feed}") for feed in ("alerts", "reviews", "scores")}
# These name a hidden camera's alert among the refused, as they do an absent one.
SEVERAL = {("POST", f"{V1}/review/{path}") for path in ("verdicts", "undo")}
REVIEWING = {
    (method, f"{V1}/{path}")
    for method in ("PUT", "DELETE")
    for path in ("alerts/{id}/verdict", "alerts/{id}/protected", "mute")
} | {("POST", f"{V1}/arming"), ("POST", f"{V1}/alerts/{{id}}/notes")}
REVIEWING.add(("PUT", f"{V1}/alerts/{{id}}/acknowledged"))
VIEWING = OWN | LISTS | SINGLES | SOCKETS | {("WS", f"{V1}/ws/cameras/{{id}}/live")}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with furnished_api(tmp_path_factory.mktemp("site")) as api:
        for camera in CAMERAS:
            for route in (("PUT", f"{V1}/mute"), ("PUT", f"{V1}/alerts/{{id}}/verdict")):
                assert ask(api, route, AUTH, camera).is_success
        yield api


@pytest.fixture(scope="module")
def routes(site):
    found = set()
    for route in iter_route_contexts(site.app.routes):
        path = route.path_format or route.starlette_route.path_format
        found |= {(method, path) for method in route.methods or ["WS"] if method != "HEAD"}
    assert found >= PUBLIC | VIEWING | REVIEWING | SEVERAL
    return sorted(found)


@pytest.fixture(scope="module")
def guard(site):
    return site.token("guard", may_review=True, cameras=["yard"])


def ask(api, route, headers, camera="yard", **query):
    """A well-formed request about `camera`, if the route is one that viewers may use."""
    method, path = route
    values = {"id": f"{camera}-alert" if "/alerts/" in path else camera, "camera": camera}
    if "{clip}" in path:
        values["clip"] = clip_of(api, camera if camera in CAMERAS else "vault")
    url = re.sub(r"{(\w+)}", lambda name: values.get(name[1], "index.html"), path)
    body = {"value": "real"} if "verdict" in path else {"note": "seen"} if "notes" in path else {}
    if path.endswith("/mute") and method != "GET":
        body, query = {"minutes": 60, "camera": camera}, {"camera": camera}
    if route in SEVERAL:
        body["alerts"] = [f"{camera}-alert"]
    if path.endswith("/arming"):
        body = {"action": "arm", "camera": camera}
    query = {"q": "box", "after": 0, **query}
    return api.ask(method, url, headers, params=query, json=None if method == "GET" else body)


def status(api, route, headers):
    if route[0] != "WS":
        return ask(api, route, headers).status_code
    try:
        with api.websocket(route[1].removeprefix(f"{V1}/ws/").replace("{id}", "yard"), headers):
            return 101
    except InvalidStatus as error:
        return error.response.status_code


def test_without_a_token_only_the_public_routes_answer(site, routes):
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Cookie": "oddframe_session=x"}):
        assert {route for route in routes if status(site, route, headers) != 401} == PUBLIC
    metrics = {"Authorization": f"Bearer {TOKENS.metrics}"}
    opened = {route for route in routes if status(site, route, metrics) != 401}
    assert opened == PUBLIC | {("GET", "/metrics")}
    for route in PUBLIC:
        assert "vault" not in ask(site, route, {}).text


def test_every_reply_carries_the_security_headers(site, routes):
    for route in (route for route in routes if route[0] == "GET"):
        for headers in (ask(site, route, who).headers for who in ({}, AUTH)):
            assert "default-src 'none'" in headers["Content-Security-Policy"], route
            assert "unsafe" not in headers["Content-Security-Policy"], route
            assert headers["Cross-Origin-Resource-Policy"] == "same-origin"
            assert route in PUBLIC or re.search("no-store|private", headers["Cache-Control"])
    page = site.http.get("/docs").text
    assert f"{V1}/alerts/{{id}}/verdict" in page
    assert not re.search(r"<script|<link|src=|href=\"(?!#|openapi.json)", page)


def test_a_viewer_only_looks_and_a_reviewer_only_reviews(site, routes):
    before = site.everything(f"{V1}/audit")
    viewer = site.token("viewer")
    assert {route for route in routes if status(site, route, viewer) != 403} == PUBLIC | VIEWING
    handover, _, *earlier = site.everything(f"{V1}/audit")
    assert (handover["action"], earlier) == ("alert.handover", before)

    reviewer = site.token("reviewer", may_review=True)
    opened = {route for route in routes if status(site, route, reviewer) != 403}
    assert opened == PUBLIC | VIEWING | REVIEWING | SEVERAL


def test_a_hidden_camera_looks_like_one_that_does_not_exist(site, guard):
    for route in sorted(SINGLES | REVIEWING, reverse=True):
        hidden, absent = (ask(site, route, guard, camera) for camera in ("vault", "nowhere"))
        assert (hidden.status_code, hidden.text) == (404, absent.text), route
        assert ask(site, route, guard).is_success, route
        assert route in REVIEWING or ask(site, route, AUTH, "vault").is_success, route
    for route in sorted(route for route in REVIEWING if route[0] == "PUT"):
        ask(site, route, guard)

    assert site.ask("PUT", f"{V1}/mute", guard, json={"minutes": 1}).is_client_error
    assert site.ask("DELETE", f"{V1}/mute", guard).is_client_error
    log = site.everything(f"{V1}/audit", who="guard")
    assert {each["camera"] for each in log} == {"yard"}
    # The alert's verdict had acknowledged it already.
    assert len({each["action"] for each in log}) >= len(REVIEWING) - 1


def test_lists_leave_out_a_hidden_camera_under_any_filter(site, guard):
    for route in LISTS:
        assert "vault" in ask(site, route, AUTH).text, route
        own = ask(site, route, guard).text
        assert ("yard" in own, "vault" in own) == (True, False), route
        for name, value in (("camera", "{}"), ("like", "{}-alert"), ("cursor", "{}")):
            hidden, absent = (
                ask(site, route, guard, **{name: value.format(id), "q": "box" * (name != "like")})
                for id in ("vault", "vaulu")
            )
            assert (hidden.status_code, hidden.text) == (absent.status_code, absent.text), route
    alike = ask(site, ("GET", f"{V1}/search"), guard, q="", like="yard-alert").json()["items"]
    assert {each["camera"] for each in alike} == {"yard"}


@pytest.mark.parametrize("stream", sorted(path.rpartition("/")[2] for _, path in SOCKETS))
def test_websockets_leave_out_a_hidden_camera(site, guard, stream):
    with site.websocket(f"{stream}?after=0&camera=vault", guard) as silent:
        for number, query in enumerate(("after=0", "camera=vault&camera=yard", "camera=")):
            with site.websocket(f"{stream}?{query}", guard) as socket:
                mark = f"{stream}{number}"
                site.bus.streams.put_scores(
                    [site.clock.score(camera=c, label=mark) for c in CAMERAS[::-1]]
                )
                site.commit(*(event(c + mark, camera=c, label=mark) for c in CAMERAS[::-1]))
                for camera in CAMERAS[::-1]:
                    site.http.put(f"{V1}/alerts/{camera}{mark}/acknowledged").raise_for_status()
                while (message := receive(socket)[0])["label"] != mark:
                    assert message["camera"] == "yard"
                assert message["camera"] == "yard"
        with pytest.raises(TimeoutError):
            silent.recv(0.05)


def test_readiness_names_a_camera_only_to_those_who_see_it(site, guard, monkeypatch):
    problems = ["no backbone", "camera yard: x", "no masks for vault.", "camera removed: x"]
    problems.append("the receiver phone lists valut, which is no camera; check its spelling")
    monkeypatch.setattr(site.role, "readiness", lambda: Readiness(True, tuple(problems)))

    def told(http, headers):
        return http.get("/readyz", headers={"Authorization": ""} | headers).json()["problems"]

    assert told(site.http, AUTH) == problems
    assert told(site.http, guard) == [*problems[:2], WITHHELD]
    assert told(site.http, {}) == [problems[0], WITHHELD]

    roles = {"inference": site.role}
    worker = application.create_app(TOKENS, CollectorRegistry(), roles, None, lambda: CAMERAS)
    with serving(worker) as (http, _):
        assert told(http, {"Authorization": f"Bearer {TOKENS.metrics}"}) == problems
        assert told(http, guard) == [problems[0], WITHHELD]
        assert http.get("/metrics", headers=guard).status_code == 401


def test_a_new_route_is_closed_until_it_opens_itself(tmp_path, monkeypatch):
    router = APIRouter()
    router.get("/forgetful")(lambda: None)

    @router.api_route("/named", methods=["GET", "POST"])
    def named(who: Who):
        return who.name

    monkeypatch.setattr(application, "wall_routes", lambda *_: router)
    with running_api(tmp_path) as api:
        viewer = api.token("viewer", may_review=True)
        asked = [("GET", "forgetful"), ("POST", "named"), ("GET", "named")]
        assert [api.ask(m, f"{V1}/{p}", viewer).status_code for m, p in asked] == [403, 403, 200]
