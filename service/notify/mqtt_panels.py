"""Arming over MQTT, in the words of Home Assistant's alarm control panel."""

import logging
from collections.abc import Callable

from paho.mqtt.client import MQTTMessage

from oddframe.service.alerts.arming import Action, ArmingControl, ArmingState
from oddframe.service.config.receiver import MqttReceiver
from oddframe.service.notify.mqtt_connection import MqttConnection
from oddframe.service.notify.mqtt_topics import MqttTopics

_STATES: dict[ArmingState, str] = {
    "disarmed": "disarmed",
    "armed": "armed_away",
    "partly_armed": "armed_custom_bypass",
    "exit_delay": "arming",
    "entry_delay": "pending",
    "triggered": "triggered",
}
_ACTIONS: dict[bytes, Action] = {b"ARM_AWAY": "arm", b"DISARM": "disarm", b"SCHEDULE": "schedule"}
_REMEDIES = {
    "off": "commands are off; give the receiver `commands: true`",
    "retained": "a retained one is never obeyed; publish it without that flag",
    "unknown": "send ARM_AWAY, DISARM or SCHEDULE, to a group that the receiver watches",
    "failed": "it could not be stored; check the disk",
}

log = logging.getLogger(__name__)


class AlarmPanels:
    """One panel for the site and one for each group, of the cameras that a receiver `watches`.

    `on_broker` has the groups whose topics the broker may hold. The site is the group "".
    `commanded`: a command was obeyed since the topics were last asked for.
    """

    def __init__(
        self,
        name: str,
        receiver: MqttReceiver,
        topics: MqttTopics,
        arming: ArmingControl,
        watches: Callable[[str], bool],
    ) -> None:
        self.on_broker: set[str] = set()
        self.commanded = False
        self._name = name
        self._receiver = receiver
        self._topics = topics
        self._arming = arming
        self._watches = watches
        self._logged = ""

    def subscribe(self, connection: MqttConnection) -> None:
        for group in ("", "+"):
            # The broker remembers the groups that were removed while this was not running.
            connection.subscribe(self._topics.panel(group))
            connection.subscribe(self._topics.command(group), as_published=True)

    def topics(self) -> tuple[dict[str, str], set[str]]:
        """Payloads by topic, and the groups that are gone, whose payloads are empty."""
        self.commanded = False
        view, topics = self._arming.view(self._watches), self._topics
        states = {each.name: each.state for each in view.groups}
        states |= {"": view.site.state} if view.cameras else {}
        gone, wanted = self.on_broker.copy() - states.keys(), dict[str, str]()
        self.on_broker.update(states)
        for group in gone:
            wanted |= dict.fromkeys([*topics.panel_discovery(group), topics.panel(group)], "")
        for group, state in states.items():
            wanted |= {topics.panel(group): _STATES[state]} | topics.panel_discovery(group)
        return wanted, gone

    def hear(self, message: MQTTMessage) -> None:
        """On the network's thread, so that a command never waits behind a slow notification."""
        levels = message.topic.removeprefix(self._receiver.topic).split("/")
        group = levels[2] if levels[1] == "groups" else None
        if levels[-1] != "set":
            if message.retain:
                self.on_broker.add(group or "")
        # An empty payload only clears a retained one.
        elif message.payload and (cause := self._obey(message, group)):
            self._arming.ignored.labels(cause).inc()
            if cause != self._logged:
                log.warning("ignored a command from %s: %s", self._name, _REMEDIES[cause])
            self._logged = cause

    def _obey(self, message: MQTTMessage, group: str | None) -> str:
        """Returns why not, if it did not."""
        if not self._receiver.commands:
            return "off"
        if message.retain:
            return "retained"
        action = _ACTIONS.get(bytes(message.payload).strip().upper())
        if not (action and (ids := self._arming.chosen(self._watches, group))):
            return "unknown"
        try:
            self._arming.command(f"mqtt:{self._name}", action, ids)
        except Exception:
            # It would end the network's thread.
            log.exception("cannot %s for %s", action, self._name)
            return "failed"
        self.commanded, self._logged = True, ""
        return ""
