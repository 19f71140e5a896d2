"""Notifications, as a part of the API role."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Lock

from oddframe.service.access import audit
from oddframe.service.access.principal import Principal
from oddframe.service.api.core import Core
from oddframe.service.api.directory import Conflict, NotFound
from oddframe.service.notify.metrics import NotifyMetrics
from oddframe.service.notify.mutes import Mutes
from oddframe.service.notify.notice import trial_notice
from oddframe.service.notify.outbox import MAX_AGE_S, retire_others
from oddframe.service.notify.outlet import Outlet
from oddframe.service.notify.replies import ReceiverState, Trial
from oddframe.service.runtime.clock import CLOCK, Clock
from oddframe.service.runtime.loop import Loop
from oddframe.service.store.database import StoreError

# Alerts wake the filling at once. This is how late the end of a silence can be noticed.
FILL_EVERY_S = 1.0

log = logging.getLogger(__name__)


class Notifier:
    def __init__(
        self, core: Core, clock: Clock = CLOCK, monotonic: Callable[[], float] = time.monotonic
    ) -> None:
        self._core = core
        self._clock = clock
        self.mutes = Mutes(core, clock, monotonic)
        receivers = core.settings.notifications
        if receivers and not core.settings.public_url:
            log.warning(
                "notifications have no link to their alert; "
                "set public_url in the config file to the console's address"
            )
        expiry = clock.expiry(MAX_AGE_S)
        # A full disk must not keep the service from starting.
        with suppress(StoreError):
            core.database.write(lambda db: retire_others(db, receivers, expiry), vital=False)
        self.outlets = {
            name: Outlet(core, name, receiver, self.mutes) for name, receiver in receivers.items()
        }
        self._testing = {name: Lock() for name in receivers}
        self._filling = Loop("queue notifications", self.fill, FILL_EVERY_S)
        self.loops = [self._filling, *(outlet.courier for outlet in self.outlets.values())]
        core.registry.register(NotifyMetrics(self.outlets.values()))

    def problems(self) -> list[str]:
        problems = []
        for name, outlet in self.outlets.items():
            if outlet.courier.trouble:
                problems.append(
                    f"cannot notify {name}; an admin can see why in Settings, under Notifications"
                )
            problems += [
                f"the receiver {name} lists {camera}, which is no camera; check its spelling"
                for camera in outlet.receiver.cameras or ()
                if not self._core.directory.find(camera)
            ]
        return problems

    def hear_alerts(self) -> None:
        self._filling.wake()

    def fill(self) -> None:
        self.mutes.save()
        for outlet in self.outlets.values():
            if outlet.intake.fill(self._clock):
                self._filling.wake()
            if len(outlet.outbox):
                outlet.courier.wake()

    def receivers(self) -> list[ReceiverState]:
        return [outlet.state(self._clock.utc()) for outlet in self.outlets.values()]

    def test(self, name: str, who: Principal) -> Trial:
        if name not in self.outlets:
            raise NotFound("there is no such receiver; they are named in the config file")
        # Each test holds one of the server's threads for as long as the receiver takes.
        if not self._testing[name].acquire(blocking=False):
            raise Conflict(f"a test of {name} is under way; wait for its result")
        try:
            self._core.database.write(lambda db: audit.record(db, who, "receiver.test", name))
            notice = trial_notice(self._clock.utc(), self._core.settings.public_url)
            attempt = self.outlets[name].courier.trial(notice)
        finally:
            self._testing[name].release()
        if attempt is None:
            raise Conflict(f"{name} is slow to answer another notification; try again in a minute")
        return Trial(delivered=attempt.delivered, problem=attempt.problem)
