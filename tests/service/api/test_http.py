import json
import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client import CollectorRegistry
from websockets.exceptions import InvalidStatus

from oddframe.service.api.application import MAX_BODY_BYTES
from oddframe.service.app import create_app
from oddframe.service.runtime.roles import Readiness
from support.api import TOKENS, at, event, running_api, score, serving
from support.programs import wait_for

SCORES = "/api/v1/cameras/yard/scores"
ALERTS = "/api/v1/alerts"
JSON = {"Content-Type": "application/json"}


def test_the_document_says_which_routes_need_a_token(api):
    for path, operations in api.get("/openapi.json")["paths"].items():
        for method, operation in operations.items():
            reply = api.ask(method, re.sub(r"{\w+}", "1", path))
            documented = operation["responses"][str(reply.status_code)]["content"]
            assert reply.headers["Content-Type"].partition(";")[0] in documented
            assert ("security" in operation) == (reply.status_code == 401), (method, path)


def test_the_document_is_serialised_once(api):
    first = api.ask("GET", "/openapi.json")
    api.app.openapi()["info"]["title"] = "changed"

    assert first.headers["Content-Type"] == "application/json"
    assert first.json()["info"]["title"] == "oddframe"
    assert api.ask("GET", "/openapi.json").content == first.content
    assert api.ask("HEAD", "/openapi.json").status_code == 200


def test_only_a_bearer_header_carries_the_token(api):
    for header in (b"Bearer", b"Bearer \xff", b"Basic admin-token", b"Bearer metrics-token"):
        assert api.http.get(ALERTS, headers={"Authorization": header}).status_code == 401
        with pytest.raises(InvalidStatus, match="401"):
            api.websocket("alerts", {"Authorization": header.decode(errors="ignore").strip()})

    assert api.http.get("/metrics", headers={"Authorization": "bearer admin-token"}).is_success


def test_a_worker_serves_only_its_health_and_metrics():
    class Loading:
        def readiness(self):
            return Readiness(False, ("loading the backbone",))

    with serving(create_app(TOKENS, CollectorRegistry(), {"inference": Loading()}, None)) as served:
        paths = ("/healthz", "/readyz", "/metrics", ALERTS, "/docs", "/openapi.json")
        replies = [served[0].get(path) for path in paths]

    assert [reply.status_code for reply in replies] == [200, 503, 200, 404, 404, 404]
    assert replies[1].json()["problems"] == ["loading the backbone"]


def test_score_history_has_holes_filters_and_survives_a_restart_but_not_old_age(tmp_path):
    now = datetime.now(UTC).replace(microsecond=0)
    starts = [now - timedelta(seconds=s) for s in (3 * 86400, 60, 58, 20, 18)]
    with running_api(tmp_path) as api:
        api.bus.streams.put_scores([score(now, score=float("nan"))])
        api.bus.streams.put_scores(
            [score(s, detector=d) for s in starts for d in ("scene", "events")]
        )
        wait_for(lambda: api.metric("score_history_dropped_total", cause="invalid"))
    # With no record of the clock, the stored stamps are believed.
    with closing(sqlite3.connect(tmp_path / "oddframe.db")) as db, db:
        db.execute("DELETE FROM clock")

    with running_api(tmp_path, score_retention_days=2) as api:
        wait_for(lambda: len(api.everything(SCORES, limit=3)) == 8)
        # Typed into a URL as it is, with the offset's + unescaped.
        query = f"since={starts[2].isoformat()}&until={starts[4].isoformat()}&detector=events"
        items = api.http.get(f"{SCORES}?{query}&order=oldest").json()["items"]
        assert api.http.get("/api/v1/cameras/nobody/scores").status_code == 404

    assert [item["start"] for item in items] == [f"{s:%Y-%m-%dT%H:%M:%S}Z" for s in starts[2:4]]
    assert {item["detector"] for item in items} == {"events"}


