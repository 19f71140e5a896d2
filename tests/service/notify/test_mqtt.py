import json
import re

import pytest

from oddframe.models.core.alert_kinds import ALERT_KINDS
from oddframe.service.bus.messages import InferenceReport, IngestReport
from oddframe.service.config.camera import Camera
from oddframe.service.config.receiver import MqttReceiver
from support.api import event, running_api
from support.programs import wait_for
from support.receivers import mosquitto

JPEG = b"\xff\xd8 a picture"
ANOMALY = "homeassistant/binary_sensor/oddframe/yard_anomaly/config"
TAMPER = "homeassistant/binary_sensor/oddframe/yard_tamper/config"


@pytest.fixture
def broker(tmp_path, monkeypatch):
    monkeypatch.setattr("oddframe.service.notify.mqtt.SYNC_EVERY_S", 0.05)
    with mosquitto(tmp_path) as broker:
        yield broker


def site(tmp_path, broker, *ids, **fields):
    cameras = {id: Camera(id=id, url="demo:", name=f'"{id}" {{{{ 1 }}}}') for id in ids}
    receivers = {"home": MqttReceiver(**broker.login | fields)}
    return running_api(tmp_path / "data", cameras=cameras, notifications=receivers)


def available(home, config_topic):
    """As Home Assistant works it out."""
    latest = home.latest()
    config = json.loads(latest[config_topic])
    assert config["availability_mode"] == "all"
    return all(latest.get(each["topic"]) == b"online" for each in config["availability"])


def test_entities_follow_alerts_and_are_unavailable_while_blind(tmp_path, broker):
    with broker.listener() as home:
        with site(tmp_path, broker, "yard") as api:
            wait_for(lambda: home.on("oddframe/status"))
            config = json.loads(home.latest()[ANOMALY])
            assert config["device"]["name"] == '"yard" {{ 1 }}'
            assert not available(home, ANOMALY)

            api.bus.streams.put_reports([IngestReport(camera="yard", status="online")])
            api.bus.streams.put_scores([api.clock.score()])
            wait_for(lambda: available(home, ANOMALY))

            api.commit(event("a", jpeg=JPEG), event("a", 1, closed=True))
            wait_for(lambda: home.on(config["state_topic"]) == [b"OFF", b"ON", b"OFF"])
            assert home.events() == [("a", "opened"), ("a", "closed")]
            image = json.loads(home.latest()["homeassistant/image/oddframe/yard_snapshot/config"])
            assert home.on(image["image_topic"]) == [JPEG]

            api.bus.streams.put_reports(
                [InferenceReport(camera="yard", detectors=(), tamper="covered")]
            )
            wait_for(lambda: not available(home, ANOMALY))
            assert available(home, TAMPER)

            assert len(home.on(ANOMALY)) == 1
            home.client.publish("homeassistant/status", "online")
            wait_for(lambda: len(home.on(ANOMALY)) == 2)
        wait_for(lambda: home.on("oddframe/status")[-1] == b"offline")


def test_a_camera_takes_its_topics_with_it_whenever_it_is_removed(tmp_path, broker):
    with broker.listener() as home:
        with site(tmp_path, broker, "a.b", "a_b"):
            wait_for(lambda: home.on("oddframe/status"))
        configs = [topic for topic in home.latest() if topic.endswith("/config")]
        assert len(configs) == 2 * (len(ALERT_KINDS) + 1) + 1
        assert all(re.fullmatch(r"([\w-]+/){4}config", topic) for topic in configs)

        with site(tmp_path, broker) as api:
            wait_for(lambda: list(home.latest()) == ["oddframe/status"])
            api.role.directory.add("yard", {"url": "demo:"})
            wait_for(lambda: ANOMALY in home.latest())
            api.role.directory.remove("yard")
            wait_for(lambda: list(home.latest()) == ["oddframe/status"])


def test_a_broker_that_comes_back_empty_gets_everything(tmp_path, broker):
    with site(tmp_path, broker, "yard") as api:
        api.commit(event("before"))
        wait_for(lambda: api.metric("notifications_delivered_total", receiver="home"))
        broker.stop()
        api.commit(event("during", kind="tamper"))
        wait_for(lambda: api.metric("notifications_failed_total", receiver="home"))
        broker.start()

        with broker.listener() as home:
            wait_for(lambda: home.latest().get("oddframe/cameras/yard/tamper") == b"ON")
            wait_for(lambda: home.latest().get("oddframe/cameras/yard/anomaly") == b"ON")
            wait_for(lambda: ANOMALY in home.latest())
        wait_for(lambda: api.get("/api/v1/notifications")["items"][0]["status"] == "ok")


@pytest.mark.parametrize(
    ("login", "expected"),
    [
        ({"password": "wrong"}, "check the login"),
        ({"username": "reader"}, "refuses oddframe/alerts"),
    ],
)
def test_a_refusal_is_no_delivery(tmp_path, broker, login, expected):
    with site(tmp_path, broker, **login) as api:
        wait_for(lambda: api.metric("notifications_failing", receiver="home"))
        result = api.http.post("/api/v1/notifications/home/test").json()

    assert not result["delivered"]
    assert expected in result["problem"]


def test_alerts_go_even_if_discovery_is_refused(tmp_path, broker):
    with broker.listener() as home, site(tmp_path, broker, "yard", username="narrow") as api:
        api.commit(event("a"))

        wait_for(lambda: home.latest().get("oddframe/cameras/yard/anomaly") == b"ON")
        assert home.events() == [("a", "opened")]
        wait_for(lambda: "refuses homeassistant/" in api.http.get("/api/v1/notifications").text)
