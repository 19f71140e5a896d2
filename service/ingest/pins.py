"""Which certificate each camera is trusted with. Cameras sign their own, so the first one is."""

import json
from collections.abc import Collection, Mapping

from oddframe.service.bus.base import Bus

# The API posts the pins under this key, and ingest sends what it sees to the tray of that name.
TOPIC = "certificates"
# In place of a fingerprint: an authority vouches for the host's name, so renewals are trusted too.
AUTHORITY = "authority"


class Pins:
    """A process's copy of the fingerprints, by `host:port`. The API keeps the record.

    `stored` is None until the API has been heard: until then, no use is known to be the first.
    """

    def __init__(self, stored: Mapping[str, str] | None) -> None:
        self.stored = stored
        self._first: dict[str, str] = {}
        self._latest: dict[str, str] = {}

    def of(self, server: str) -> str | None:
        return (self.stored or {}).get(server) or self._first.get(server)

    def trusts(self, server: str, fingerprint: str) -> bool:
        if self.of(server) is None:
            self._first.setdefault(server, fingerprint)
        self._latest[server] = fingerprint
        return self.of(server) == fingerprint

    def sync(self, bus: Bus, servers: Collection[str]) -> None:
        """Hears the API, and tells it again of each certificate that is not its own."""
        if not servers:
            # Other replicas go on adding to the record.
            self.stored = None
            return
        if (posted := bus.read([TOPIC])[0]) is not None:
            self.stored = json.loads(posted)
        stored = self.stored or {}
        seen = {
            server: (self._latest if server in stored else self._first).get(server)
            for server in servers
        }
        news = [each for each in seen.items() if each[1] not in (None, stored.get(each[0]))]
        bus.put_parcels(TOPIC, [json.dumps(each).encode() for each in news])
