"""The named tokens, the sessions and the audit log of one API role."""

import logging

from prometheus_client import CollectorRegistry, Counter

from oddframe.service.access.principal import Principal
from oddframe.service.access.tokens import SessionRegistry, TokenRegistry
from oddframe.service.runtime.loop import Loop
from oddframe.service.store.audit import record
from oddframe.service.store.database import Database, StoreError, Transaction

END_SESSIONS_EVERY_S = 10.0

log = logging.getLogger(__name__)


class AccessControl:
    """The holder of the tokens and sessions, which also writes the audit log."""

    def __init__(self, database: Database, registry: CollectorRegistry) -> None:
        self.loops = [Loop("end old sessions", self._end_sessions, END_SESSIONS_EVERY_S)]
        self.tokens = TokenRegistry(database)
        self._sessions: SessionRegistry | None = None
        self._database = database
        self._dropped = Counter(
            "oddframe_audit_dropped", "Changes that only the log records", registry=registry
        )

    def open_sessions(self, root_token: str) -> SessionRegistry:
        self._sessions = SessionRegistry(self._database, self.tokens, root_token)
        return self._sessions

    def _end_sessions(self) -> None:
        if self._sessions:
            self._sessions.end_old()

    def audit(self, who: Principal, action: str, subject: str, *cameras: str) -> None:
        """The change is made already, so a failure here must not report that it was not."""

        def write(db: Transaction) -> None:
            for camera in cameras or [None]:
                record(db, who.name, action, subject, camera)

        try:
            self._database.write(write)
        except StoreError as error:
            self._dropped.inc()
            log.error("not in the audit log (%s): %r", error, (who.name, action, subject, cameras))
