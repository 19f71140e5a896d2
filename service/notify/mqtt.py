"""Alerts as MQTT messages, each camera's state as retained topics, and Home Assistant discovery."""

import hashlib
import json
import re
import ssl
import time
from collections.abc import Callable, Collection, Mapping
from importlib.metadata import version
from threading import Condition
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from oddframe.models.core.alert_kinds import ALERT_KINDS
from oddframe.models.core.types import Polygon
from oddframe.service.alerts.health import HealthTracker
from oddframe.service.alerts.masking import Privacy
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.receiver import MqttReceiver
from oddframe.service.notify.notification import (
    TIMEOUT_S,
    Notification,
    NotificationChannel,
    Undelivered,
)

KEEPALIVE_S = 20
_CONNECTED = 0
_GOODBYE_S = 1.0
SYNC_EVERY_S = 1.0
MAX_RECONNECT_S = 30.0
REFUSED_S = 300.0


class MqttTopics:
    """The names of one MQTT receiver's topics, and its discovery payloads."""

    def __init__(self, receiver: MqttReceiver, public_url: str | None) -> None:
        self._receiver = receiver
        self._public_url = public_url
        self._version = version("oddframe")
        self._node = _safe(receiver.topic)
        self.status = f"{receiver.topic}/status"
        self.alerts = f"{receiver.topic}/alerts"
        self.birth = f"{receiver.discovery_prefix}/status"

    def of(self, camera: str, leaf: str) -> str:
        return f"{self._receiver.topic}/cameras/{camera}/{leaf}"

    def all_of(self, camera: str) -> list[str]:
        """`availability` is last: for as long as the broker has it, the rest is looked for."""
        leaves = (*ALERT_KINDS, "snapshot", "connection", "availability")
        return [*self.discovery(camera, ""), *(self.of(camera, leaf) for leaf in leaves)]

    def discovery(self, camera: str, name: str) -> dict[str, str]:
        """Payloads by topic. An empty one removes an entity that an earlier config announced."""
        if not self._receiver.discovery:
            return {}
        wanted = (*self._receiver.kinds, "snapshot")
        return {
            self._config_topic(camera, entity): (
                json.dumps(self._config(camera, name, entity)) if entity in wanted else ""
            )
            for entity in (*ALERT_KINDS, "snapshot")
        }

    def _config_topic(self, camera: str, entity: str) -> str:
        component = "image" if entity == "snapshot" else "binary_sensor"
        prefix = self._receiver.discovery_prefix
        return f"{prefix}/{component}/{self._node}/{_safe(camera)}_{entity}/config"

    def _config(self, camera: str, name: str, entity: str) -> dict[str, Any]:
        device_id = f"{self._receiver.topic}/{camera}"
        device = {"identifiers": [device_id], "name": name, "manufacturer": "oddframe"}
        if self._public_url:
            device["configuration_url"] = self._public_url
        needs, topic = [self.status], self.of(camera, entity)
        if entity == "snapshot":
            own = {"image_topic": topic, "content_type": "image/jpeg"}
        else:
            kind = ALERT_KINDS[entity]
            own = {"state_topic": topic, "device_class": kind.device_class}
            if kind.sensor_needs:
                needs.append(self.of(camera, kind.sensor_needs))
        return {
            "name": entity.title(),
            "unique_id": f"{device_id}/{entity}",
            "device": device,
            "origin": {"name": "oddframe", "sw_version": self._version},
            "availability": [{"topic": each} for each in needs],
            "availability_mode": "all",
            **own,
        }


