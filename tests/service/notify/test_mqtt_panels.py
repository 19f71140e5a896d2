import json

import pytest

from oddframe.service.bus.messages import InferenceReport, IngestReport
from oddframe.service.config.receiver import MqttReceiver
from support.api import running_api
from support.arming import closing, guarded, rule_alert
from support.programs import wait_for
from support.receivers import mosquitto

SITE, OUTSIDE = "oddframe/arming", "oddframe/groups/outside/arming"
CONFIG = "homeassistant/alarm_control_panel/oddframe/{}/config"


@pytest.fixture
def broker(tmp_path, monkeypatch):
    monkeypatch.setattr("oddframe.service.notify.mqtt.SYNC_EVERY_S", 0.05)
    with mosquitto(tmp_path) as broker:
        yield broker


def site(tmp_path, broker, watched=None, **fields):
    receivers = {"home": MqttReceiver(**broker.login | fields)}
    return running_api(tmp_path / "data", cameras=watched or guarded(), notifications=receivers)


def shows(home, topic, state):
    wait_for(lambda: home.latest().get(topic) == state)


def send(home, topic, payload, **options):
    home.client.publish(f"{topic}/set", payload, qos=1, **options).wait_for_publish(10)


def ignored(api, cause):
    return api.metric("arming_commands_ignored_total", cause=cause)


def commands(api):
    return [(e["who"], e["action"], e["camera"]) for e in api.everything("/api/v1/audit")]


def test_a_panel_goes_through_every_state_on_the_topics_that_it_announces(tmp_path, broker):
    with broker.listener() as home, site(tmp_path, broker, commands=True) as api:
        shows(home, "oddframe/status", b"online")
        panel = json.loads(home.latest()[CONFIG.format("group_outside")])
        assert (panel["state_topic"], panel["command_topic"]) == (OUTSIDE, f"{OUTSIDE}/set")
        assert (panel["supported_features"], panel["code_arm_required"]) == (["arm_away"], False)
        assert not panel.get("retain")

        api.commit(rule_alert(api, "a", entry_s=10))
        shows(home, OUTSIDE, b"pending")
        api.clock.now_s += 11
        shows(home, SITE, b"triggered")
        send(home, OUTSIDE, "DISARM")
        shows(home, SITE, b"armed_custom_bypass")
        assert set(commands(api)) == {("mqtt:home", "arming.disarm", id) for id in ("yard", "gate")}
        send(home, SITE, "ARM_AWAY")
        shows(home, OUTSIDE, b"arming")
        api.clock.now_s += 31
        shows(home, OUTSIDE, b"armed_away")
        send(home, SITE, "DISARM")
        shows(home, SITE, b"disarmed")
        send(home, SITE, "SCHEDULE")
        shows(home, SITE, b"armed_away")

        for topic, payload in [(SITE, b"\xff"), ("oddframe/groups/none/arming", "DISARM")]:
            send(home, topic, payload)
        wait_for(lambda: ignored(api, "unknown") == 2)


def test_commands_are_off_by_default(tmp_path, broker):
    with broker.listener() as home, site(tmp_path, broker) as api:
        shows(home, "oddframe/status", b"online")
        assert json.loads(home.latest()[CONFIG.format("site")])["supported_features"] == []
        send(home, SITE, "DISARM")
        wait_for(lambda: ignored(api, "off"))
        assert commands(api) == []


def test_no_retained_or_missed_command_is_obeyed(tmp_path, broker):
    with broker.listener() as home:
        send(home, OUTSIDE, "DISARM", retain=True)
        with site(tmp_path, broker, commands=True) as api:
            wait_for(lambda: ignored(api, "retained") == 1)
            shows(home, "oddframe/status", b"online")
            send(home, SITE, "DISARM", retain=True)
            wait_for(lambda: ignored(api, "retained") == 2)
        shows(home, "oddframe/status", b"offline")
        send(home, SITE, "DISARM")

        with site(tmp_path, broker, commands=True) as api:
            shows(home, "oddframe/status", b"online")
            # The broker keeps the order, so anything older has arrived before this.
            send(home, "oddframe/groups/inside/arming", "DISARM")
            shows(home, SITE, b"armed_custom_bypass")
            assert commands(api) == [("mqtt:home", "arming.disarm", "hall")]


def test_a_receiver_commands_only_its_cameras_and_a_group_takes_its_panel_along(tmp_path, broker):
    with broker.listener() as home:
        with site(tmp_path, broker):
            shows(home, OUTSIDE, b"armed_away")
        shows(home, "oddframe/status", b"offline")
        with site(tmp_path, broker, commands=True, cameras=["hall"]) as api:
            wait_for(lambda: not [topic for topic in home.latest() if "outside" in topic])
            send(home, SITE, "DISARM")
            shows(home, SITE, b"disarmed")
            assert [camera for *_, camera in commands(api)] == ["hall"]

            api.http.patch("/api/v1/cameras/hall", json={"group": "Süd 1"})
            shows(home, "oddframe/groups/Süd 1/arming", b"disarmed")
            wait_for(lambda: not [topic for topic in home.latest() if "inside" in topic])
            assert all(topic.isascii() for topic in home.latest() if topic.endswith("/config"))


def test_the_rule_sensor_is_on_while_any_rule_is_and_unavailable_while_none_can_run(
    tmp_path, broker
):
    def available(kind):
        latest = home.latest()
        config = json.loads(latest[f"homeassistant/binary_sensor/oddframe/yard_{kind}/config"])
        return all(latest[each["topic"]] == b"online" for each in config["availability"])

    with broker.listener() as home, site(tmp_path, broker) as api:
        alerts = [rule_alert(api, "a"), rule_alert(api, "b", "parked")]
        api.commit(*alerts, closing(api, alerts[0]), rule_alert(api, "c", kind="hours"))
        shows(home, "oddframe/cameras/yard/hours", b"ON")
        assert home.on("oddframe/cameras/yard/rule")[-1] == b"ON"
        api.commit(closing(api, alerts[1]))
        shows(home, "oddframe/cameras/yard/rule", b"OFF")
        assert home.on("oddframe/cameras/yard/rule").count(b"ON") == 1

        api.bus.streams.put_reports([IngestReport(camera="yard", status="online")])
        api.bus.streams.put_scores([api.clock.score()])
        wait_for(lambda: available("rule"))
        report = InferenceReport(camera="yard", detectors=(), rules_problem="no model")
        api.bus.streams.put_reports([report])
        wait_for(lambda: not available("rule"))
        assert available("anomaly")
