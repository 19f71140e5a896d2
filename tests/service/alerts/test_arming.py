import random
from datetime import UTC, datetime

import pytest
from prometheus_client import CollectorRegistry

from oddframe.service.alerts.arming import TRIGGERED_S, ArmingControl
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.settings import Settings
from oddframe.service.store.cameras import CameraStore
from oddframe.service.store.database import Database
from support.api import running_api
from support.arming import closing, guarded, moment, rule_alert
from support.programs import wait_for

ARMING = "/api/v1/arming"
NIGHTS = {"timezone": "UTC", "armed": [{"from": "18:00", "to": "07:00"}]}
HOUR_S = 3600


def command(api, action, headers=None, **fields):
    reply = api.http.post(ARMING, json={"action": action, **fields}, headers=headers)
    assert reply.status_code == 200, reply.text
    return reply.json()


def states(api):
    view = api.get(ARMING)
    named = {each.get("id") or each["name"]: each for each in view["cameras"] + view["groups"]}
    return {name: each["state"] for name, each in (named | {"site": view["site"]}).items()}


def yard(api):
    return api.get(ARMING)["cameras"][-1]


def go_to(api, hour):
    api.clock.now_s += (hour * HOUR_S - api.clock.unix()) % (24 * HOUR_S) + 1
    api.role.arming.follow_schedules()


def audited(api):
    log = api.everything("/api/v1/audit", camera="yard", order="oldest")
    return [(each["who"], each["action"].removeprefix("arming.")) for each in log]


def test_a_group_is_disarmed_and_armed_with_an_exit_delay_and_a_restart_keeps_it(tmp_path):
    with running_api(tmp_path, cameras=guarded()) as api:
        assert set(states(api).values()) == {"armed"}
        command(api, "disarm", group="outside")
        assert api.metric("camera_armed", camera="yard") == 0
        assert api.metric("camera_armed", camera="hall") == 1

    with running_api(tmp_path, cameras=guarded()) as api:
        assert states(api) == {
            **dict.fromkeys(("yard", "gate", "outside"), "disarmed"),
            **{"hall": "armed", "inside": "armed", "site": "partly_armed"},
        }
        assert (yard(api)["by"], yard(api)["until"]) == ("root", None)
        assert api.get("/api/v1/wall")["arming"] == api.get(ARMING)

        site, ends = command(api, "arm")["site"], moment(api, 30)
        assert (site["state"], states(api)["hall"]) == ("exit_delay", "armed")
        api.clock.now_s += 20
        command(api, "arm")
        assert datetime.fromisoformat(yard(api)["until"]) == ends
        wait_for(lambda: api.bus.cameras() == api.role.cameras())
        sent = next(each for each in api.bus.cameras() if each.id == "yard").arming
        assert [sent.armed_at(api.clock.unix() + s) for s in (9, 11)] == [False, True]

        api.clock.now_s += 11
        assert set(states(api).values()) == {"armed"}
        assert audited(api) == [("root", "disarm"), ("root", "arm"), ("root", "arm")]


def test_a_hand_holds_until_the_schedule_changes_and_does_not_come_back(tmp_path):
    with running_api(tmp_path, cameras=guarded(**NIGHTS)) as api:
        go_to(api, 12)
        earlier = len(audited(api))
        go_to(api, 19)
        assert (yard(api)["state"], yard(api)["by"]) == ("armed", None)
        assert yard(api)["until"].endswith("T07:00:00Z")

        command(api, "disarm", camera="yard")
        assert yard(api)["until"].endswith("T18:00:00Z")
        assert command(api, "schedule", camera="yard")["site"]["state"] == "armed"
        command(api, "disarm", camera="yard")
        go_to(api, 8)
        assert (yard(api)["state"], yard(api)["by"]) == ("disarmed", None)

        assert api.http.patch("/api/v1/cameras/yard", json={"armed": "always"}).is_success
        assert yard(api)["state"] == "armed"
        assert audited(api)[earlier:][:4] == [
            ("(schedule)", "arm"),
            ("root", "disarm"),
            ("root", "schedule"),
            ("root", "disarm"),
        ]


