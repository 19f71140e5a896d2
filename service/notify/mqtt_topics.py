"""The topics of an MQTT receiver, and what Home Assistant discovers there."""

import hashlib
import json
import re
from importlib.metadata import version
from typing import Any

from oddframe.models.core.alert_kinds import ALERT_KINDS
from oddframe.service.config.receiver import MqttReceiver


class MqttTopics:
    """The names of one MQTT receiver's topics, and its discovery payloads."""

    def __init__(self, receiver: MqttReceiver, public_url: str | None) -> None:
        self._receiver = receiver
        self._public_url = public_url
        self._version = version("oddframe")
        self._node = _safe(receiver.topic)
        self.status = f"{receiver.topic}/status"
        self.alerts = f"{receiver.topic}/alerts"
        self.report = f"{receiver.topic}/report"
        self.birth = f"{receiver.discovery_prefix}/status"

    def of(self, camera: str, leaf: str) -> str:
        return f"{self._receiver.topic}/cameras/{camera}/{leaf}"

    def all_of(self, camera: str) -> list[str]:
        """`availability` is last: for as long as the broker has it, the rest is looked for."""
        leaves = (*ALERT_KINDS, "snapshot", "connection", "guarding", "availability")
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

    def panel(self, group: str) -> str:
        """The state of a group's alarm panel. The group "" is the whole site."""
        return f"{self._receiver.topic}{f'/groups/{group}' if group else ''}/arming"

    def command(self, group: str) -> str:
        return f"{self.panel(group)}/set"

    def panel_discovery(self, group: str) -> dict[str, str]:
        if not self._receiver.discovery:
            return {}
        entity = f"group_{_safe(group)}" if group else "site"
        config = self._entity(self._receiver.topic, "oddframe", [self.status]) | {
            "name": group or None,
            "unique_id": self.panel(group),
            "state_topic": self.panel(group),
            # Home Assistant requires the topic even of a panel that only shows.
            "command_topic": self.command(group),
            "supported_features": ["arm_away"] if self._receiver.commands else [],
            "code_arm_required": False,
            "code_disarm_required": False,
            "qos": 1,
        }
        prefix = self._receiver.discovery_prefix
        return {f"{prefix}/alarm_control_panel/{self._node}/{entity}/config": json.dumps(config)}

    def _config_topic(self, camera: str, entity: str) -> str:
        component = "image" if entity == "snapshot" else "binary_sensor"
        prefix = self._receiver.discovery_prefix
        return f"{prefix}/{component}/{self._node}/{_safe(camera)}_{entity}/config"

    def _config(self, camera: str, name: str, entity: str) -> dict[str, Any]:
        device_id = f"{self._receiver.topic}/{camera}"
        needs, topic = [self.status], self.of(camera, entity)
        if entity == "snapshot":
            own = {"image_topic": topic, "content_type": "image/jpeg"}
        else:
            kind = ALERT_KINDS[entity]
            own = {"state_topic": topic, "device_class": kind.device_class}
            if kind.sensor_needs:
                needs.append(self.of(camera, kind.sensor_needs))
        title = ALERT_KINDS[entity].title if entity in ALERT_KINDS else entity.title()
        own |= {"name": title, "unique_id": f"{device_id}/{entity}"}
        return self._entity(device_id, name, needs) | own

    def _entity(self, device_id: str, name: str, needs: list[str]) -> dict[str, Any]:
        device = {"identifiers": [device_id], "name": name, "manufacturer": "oddframe"}
        if self._public_url:
            device["configuration_url"] = self._public_url
        return {
            "device": device,
            "origin": {"name": "oddframe", "sw_version": self._version},
            "availability": [{"topic": each} for each in needs],
            "availability_mode": "all",
        }


def _safe(text: str) -> str:
    """Discovery topics allow fewer characters than ids. The hash keeps `a.b` apart from `a_b`."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", text)
    return text if safe == text else f"{safe}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"
