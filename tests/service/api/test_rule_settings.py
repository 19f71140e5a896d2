from support.api import running_api

CAMERAS = "/api/v1/cameras"
SETTINGS = {
    "group": "Außen Süd",
    "timezone": "europe/berlin",
    "armed": [{"days": "mon-fri", "from": "18:00", "to": "07:00"}, {"days": "weekends"}],
    "exit_delay_s": 10,
    "entry_delay_s": 20,
    "usual_hours": False,
    "zones": {"gate": [0.1, 0.4, 0.5, 1]},
    "lines": {"exit": [[0.2, 0.9], [0.2, 0.5]]},
    "rules": {
        "loitering": {"object": "person", "zone": "gate", "for_s": 60},
        "wrong-way": {"object": ["vehicle"], "line": "exit", "toward": "left", "when": "armed"},
    },
}


def settings(camera):
    return {key: camera[key] for key in SETTINGS}


def test_they_are_taken_back_as_given_and_outlast_a_restart_and_a_reset_of_tuning(tmp_path):
    with running_api(tmp_path) as api:
        added = api.http.post(CAMERAS, json={"id": "door", "url": "demo:", **SETTINGS}).json()
        assert added["armed"][1] == {"days": ["sat", "sun"], "from": "00:00", "to": "24:00"}
        assert added["rules"]["loitering"]["object"] == ["person"]
        assert api.http.patch(f"{CAMERAS}/door", json=settings(added)).json() == added
        api.http.delete(f"{CAMERAS}/door/tuning")

    with running_api(tmp_path) as api:
        assert settings(api.get(f"{CAMERAS}/door")) == settings(added)
        sent = api.role.cameras()[0].pipeline_settings()
        assert [rule.place for rule in sent.rules] == ["gate", "exit"]


def test_they_are_laid_over_a_camera_of_the_file_and_null_takes_them_off(api):
    before = api.get(f"{CAMERAS}/yard")
    changed = api.http.patch(f"{CAMERAS}/yard", json=SETTINGS).json()
    assert set(changed["overridden"]) == set(SETTINGS)
    assert changed["version"] != before["version"]
    assert api.get(f"{CAMERAS}/yard/tuning")["overridden"] == []

    fewer = api.http.patch(f"{CAMERAS}/yard", json={"rules": {}, "armed": []}).json()
    assert (fewer["rules"], fewer["armed"]) == ({}, [])
    assert api.get("/api/v1/arming")["site"]["state"] == "disarmed"
    assert api.http.patch(f"{CAMERAS}/yard", json=dict.fromkeys(SETTINGS)).json() == before


def rule(**fields):
    return {"rules": {"r": {"object": "person", **fields}}}


def test_a_refusal_names_the_key_and_the_remedy_and_changes_nothing(api):
    before = api.http.patch(f"{CAMERAS}/yard", json=SETTINGS).json()
    for change, key, remedy in [
        (rule(zone="gait"), "rules.r.zone", "gate"),
        (rule(object="car"), "rules.r.object", "write vehicle"),
        (rule(line="exit", toward="up"), "rules.r.toward", "use left or right"),
        (rule(fors=3), "rules.r.fors", "for_s"),
        (rule(at_least=True), "rules", "a number"),
        ({"zones": {}}, "rules.loitering.zone", "add it"),
        ({"zones": {"a/b": [0, 0, 1, 1]}}, "zones.a/b", "fire-door"),
        ({"lines": {"exit": [[0, 0]]}}, "lines.exit", "two ends"),
        ({"timezone": None}, "armed", "timezone"),
        ({"timezone": "Berlin"}, "timezone", "Europe/Berlin"),
        ({"armed": [{"from": "18:00"}]}, "armed.0", "both"),
        ({"entry_delay_s": 601}, "entry_delay_s", "600"),
    ]:
        reply = api.http.patch(f"{CAMERAS}/yard", json=change)
        assert reply.status_code == 422, change
        assert reply.json()["detail"].startswith(f"{key}: "), reply.text
        assert remedy in reply.json()["detail"]
    assert api.get(f"{CAMERAS}/yard") == before
