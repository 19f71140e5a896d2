"""The API role's share of access: the named tokens, the sessions and the audit log."""

import logging
import sqlite3
from collections.abc import Sequence

from prometheus_client import Counter

from oddframe.service.access.audit import record
from oddframe.service.access.keyring import Keyring
from oddframe.service.access.principal import Principal
from oddframe.service.access.sessions import Sessions
from oddframe.service.api.core import Core
from oddframe.service.runtime.loop import Loop
from oddframe.service.store.database import StoreError

END_SESSIONS_EVERY_S = 10.0

log = logging.getLogger(__name__)


class Access:
    def __init__(self, core: Core) -> None:
        self.loops = [Loop("end old sessions", self._end_sessions, END_SESSIONS_EVERY_S)]
        self._sessions: Sessions | None = None
        self.keyring = Keyring(core.database)
        self._database = core.database
        self._dropped = Counter(
            "oddframe_audit_dropped", "Changes that only the log records", registry=core.registry
        )

    def open_sessions(self, root_token: str) -> Sessions:
        self._sessions = Sessions(self._database, self.keyring, root_token)
        return self._sessions

    def _end_sessions(self) -> None:
        if self._sessions:
            self._sessions.end_old()

    def audit(self, who: Principal, action: str, subject: str, camera: str | None = None) -> None:
        self.audit_each(who, action, subject, [camera])

    def audit_each(
        self, who: Principal, action: str, subject: str, cameras: Sequence[str | None]
    ) -> None:
        """The change is made already, so a failure here must not report that it was not."""

        def write(db: sqlite3.Connection) -> None:
            for camera in cameras:
                record(db, who, action, subject, camera)

        try:
            self._database.write(write)
        except StoreError as error:
            self._dropped.inc()
            log.error("not in the audit log (%s): %r", error, (who.name, action, subject, cameras))

    def problems(self) -> list[str]:
        return []

    def hear_alerts(self) -> None:
        pass