def test_alerts_are_listed_filtered_and_have_their_pictures(api):
    api.commit(
        event("a", start=at(1), jpeg=b"\xff\xd8picture"),
        event("b", start=at(2), kind="tamper"),
        event("c", 1, closed=True, start=at(3), camera="door"),
    )

    def ids(**filters):
        return "".join(alert["id"] for alert in api.everything(ALERTS, limit=1, **filters))

    assert [ids(), ids(order="oldest"), ids(camera="yard"), ids(kind="tamper")] == [
        *("cba", "abc", "ba", "b")
    ]
    assert ids(state="closed") == "c"
    assert ids(since="2026-05-04T14:00:02+02:00", until="2026-05-04T12:00:03Z") == "b"
    picture = api.http.get(api.get(f"{ALERTS}/a")["snapshot_url"])
    assert (picture.headers["Content-Type"], picture.content) == ("image/jpeg", b"\xff\xd8picture")
    for path in ("b/snapshot.jpg", "z/snapshot.jpg", "z"):
        assert api.http.get(f"{ALERTS}/{path}").status_code == 404
    assert api.metric("alerts_total", camera="yard", kind="anomaly") == 1


def test_odd_parameters_are_answered_or_refused(api):
    api.commit(event("a"))
    values = [
        *("", "%00", "%ED%A0%80", "%FF", "-1", "0", "1e400", "nan", "9" * 19, "9" * 5000, "'--"),
        *("9" * 18 + "_" + "9" * 18, "-" + "9" * 18 + "_0", "9" * 19 + "_1", "1_%D9%A1"),
        *("0001-01-01T00:00:00%2B23:59", "9999-12-31T23:59:60Z", "9999-12-31T23:59:59-23:59"),
        "0000-01-01T00:00:00Z",
    ]
    names = ("since", "until", "limit", "cursor", "camera", "detector", "kind")
    for value in values:
        urls = [f"{path}?{name}={value}" for path in (ALERTS, SCORES) for name in names]
        urls += [f"{ALERTS}/x{value}", f"{ALERTS}/x{value}/snapshot.jpg"]
        urls += [f"/api/v1/cameras{rest}" for rest in (f"?cursor={value}", f"/x{value}/scores")]
        for url in urls:
            assert api.http.get(url).status_code in (200, 404, 422), url

    for query, advice in [
        ("since=2026-05-04T12:00:00", "no zone"),
        ("limit=1001", "1000"),
        ("cursor=abc", "`next`"),
        ("since=2027-01-01T00:00:00Z&until=2026-01-01T00:00:00Z", "swap"),
    ]:
        assert advice in api.http.get(f"{ALERTS}?{query}").json()["detail"]


def test_odd_bodies_are_refused_with_one_line(api):
    good = {"id": "door", "url": "rtsp://door.test/", "username": "me"}
    bodies = [b"", b"{", b"[]", b"null", b"\xff\xfe\xfd", b"[" * 50_000, b"9" * 5000]
    for odd in ("a\ud800", "a\x00", 10**400, float("nan"), True):
        wrongs = [{name: odd} for name in ("id", "url", "username", "password", "name")]
        wrongs += [{"prompts": [odd]}, {"detectors": [odd]}, {str(odd): 1}]
        wrongs += [{"thresholds": {str(odd): 0.5}}, {"thresholds": {"scene": odd}}]
        bodies += [json.dumps(good | wrong).encode() for wrong in wrongs]

    for body in bodies:
        reply = api.http.post("/api/v1/cameras", content=body, headers=JSON)
        assert reply.status_code in (400, 422), body[:100]
        assert re.fullmatch(r".{1,300}", reply.json()["detail"])

    as_a_form = api.http.post("/api/v1/cameras", content=json.dumps(good))
    assert "application/json" in as_a_form.json()["detail"]
    padded = json.dumps(good).encode() + b" " * MAX_BODY_BYTES
    for content in (padded, iter([padded])):
        reply = api.http.post("/api/v1/cameras", content=content, headers=JSON)
        assert reply.status_code == 413
    assert [camera["id"] for camera in api.everything("/api/v1/cameras")] == ["yard"]
