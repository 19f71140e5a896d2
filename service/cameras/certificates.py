"""The record of which certificate each rtsps:// and https:// camera is trusted with."""

import logging
from threading import Lock

from oddframe.service.bus.base import Bus
from oddframe.service.bus.messages import IngestReport
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.runtime.errors import Conflict
from oddframe.service.store.cameras import CameraStore

log = logging.getLogger(__name__)


class Certificates:
    """Stores the first certificate that ingest sees of a server. Only an admin replaces it."""

    def __init__(self, store: CameraStore, cameras: CameraRegistry, bus: Bus) -> None:
        self.trusted = store.certificates()
        self._store = store
        self._cameras = cameras
        self._bus = bus
        self._lock = Lock()
        self._offered: dict[str, str] = {}
        cameras.set_certificates(self.trusted)

    def offered(self, server: str) -> str | None:
        """The certificate that the server shows in place of the trusted one."""
        fingerprint = self._offered.get(server)
        return None if fingerprint == self.trusted.get(server) else fingerprint

    def accept(self, server: str, fingerprint: str) -> None:
        with self._lock:
            if fingerprint != self.offered(server):
                raise Conflict("the camera does not show that certificate now; look at it again")
            self._trust(server, fingerprint)

    def hear_ingest(self) -> None:
        offered = {}
        try:
            for report in self._bus.streams.reports():
                if isinstance(report, IngestReport) and report.certificate:
                    server, fingerprint = report.certificate
                    with self._lock:
                        if server not in self.trusted:
                            self._trust(server, fingerprint)
                        elif fingerprint != self.trusted[server]:
                            offered[server] = fingerprint
        finally:
            self._offered = offered

    def _trust(self, server: str, fingerprint: str) -> None:
        self._store.put_certificate(server, fingerprint)
        self.trusted = self.trusted | {server: fingerprint}
        self._cameras.set_certificates(self.trusted)
        log.info("%s is trusted with the certificate: %s", server, fingerprint)
