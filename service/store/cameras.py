"""The stored record of every camera that there is or has been."""

import json
import math
import sqlite3
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field

from oddframe.models.core.schedule import Arming, ByHand
from oddframe.models.core.types import Polygon
from oddframe.service.bus.messages import Message
from oddframe.service.config.camera import Assignment, Camera, Origin
from oddframe.service.store import audit
from oddframe.service.store.database import Database

# A camera's id before and after. No camera has the second at that moment.
Move = tuple[str, str]
# Who, the action, its subject, and the camera.
AuditRow = tuple[str, str, str, str]

_MOVING = (
    "DELETE FROM cameras WHERE id = :old",
    "UPDATE alerts SET camera = :new, body = json_set(body, '$.camera', :new) WHERE camera = :old",
    "UPDATE alert_events SET camera = :new, message = json_set(message, '$.camera', :new) "
    "WHERE camera = :old",
    *(
        f"UPDATE {table} SET camera = :new WHERE camera = :old"
        for table in ("series", "signatures", "lessons", "judged_objects", "audit")
    ),
    "UPDATE OR REPLACE scored_spans SET camera = :new WHERE camera = :old",
    "UPDATE OR REPLACE forgotten SET camera = :new WHERE camera = :old",
    "UPDATE tokens SET cameras = replace(cameras, json_quote(:old), json_quote(:new))",
    "DELETE FROM mutes WHERE camera = :old",
    # Whoever has cached what verdicts taught each camera must read it again.
    "UPDATE sqlite_sequence SET seq = seq + 1 WHERE name = 'review_changes'",
)


class ArmingRecord(Message):
    """What `who` last did to a camera's arming, at `set_at_s`, and how it stood when last noted.

    From `lapsed_at_s` on, `by_hand` only says how it was: the schedule has changed since.
    """

    by_hand: ByHand | None = None
    lapsed_at_s: float | None = None
    who: str = ""
    set_at_s: float = 0.0
    was_armed: bool | None = None
    disarmed_at_s: float = 0.0

    def but(self, **fields: Any) -> "ArmingRecord":
        return self.model_copy(update=fields)

    def arming(self, camera: Camera) -> Arming:
        return Arming(camera.arming.schedule, self.by_hand)

    def noting(self, armed: bool, now_s: float) -> "ArmingRecord":
        fell = not armed and self.was_armed is not False
        return self.but(was_armed=armed, disarmed_at_s=now_s if fell else self.disarmed_at_s)

    def disarmed_between(self, camera: Camera, since_s: float, until_s: float) -> bool:
        """How it stood before the last command is not known, and then counts as armed."""
        if since_s <= self.disarmed_at_s <= until_s:
            return True
        arming = self.arming(camera) if until_s < (self.lapsed_at_s or math.inf) else camera.arming
        return self.set_at_s <= until_s and not arming.armed_at(until_s)


class ReplayRecord(Message):
    """How far a camera's recordings have been replayed, with what `settings`, and when: `at_s`.

    Its video runs from `since_s` to `until_s`, and its saved state has learned up to `learned_s`.
    `last_file` tells the file with which a replay came to its end from any other.
    `zone` is that in which the files' names were read, if they needed one.
    """

    settings: dict[str, Any]
    at_s: float
    since_s: float
    until_s: float = 0.0
    learned_s: float = 0.0
    last_file: str = ""
    zone: str = ""


class CameraRecord(Message):
    """What the database keeps of one camera.

    `settings` are those given through the API, with no defaults filled in: all of an added
    camera's, or the changes to one from the config file. `key`, `address` and `view_key` are as in
    `Camera`, and empty until it is first resolved. `name`, `timezone`, `false_alerts_per_day` and
    `masks` are those last in force.
    `former_masks` has its earlier addresses, each with the masks that were drawn when it left.
    `on_worker`: before format 5 an ingest worker defined it, and the API has not had it since.
    """

    origin: Origin
    removed: bool = False
    settings: dict[str, Any] = Field(default_factory=dict)
    key: str = ""
    address: str = ""
    view_key: str = ""
    search_key: str = ""
    reset_at_s: float = 0.0
    # Oldest first; the last is in force.
    deployments: tuple[tuple[Assignment, ...], ...] = ((),)
    name: str | None = None
    timezone: str | None = None
    false_alerts_per_day: float | None = None
    masks: tuple[Polygon, ...] = ()
    former_masks: dict[str, tuple[Polygon, ...]] = Field(default_factory=dict)
    on_worker: bool = False
    arming: ArmingRecord = ArmingRecord()
    replayed: ReplayRecord | None = None

    def but(self, **fields: Any) -> "CameraRecord":
        return self.model_copy(update=fields)


class CameraStore:
    """Reads and writes the cameras' records and certificates."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def records(self) -> dict[str, CameraRecord]:
        rows = self._database.rows("SELECT id, record FROM cameras")
        return {id: CameraRecord.model_validate_json(record) for id, record in rows}

    def save(
        self,
        records: Mapping[str, CameraRecord],
        moves: Sequence[Move],
        audited: Sequence[AuditRow] = (),
    ) -> None:
        """In one transaction, moves each camera's history to its new id and writes `records`."""
        rows = [(id, record.model_dump_json()) for id, record in records.items()]

        def write(db: sqlite3.Connection) -> None:
            for old, new in moves:
                for statement in _MOVING:
                    db.execute(statement, {"old": old, "new": new})
            db.executemany("REPLACE INTO cameras VALUES (?, ?)", rows)
            for entry in audited:
                audit.record(db, *entry)

        self._database.write(write)

    def certificates(self) -> dict[str, str]:
        """The trusted fingerprint of each `host:port`."""
        return dict(self._database.rows("SELECT server, fingerprint FROM certificates"))

    def put_certificate(self, server: str, fingerprint: str) -> None:
        row = [server, fingerprint]
        self._database.write(lambda db: db.execute("REPLACE INTO certificates VALUES (?, ?)", row))


def replayed_spans(db: sqlite3.Connection) -> dict[str, tuple[float, tuple[float, float]]]:
    """By camera, when its recordings were replayed, and the time that they cover."""
    rows = db.execute(
        "SELECT id, json_extract(record, '$.replayed.at_s', '$.replayed.since_s', "
        "'$.replayed.until_s') FROM cameras WHERE json_type(record, '$.replayed') = 'object'"
    )
    times = {id: json.loads(text) for id, text in rows}
    return {id: (at_s, (since_s - 1, until_s)) for id, (at_s, since_s, until_s) in times.items()}


def stored_masks(database: Database, camera: str) -> frozenset[Polygon]:
    """For a command that reads the database and has no registry."""
    query = "SELECT json_extract(record, '$.masks') FROM cameras WHERE id = ?"
    rows = database.rows(query, [camera])
    return frozenset(tuple(map(tuple, mask)) for (masks,) in rows for mask in json.loads(masks))