def _safe(text: str) -> str:
    """Discovery topics allow fewer characters than ids. The hash keeps `a.b` apart from `a_b`."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", text)
    return text if safe == text else f"{safe}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"


class PublishRefused(Undelivered):
    """A publication that the broker has refused."""

    def __init__(self, topic: str, code: ReasonCode) -> None:
        super().__init__(f"the broker refuses {topic} ({code}); check its rights and limits")
        self.topic = topic


class MqttConnection:
    """One connection to a broker, in which every publication is confirmed.

    It never reconnects: paho would then resend what the outbox is about to send again.
    It speaks MQTT 5, as in 3.1.1 a broker confirms even a message that it refuses.
    """

    def __init__(
        self, receiver: MqttReceiver, status_topic: str, hear: Callable[[MQTTMessage], None]
    ) -> None:
        self.alive = True
        self._status_topic = status_topic
        self._changed = Condition()
        self._answers: dict[int, ReasonCode] = {}
        # With a fixed id the broker ends a dead connection, will and all, before it takes this one.
        id = f"oddframe{hashlib.sha256(receiver.topic.encode()).hexdigest()[:12]}"
        self._client = client = Client(
            CallbackAPIVersion.VERSION2, id, protocol=MQTTv5, reconnect_on_failure=False
        )
        client.on_connect = lambda _, __, flags, code, ___: self._answer(_CONNECTED, code)
        client.on_publish = lambda _, __, mid, code, ___: self._answer(mid, code)
        client.on_message = lambda _, __, message: hear(message)
        client.on_disconnect = self._lost
        client.will_set(status_topic, "offline", qos=1, retain=True)

        url = urlsplit(receiver.mqtt.get_secret_value())
        if username := receiver.username or unquote(url.username or ""):
            given = receiver.password.get_secret_value() if receiver.password else None
            client.username_pw_set(username, given or unquote(url.password or "") or None)
        try:
            if secure := url.scheme == "mqtts":
                client.tls_set_context(receiver.tls())
            client.connect(url.hostname or "", url.port or (8883 if secure else 1883), KEEPALIVE_S)
        except ssl.SSLCertVerificationError:
            raise Undelivered(
                "its certificate is not trusted; check the host, or set ca_file"
            ) from None
        except OSError:
            raise Undelivered("no connection; check the URL, and that the broker runs") from None
        client.loop_start()
        if (code := self._await(_CONNECTED)).is_failure:
            self._drop()
            raise Undelivered(f"the broker refuses the connection ({code}); check the login")

    def subscribe(self, topic: str) -> None:
        self._client.subscribe(topic, qos=1)

    def publish(self, messages: Mapping[str, str | bytes], *, retain: bool) -> None:
        """In order. A refusal ends the connection, as it does anyway with some brokers."""
        sent = {
            topic: self._client.publish(topic, payload, qos=1, retain=retain).mid
            for topic, payload in messages.items()
        }
        for topic, mid in sent.items():
            if (code := self._await(mid)).is_failure:
                self._drop()
                raise PublishRefused(topic, code)

    def close(self) -> None:
        """A clean disconnection cancels the will, so this says the same first."""
        mid = self._client.publish(self._status_topic, "offline", qos=1, retain=True).mid
        with self._changed:
            self._changed.wait_for(lambda: mid in self._answers or not self.alive, _GOODBYE_S)
        self._drop()

    def _await(self, mid: int) -> ReasonCode:
        with self._changed:
            self._changed.wait_for(lambda: mid in self._answers or not self.alive, TIMEOUT_S)
            if mid in self._answers:
                return self._answers.pop(mid)
        self._drop()
        raise Undelivered("the broker hung up or fell silent; see its log, and check the port")

    def _answer(self, mid: int, code: ReasonCode) -> None:
        with self._changed:
            self._answers[mid] = code
            self._changed.notify_all()

    def _lost(self, *_: Any) -> None:
        with self._changed:
            self.alive = False
            self._changed.notify_all()

    def _drop(self) -> None:
        self._lost()
        self._client.disconnect()


class MqttChannel(NotificationChannel):
    """Sends notifications to an MQTT broker, and keeps the cameras' sensors there up to date.

    `standing` gives the camera and kind of the alerts that the receiver knows to be open. The
    sensors follow those, and not the record, so that the shortest alert still turns one on.
    """

    def __init__(
        self,
        receiver: MqttReceiver,
        public_url: str | None,
        cameras: CameraRegistry,
        health: HealthTracker,
        standing: Callable[[], Collection[tuple[str, str]]],
        privacy: Privacy,
    ) -> None:
        self._privacy = privacy
        # By camera: the alert whose picture the broker retains, and the masks that are on it.
        self._pictured: dict[str, tuple[str | None, frozenset[Polygon]]] = {}
        self._receiver = receiver
        self._cameras = cameras
        self._health = health
        self._standing = standing
        self._topics = MqttTopics(receiver, public_url)
        self._connection: MqttConnection | None = None
        self._retained: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._on_broker: set[str] = set()
        self._shown: Collection[tuple[str, str]] = ()
        self._refused: dict[str, str] = {}
        self._refused_until = 0.0
        self._republish = False
        self._problem = ""
        self._sync_at = 0.0
        self._pause_s = SYNC_EVERY_S

    def send(self, notification: Notification, jpeg: bytes | None) -> None:
        connection = self._connected()
        if jpeg and notification.camera in self._names:
            # First, so that an automation finds it there.
            self._picture(connection, notification.camera, notification.alert)
        connection.publish({self._topics.alerts: notification.body}, retain=False)

    def tend(self) -> str:
        changed = self._connection and self._connection.alive and self._standing() != self._shown
        if changed or time.monotonic() >= self._sync_at:
            try:
                self._sync(self._connected())
                self._problem = min(self._refused.values(), default="")
                self._pause_s = SYNC_EVERY_S
            except Undelivered as failure:
                self._problem = str(failure)
                self._pause_s = min(2 * self._pause_s, MAX_RECONNECT_S)
            self._sync_at = time.monotonic() + self._pause_s
        return self._problem

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _connected(self) -> MqttConnection:
        if self._connection is None or not self._connection.alive:
            self._connection = connection = MqttConnection(
                self._receiver, self._topics.status, self._hear
            )
            connection.subscribe(self._topics.birth)
            # The broker remembers the cameras that were removed while this was not running.
            connection.subscribe(self._topics.of("+", "availability"))
            self._republish = True
            self._sync(connection)
        return self._connection

    def _hear(self, message: MQTTMessage) -> None:
        if message.topic == self._topics.birth:
            self._republish |= message.payload == b"online" and not message.retain
        elif message.retain:
            self._on_broker.add(message.topic.split("/")[-2])

    def _sync(self, connection: MqttConnection) -> None:
        """Publish whatever differs from what the broker has been given."""
        if self._refused and time.monotonic() >= self._refused_until:
            self._refused, self._republish = {}, True
        if self._republish:
            self._republish = False
            self._on_broker.update(self._names)
            self._retained, self._names = {}, {}
        cameras, topics = self._cameras, self._topics
        names = {id: cameras.name(id) for id in cameras.ids() if self._receiver.watches(id)}
        standing = self._standing()
        gone = {*self._on_broker.copy(), *self._names} - names.keys()
        wanted = {topic: "" for camera in gone for topic in topics.all_of(camera)}
        for camera, name in names.items():
            wanted |= self._states(camera, standing)
            if self._names.get(camera) != name:
                wanted |= topics.discovery(camera, name)
        # Last, or entities would be available for a moment with the state of an earlier run.
        wanted[topics.status] = "online"

        news = {topic: text for topic, text in wanted.items() if self._retained.get(topic) != text}
        self._retain(connection, news)
        self._retained = {topic: text for topic, text in wanted.items() if text}
        self._on_broker -= gone
        self._names, self._shown = names, standing
        for camera in gone:
            self._pictured.pop(camera, None)
        for camera in names:
            alert, masks = self._pictured.get(camera, (None, frozenset()))
            if not masks.issuperset(cameras.masks(camera)):
                self._picture(connection, camera, alert)

    def _picture(self, connection: MqttConnection, camera: str, alert: str | None) -> None:
        """With no alert it clears the topic: an earlier run's picture may lack a mask."""
        if "snapshot" in self._refused:
            return
        # Read before the picture, so that a mask saved in between counts as missing.
        masks = frozenset(self._cameras.masks(camera))
        jpeg = self._privacy.snapshot(alert) if alert else None
        self._retain(connection, {self._topics.of(camera, "snapshot"): jpeg or b""})
        self._pictured[camera] = alert, masks

    def _retain(self, connection: MqttConnection, messages: Mapping[str, str | bytes]) -> None:
        """A family of topics that the broker refuses is left out for a while, so that alerts go."""
        allowed = {key: each for key, each in messages.items() if _family(key) not in self._refused}
        try:
            connection.publish(allowed, retain=True)
        except PublishRefused as refusal:
            self._refused[_family(refusal.topic)] = str(refusal)
            self._refused_until = time.monotonic() + REFUSED_S
            raise

    def _states(self, camera: str, standing: Collection[tuple[str, str]]) -> dict[str, str]:
        condition = self._health.condition(camera)
        online = condition.status == "online"
        kinds = self._receiver.kinds
        states: dict[str, str] = {k: "ON" if (camera, k) in standing else "OFF" for k in kinds}
        states["connection"] = "online" if online else "offline"
        states["availability"] = "online" if online and not condition.tamper else "offline"
        return {self._topics.of(camera, leaf): state for leaf, state in states.items()}


def _family(topic: str) -> str:
    leaf = topic.rpartition("/")[2]
    return leaf if leaf in ("config", "snapshot") else "state"
