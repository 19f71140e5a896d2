"""One receiver, put together: from the alert log through its outbox to its channel."""

import logging
from collections import Counter
from datetime import datetime

from oddframe.service.api.core import Core
from oddframe.service.config.receiver import (
    AppriseReceiver,
    MqttReceiver,
    Receiver,
    WebhookReceiver,
)
from oddframe.service.evidence.privacy import Privacy
from oddframe.service.notify.courier import Courier
from oddframe.service.notify.intake import Intake
from oddframe.service.notify.mutes import Mutes
from oddframe.service.notify.notice import Channel
from oddframe.service.notify.outbox import Outbox
from oddframe.service.notify.replies import ReceiverState

log = logging.getLogger(__name__)


class Outlet:
    def __init__(self, core: Core, name: str, receiver: Receiver, mutes: Mutes) -> None:
        self.name = name
        self.receiver = receiver
        self._links = bool(core.settings.public_url)
        self.dropped = Counter(overflow=0, age=0, unreadable=0)
        self.outbox = Outbox(core.database, name, core.alerts.last_seq(), self._count_drop)
        # Before anything can be recorded: a crash must not make a new receiver new again.
        self.outbox.save()
        self.intake = Intake(core, receiver, self.outbox, mutes, self._count_drop)
        privacy = Privacy(core)
        self.courier = Courier(
            name,
            _channel(core, receiver, self.outbox, privacy),
            self.outbox,
            privacy.snapshot,
            # Whoever mutes a camera wants quiet now, also from what had been waiting.
            held=lambda camera: receiver.type == "apprise" and mutes.covers(camera),
        )

    def state(self, now: datetime) -> ReceiverState:
        receiver, courier = self.receiver, self.courier
        problem = courier.trouble or courier.problem
        return ReceiverState(
            name=self.name,
            type=receiver.type,
            target=receiver.target,
            cameras=None if receiver.cameras is None else list(receiver.cameras),
            kinds=list(receiver.kinds),
            schedule=receiver.hours,
            on_duty=receiver.on_duty(now),
            status="failing" if problem else "ok",
            problem=problem,
            waiting=len(self.outbox),
            delivered=courier.delivered,
            dropped=self.dropped.total(),
            last_delivered=courier.last_delivered,
            last_attempt=courier.last_attempt,
            links=self._links,
        )

    def _count_drop(self, cause: str) -> None:
        if not self.dropped[cause]:
            log.warning("notifications for %s are being dropped; cause: %s", self.name, cause)
        self.dropped[cause] += 1


def _channel(core: Core, receiver: Receiver, outbox: Outbox, privacy: Privacy) -> Channel:
    """A library is imported only if a receiver needs it."""
    if isinstance(receiver, AppriseReceiver):
        from oddframe.service.notify.people import People

        return People(receiver)
    if isinstance(receiver, MqttReceiver):
        from oddframe.service.notify.mqtt import Mqtt

        return Mqtt(receiver, core, outbox.standing, privacy)
    from oddframe.service.notify.webhook import Webhook

    assert isinstance(receiver, WebhookReceiver)
    return Webhook(receiver)
