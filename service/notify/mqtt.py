"""Alerts as MQTT messages, and the state of each camera and alarm panel as retained topics."""

import time
from collections.abc import Callable, Collection, Mapping

from paho.mqtt.client import MQTTMessage

from oddframe.models.core.types import Polygon
from oddframe.service.alerts.arming import ArmingControl
from oddframe.service.alerts.health import HealthTracker
from oddframe.service.alerts.masking import Privacy
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.receiver import MqttReceiver
from oddframe.service.notify.mqtt_connection import MqttConnection, PublishRefused
from oddframe.service.notify.mqtt_panels import AlarmPanels
from oddframe.service.notify.mqtt_topics import MqttTopics
from oddframe.service.notify.notification import Notification, NotificationChannel, Undelivered

SYNC_EVERY_S = 1.0
MAX_RECONNECT_S = 30.0
REFUSED_S = 300.0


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
        name: str,
        arming: ArmingControl,
    ) -> None:
        self._privacy = privacy
        # By camera: the alert whose picture the broker retains, and the masks that are on it.
        self._pictured: dict[str, tuple[str | None, frozenset[Polygon]]] = {}
        self._receiver = receiver
        self._cameras = cameras
        self._health = health
        self._standing = standing
        self._topics = MqttTopics(receiver, public_url)
        self._panels = AlarmPanels(name, receiver, self._topics, arming, self._watches)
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
        topic = self._topics.report if notification.step == "report" else self._topics.alerts
        connection.publish({topic: notification.body}, retain=False)

    def tend(self) -> str:
        changed = self._panels.commanded or self._standing() != self._shown
        if (
            changed and self._connection and self._connection.alive
        ) or time.monotonic() >= self._sync_at:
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
            self._panels.subscribe(connection)
            self._republish = True
            self._sync(connection)
        return self._connection

    def _hear(self, message: MQTTMessage) -> None:
        if message.topic == self._topics.birth:
            self._republish |= message.payload == b"online" and not message.retain
        elif not message.topic.endswith("/availability"):
            self._panels.hear(message)
        elif message.retain:
            self._on_broker.add(message.topic.split("/")[-2])

    def _watches(self, camera: str) -> bool:
        return self._receiver.watches(camera, self._cameras.group(camera))

    def _sync(self, connection: MqttConnection) -> None:
        """Publish whatever differs from what the broker has been given."""
        if self._refused and time.monotonic() >= self._refused_until:
            self._refused, self._republish = {}, True
        if self._republish:
            self._republish = False
            self._on_broker.update(self._names)
            self._retained, self._names = {}, {}
        cameras, topics = self._cameras, self._topics
        names = {id: cameras.name(id) for id in cameras.live_ids() if self._watches(id)}
        standing = self._standing()
        gone = {*self._on_broker.copy(), *self._names} - names.keys()
        wanted = {topic: "" for camera in gone for topic in topics.all_of(camera)}
        for camera, name in names.items():
            wanted |= self._states(camera, standing)
            if self._names.get(camera) != name:
                wanted |= topics.discovery(camera, name)
        panels, gone_panels = self._panels.topics()
        wanted |= panels
        # Last, or entities would be available for a moment with the state of an earlier run.
        wanted[topics.status] = "online"

        news = {topic: text for topic, text in wanted.items() if self._retained.get(topic) != text}
        self._retain(connection, news)
        self._retained = {topic: text for topic, text in wanted.items() if text}
        self._on_broker -= gone
        self._panels.on_broker -= gone_panels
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
        seeing = condition.scored and not condition.tamper
        kinds = self._receiver.kinds
        states: dict[str, str] = {k: "ON" if (camera, k) in standing else "OFF" for k in kinds}
        states["connection"] = "online" if condition.scored else "offline"
        states["guarding"] = "online" if seeing and condition.status == "online" else "offline"
        states["availability"] = "online" if seeing else "offline"
        return {self._topics.of(camera, leaf): state for leaf, state in states.items()}


def _family(topic: str) -> str:
    leaf = topic.rpartition("/")[2]
    return leaf if leaf in ("config", "snapshot") else "state"
