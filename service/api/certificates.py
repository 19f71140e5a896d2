"""The record of which certificate each rtsps:// and https:// camera is trusted with."""

import json
import logging
import time
from collections.abc import Sequence
from threading import Lock

from oddframe.service.api.core import Core
from oddframe.service.api.directory import Conflict
from oddframe.service.bus.base import REPORT_LIFETIME_S
from oddframe.service.ingest.pins import TOPIC
from oddframe.service.runtime.loop import Loop
from oddframe.service.store.database import Database

_EVERY_S = 0.5
# Ingest can then restart while the API is down.
_POSTED_S = 30 * 86_400.0

log = logging.getLogger(__name__)


def stored_pins(database: Database) -> dict[str, str]:
    with database.read() as db:
        return dict(db.execute("SELECT server, fingerprint FROM certificates"))


class Certificates:
    """Stores the first certificate that ingest sees of a server. Only an admin replaces it."""

    def __init__(self, core: Core) -> None:
        self.trusted = stored_pins(core.database)
        self.loops = (Loop("keep camera certificates", self._sync, _EVERY_S),)
        self._core = core
        self._lock = Lock()
        self._offered: dict[str, tuple[str, float]] = {}

    def problems(self) -> Sequence[str]:
        return ()

    def hear_alerts(self) -> None:
        pass

    def offered(self, server: str) -> str | None:
        """The certificate that the server shows in place of the trusted one."""
        fingerprint, heard_s = self._offered.get(server, (None, 0.0))
        fresh = time.monotonic() - heard_s < REPORT_LIFETIME_S
        return fingerprint if fresh and fingerprint != self.trusted.get(server) else None

    def accept(self, server: str, fingerprint: str) -> None:
        with self._lock:
            if fingerprint != self.offered(server):
                raise Conflict("the camera does not show that certificate now; look at it again")
            self._store(server, fingerprint)
        self.loops[0].wake()

    def _sync(self) -> None:
        try:
            for parcel in self._core.bus.take_parcels(TOPIC):
                server, fingerprint = json.loads(parcel)
                with self._lock:
                    if server in self.trusted:
                        self._offered[server] = (fingerprint, time.monotonic())
                    else:
                        self._store(server, fingerprint)
        finally:
            self._core.bus.post(TOPIC, json.dumps(self.trusted).encode(), _POSTED_S)

    def _store(self, server: str, fingerprint: str) -> None:
        row = [server, fingerprint]
        self._core.database.write(
            lambda db: db.execute("REPLACE INTO certificates VALUES (?, ?)", row)
        )
        self.trusted = self.trusted | {server: fingerprint}
        log.info("%s is trusted with the certificate: %s", server, fingerprint)