def test_an_alert_is_pending_and_then_triggers_until_it_is_long_over(tmp_path):
    with running_api(tmp_path, cameras=guarded()) as api:
        api.commit(rule_alert(api, "van", "parked", camera="hall"))
        api.commit(opened := rule_alert(api, "a", entry_s=20))
        wait_for(lambda: states(api)["site"] == "entry_delay")
        assert datetime.fromisoformat(yard(api)["until"]) == moment(api, 20)
        assert (states(api)["gate"], states(api)["hall"]) == ("armed", "armed")

        api.commit(closing(api, opened))
        api.clock.now_s += 20 + TRIGGERED_S - 1
        api.role.arming.read_alerts()
        assert states(api)["outside"] == "triggered"
        assert api.metric("camera_triggered", camera="yard") == 1
        api.clock.now_s += 2
        assert states(api)["site"] == "armed"


@pytest.mark.parametrize("ending", ["disarm", "acknowledged", "false_alarm"])
def test_what_ends_an_alarm(tmp_path, ending):
    with running_api(tmp_path, cameras=guarded()) as api:
        api.commit(rule_alert(api, "a", kind="hours", subject="person"))
        wait_for(lambda: yard(api)["state"] == "triggered")
        api.clock.now_s += 1
        if ending == "disarm":
            command(api, "disarm")
            command(api, "arm", exit_delay_s=0)
        elif ending == "acknowledged":
            api.http.put("/api/v1/alerts/a/acknowledged")
        else:
            api.http.put("/api/v1/alerts/a/verdict", json={"value": ending})
        wait_for(lambda: yard(api)["state"] == "armed")


def test_the_wall_calms_down_for_whoever_disarms_in_time(tmp_path):
    with running_api(tmp_path, cameras=guarded()) as api:
        api.commit(rule_alert(api, "a", entry_s=600))
        assert api.get("/api/v1/wall")["items"][0]["id"] == "yard"
        command(api, "disarm")

        wait_for(lambda: api.get("/api/v1/wall")["items"][-1]["id"] == "yard")
        assert api.get("/api/v1/wall")["items"][-1]["alert"]["called_off"]


def test_a_guard_arms_and_sees_only_their_cameras(tmp_path):
    with running_api(tmp_path, cameras=guarded()) as api:
        guard = api.token("guard", may_review=True, cameras=["yard"])
        view = command(api, "disarm", guard)
        assert [(each["name"], each["cameras"]) for each in view["groups"]] == [
            ("outside", ["yard"])
        ]
        command(api, "disarm", guard, group="outside")
        assert [id for id, state in states(api).items() if state == "disarmed"] == ["yard"]

        def refusal(**body):
            reply = api.http.post(ARMING, json={"action": "disarm", **body}, headers=guard)
            return reply.status_code, reply.json()["detail"]

        assert refusal(camera="hall") == refusal(camera="none")
        assert refusal(group="inside")[0] == 404
        assert refusal(group="outsid") == (404, "there is no such group; did you mean outside?")
        assert refusal(camera="yard", group="x") == (422, "give `camera` or `group`, not both")
        assert refusal(action="off")[1].startswith("action: ")


@pytest.mark.parametrize("seed", range(3))
def test_the_view_the_workers_and_the_audit_log_agree_through_restarts(tmp_path, seed):
    rng, now_s = random.Random(seed), datetime(2026, 5, 4, tzinfo=UTC).timestamp()
    settings = Settings(data_dir=tmp_path, cameras={"yard": guarded(**NIGHTS)["yard"]})
    database, last = Database(tmp_path), None

    def start():
        cameras = CameraRegistry(settings, CameraStore(database), lambda: now_s)
        return cameras, ArmingControl(cameras, database, CollectorRegistry(), lambda: now_s)

    cameras, control = start()
    for _ in range(80):
        before_s, now_s = now_s, now_s + rng.choice([1, 20, HOUR_S, 5 * HOUR_S])
        if rng.random() < 0.2:
            cameras, control = start()
        control.follow_schedules()
        was_armed = cameras.for_workers()[0].arming.armed_at(now_s)
        if action := rng.choice(["arm", "disarm", "schedule", None, None]):
            control.command("guard", action, ["yard"])

        [shown], arming = control.view(bool).cameras, cameras.for_workers()[0].arming
        assert (shown.state == "armed") == arming.armed_at(now_s)
        assert shown.state == "armed" or not (was_armed and action == "arm")
        assert cameras.disarmed_between("yard", before_s, now_s) or shown.state == "armed"
        until_s = shown.until.timestamp()
        assert arming.armed_at(until_s - 0.5) == arming.armed_at(now_s) != arming.armed_at(until_s)
        log = database.rows("SELECT action FROM audit ORDER BY number DESC LIMIT 1")
        if log and (last := log[0][0]) != "arming.schedule":
            assert (last == "arming.disarm") == (shown.state == "disarmed")
    database.close()
    assert last
