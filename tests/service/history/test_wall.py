import pytest

from oddframe.service.bus.messages import DetectorReport, InferenceReport, IngestReport
from oddframe.service.config.camera import Camera
from support.api import event, running_api
from support.programs import wait_for

IDS = ("calm", "covered", "dead", "fight", "lively", "new")
REFUSED = "10.1.2.3 refused the connection on port 554"


@pytest.fixture
def api(tmp_path):
    cameras = {id: Camera(id=id, url=f"rtsp://10.1.2.3/{id}", name=id.title()) for id in IDS}
    with running_api(tmp_path, cameras=cameras) as api:
        learning = DetectorReport(name="scene", status="learning", progress=0.4)
        api.bus.streams.put_reports(
            [IngestReport(camera=id, status="online") for id in IDS if id != "dead"]
            + [
                IngestReport(camera="dead", status="offline", detail=REFUSED),
                InferenceReport(camera="covered", detectors=(), tamper="covered"),
                InferenceReport(camera="new", detectors=(learning,)),
            ]
        )
        wait_for(lambda: tiles(api)["covered"]["tamper"])
        yield api


def tiles(api):
    return {tile["id"]: tile for tile in api.get("/api/v1/wall")["items"]}


def test_the_wall_puts_the_unusual_first_and_never_shows_a_blind_camera_as_calm(api):
    score = api.clock.score
    api.bus.streams.put_scores(
        [
            score(camera="calm", score=0.1),
            score(camera="calm", detector="trial", score=0.9, shadow=True),
            score(camera="covered", score=0.0),
            score(camera="fight", score=0.2),
            score(camera="lively", score=0.1),
            score(camera="lively", detector="events", score=0.4999),
            score(camera="new", score=0.15, learning=True),
        ]
    )
    api.commit(event("a", camera="fight"))
    wall = wait_for(lambda: (t := tiles(api))["new"]["unusual"] and t["fight"]["alert"] and t)

    assert list(wall) == ["fight", "covered", "dead", "lively", "new", "calm"]
    assert [tile["unusual"] for tile in wall.values()] == [0.4, None, None, 0.99, 0.3, 0.2]
    assert [tile["trace"][-1] for tile in wall.values()] == [0.4, None, None, 0.99, 0.3, 0.2]
    stale = {id: (tile["scores_stale"], tile["picture_stale"]) for id, tile in wall.items()}
    assert [stale[id] for id in IDS[:3]] == [(False, False), (True, False), (True, True)]
    assert (wall["new"]["learning"], wall["calm"]["learning"]) == (0.4, None)
    assert (wall["fight"]["alert"]["id"], wall["dead"]["detail"]) == ("a", REFUSED)

    api.commit(event("a", 1, closed=True, camera="fight"))
    wait_for(lambda: tiles(api)["fight"]["alert"] is None)
    api.clock.now_s += 30
    calm = tiles(api)["calm"]
    assert (calm["scores_stale"], calm["picture_stale"], calm["unusual"]) == (True, True, None)
    assert (calm["trace"][-4:], calm["trace"].count(0.2)) == ([None] * 4, 1)


def test_a_trace_has_holes_only_where_nothing_was_scored(api):
    ages_s = [n * 1.6 for n in range(250) if not 100 < n * 1.6 < 160]
    api.bus.streams.put_scores(
        [api.clock.score(age_s, camera="calm") for age_s in reversed(ages_s)]
    )

    trace = wait_for(lambda: (trace := tiles(api)["calm"]["trace"])[-1] and trace)

    holes = [place for place, value in enumerate(trace) if value is None]
    assert len(trace) == 60
    assert len(holes) in (11, 12)
    assert holes == list(range(holes[0], holes[-1] + 1))


def test_a_viewer_sees_only_chosen_cameras_and_no_address(api):
    made = api.http.post("/api/v1/tokens", json={"name": "guard", "cameras": ["dead"]})
    viewer = {"Authorization": f"Bearer {made.json()['token']}"}
    api.bus.streams.put_scores([api.clock.score(camera="calm")])
    wait_for(lambda: api.role.scores.knows("calm"))

    def ask(path, method="GET", **options):
        return api.http.request(method, f"/api/v1/{path}", headers=viewer, **options)

    for path in ("wall", "cameras"):
        assert [each["id"] for each in ask(path).json()["items"]] == ["dead"]
        assert "10.1.2.3" not in ask(path).text
    assert ask("cameras/dead").json()["url"] is None
    for route in ("", "/scores", "/timeline", "/tuning", "/picture.jpg"):
        hidden, absent = ask(f"cameras/calm{route}"), api.http.get(f"/api/v1/cameras/none{route}")
        assert (hidden.status_code, hidden.text) == (404, absent.text)
    for method, path in (
        ("GET", "cameras/dead/preview"),
        ("PATCH", "cameras/dead/tuning"),
        ("DELETE", "cameras/dead/tuning"),
        ("POST", "cameras/dead/reset"),
        ("POST", "probe"),
    ):
        assert ask(path, method, json={"url": "demo:"}).status_code == 403


def test_an_offline_alert_names_no_address_and_admins_still_see_the_cause(api):
    def offline_alerts():
        api.clock.now_s += 0.5
        return api.get("/api/v1/alerts?camera=dead&kind=offline")["items"]

    [alert] = wait_for(offline_alerts)

    assert alert["reason"] == "the camera refused the connection"
    assert "10.1.2.3" not in api.ask("GET", "/api/v1/alerts", api.token("guard")).text
    assert api.get("/api/v1/cameras/dead")["detail"] == REFUSED


def test_an_open_false_alarm_does_not_outrank_a_blind_camera(api):
    api.commit(event("a", camera="fight"))
    wait_for(lambda: next(iter(tiles(api))) == "fight")

    api.http.put("/api/v1/alerts/a/verdict", json={"value": "false_alarm"}).raise_for_status()

    wait_for(lambda: tiles(api)["fight"]["alert"]["false_alarm"])
    assert list(tiles(api))[:2] == ["covered", "dead"]
