"""Acknowledgements, verdicts and notes. `store.lessons` turns the verdicts into suppressions."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

from oddframe.service.runtime.clock import CLOCK, Clock
from oddframe.service.runtime.errors import NO_SUCH_ALERT, Conflict, NotFound
from oddframe.service.store import audit, lessons, responses, verdicts
from oddframe.service.store.alerts import last_number
from oddframe.service.store.database import Database, StoreError, Transaction
from oddframe.service.store.stored_alert import StoredAlert, VerdictValue, read_alert

CHANGES_PER_READ = 200
# On a site where nobody acknowledges, the alerts that await it would pile up for ever.
AWAITED_FOR_S = 24 * 3600
# The history travels with its alert, in every list.
MAX_ENTRIES = 200
# An open alert can gain a cue after its verdict.
_CUES_KEPT_S = 60.0

# It runs inside a transaction, and returns the numbers of the alerts that it has changed.
_Change = Callable[[Transaction, StoredAlert], list[int]]


class Review:
    """Records what people make of alerts. `by` is the name of their token.

    All this stays out of the alert log, where nothing may follow an alert's closing. The
    `listeners` are called after each change, and must not wait.
    """

    def __init__(self, database: Database) -> None:
        self.listeners: list[Callable[[], None]] = []
        self._database = database
        self._cues: dict[str, tuple[str, ...]] = {}
        self._cues_as_of: tuple[int, float] | None = None

    def acknowledge(self, alert_id: str, by: str) -> StoredAlert:
        return self._change(alert_id, lambda db, alert: _acknowledge(db, alert, by))

    def end_hold(self, alert_id: str, called_off: datetime | None) -> None:
        def change(db: Transaction, alert: StoredAlert) -> list[int]:
            if alert.held:
                responses.end_hold(db, alert.number, called_off)
            return [alert.number]

        self._change(alert_id, change)

    def lapse(self, clock: Clock = CLOCK) -> None:
        expiry = clock.expiry(AWAITED_FOR_S)
        # A full disk is reported elsewhere, and the next call tries again.
        with suppress(StoreError):
            self._database.write(
                lambda db: verdicts.log_changes(db, responses.lapse(db, expiry)), vital=False
            )
        self.announce()

    def announce(self) -> None:
        for listener in self.listeners:
            listener()

    def judge(self, alert_id: str, by: str, value: VerdictValue, note: str) -> StoredAlert:
        return self._change(alert_id, lambda db, alert: _judge(db, alert, by, value, note))

    def annotate(self, alert_id: str, by: str, note: str) -> StoredAlert:
        return self._change(alert_id, lambda db, alert: _annotate(db, alert, by, note))

    def undo(self, alert_id: str, by: str) -> StoredAlert:
        return self._change(alert_id, lambda db, alert: _undo(db, alert, by))

    def real_cues(self) -> dict[str, tuple[str, ...]]:
        """By camera, the cues of the anomalies that were judged real. They must not be learned."""
        with self._database.read() as db:
            as_of = last_number(db, "review_changes"), time.monotonic() // _CUES_KEPT_S
            if as_of != self._cues_as_of:
                self._cues, self._cues_as_of = lessons.real_cues(db), as_of
        return self._cues

    def changes(self, after: int | None) -> tuple[dict[int, StoredAlert], int, bool]:
        """Changed alerts by `seq`, the `seq` to go on from, and whether there are more already.

        A position beyond the log, as after restoring a backup, counts as its end.
        """
        with self._database.read() as db:
            last = last_number(db, "review_changes")
            rows = verdicts.changes(db, last if after is None else after, last, CHANGES_PER_READ)
            alerts = {seq: alert for seq, number in rows if (alert := read_alert(db, number))}
        more = len(rows) == CHANGES_PER_READ
        return alerts, rows[-1][0] if more else last, more

    def _change(self, alert_id: str, change: _Change) -> StoredAlert:
        def write(db: Transaction) -> StoredAlert:
            verdicts.log_changes(db, change(db, _read(db, alert_id)))
            return _read(db, alert_id)

        changed = self._database.write(write)
        self.announce()
        return changed


def _read(db: Transaction, alert_id: str) -> StoredAlert:
    number = verdicts.number_of(db, alert_id)
    if number is not None and (alert := read_alert(db, number)):
        return alert
    raise NotFound(NO_SUCH_ALERT)


def _acknowledge(db: Transaction, alert: StoredAlert, by: str) -> list[int]:
    if alert.acknowledged:
        return []
    responses.acknowledge(db, alert.number, by, CLOCK.utc())
    audit.record(db, by, "alert.acknowledge", alert.id, alert.camera)
    return [alert.number]


def _judge(
    db: Transaction, alert: StoredAlert, by: str, value: VerdictValue, note: str
) -> list[int]:
    if alert.verdict and alert.review == value:
        if note and note != alert.verdict.note:
            return _annotate(db, alert, by, note)
        if note or alert.verdict.by == by:
            return []
    turn = _add(db, alert, by, value, note)
    assert turn is not None
    if not alert.acknowledged:
        responses.acknowledge(db, alert.number, by, CLOCK.utc())
    verdicts.follow_verdict(db, alert.number)
    verdicts.assign_split(db, alert.number, value)
    return [alert.number, *lessons.learn(db, alert.number, alert.id, turn, real=value == "real")]


def _annotate(db: Transaction, alert: StoredAlert, by: str, note: str) -> list[int]:
    _add(db, alert, by, "note", note)
    return [alert.number]


def _undo(db: Transaction, alert: StoredAlert, by: str) -> list[int]:
    if alert.verdict is None:
        return []
    if not verdicts.take_back(db, alert.number, by):
        raise Conflict(
            f"only {alert.verdict.by} can undo this verdict; to overrule it, give your own"
        )
    restored = _add(db, alert, by, "undo", "")
    if alert.verdict.by != by:
        return [alert.number]
    verdicts.follow_verdict(db, alert.number)
    return [alert.number, *lessons.unlearn(db, alert.id, restored)]


def _add(db: Transaction, alert: StoredAlert, by: str, action: str, note: str) -> int | None:
    if action != "undo" and len(alert.history) >= MAX_ENTRIES:
        raise Conflict(f"this alert has {MAX_ENTRIES} verdicts and notes, and takes no more")
    logged = "alert.note" if action == "note" else f"verdict.{action}"
    audit.record(db, by, logged, alert.id, alert.camera)
    return verdicts.add_entry(db, alert.number, action, by, note)
