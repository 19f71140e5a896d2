"""One connection to an MQTT broker."""

import hashlib
import ssl
from collections.abc import Callable, Mapping
from threading import Condition
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from oddframe.service.config.receiver import MqttReceiver
from oddframe.service.notify.notification import TIMEOUT_S, Undelivered

KEEPALIVE_S = 20
_CONNECTED = 0
_GOODBYE_S = 1.0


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
            port = url.port or (8883 if secure else 1883)
            # With no session the broker saves up no command while this is away.
            client.connect(url.hostname or "", port, KEEPALIVE_S, clean_start=True)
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

    def subscribe(self, topic: str, *, as_published: bool = False) -> None:
        """A message's `retain` says that it is from before. `as_published` adds new ones that
        were sent with that flag."""
        self._client.subscribe(topic, options=SubscribeOptions(1, retainAsPublished=as_published))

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
