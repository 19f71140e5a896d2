"""The things that rules leave out, because an alert about them was judged a false alarm.

Triggers keep a row for each verdict, and remove it when that is undone: see migration 007.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from pydantic import TypeAdapter

from oddframe.models.core.types import FixedObject
from oddframe.models.perception.objects import ious
from oddframe.service.bus.messages import AlertObject
from oddframe.service.store.alerts import last_number
from oddframe.service.store.database import Database

# For each camera. The oldest goes first.
MAX_FIXED_OBJECTS = 32
# A `real` verdict reaches further than a false alarm does: silence is the costlier mistake.
_OVERRULED_IOU = 0.3
_REPEATED_IOU = 0.8

_OBJECTS = TypeAdapter(list[AlertObject])


class FixedObjectStore:
    """Reads each camera's fixed objects from the verdicts, and again only when those change."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._known: tuple[int, dict[str, tuple[FixedObject, ...]]] = -1, {}

    def by_camera(self) -> dict[str, tuple[FixedObject, ...]]:
        with self._database.read() as db:
            if (as_of := last_number(db, "review_changes")) != self._known[0]:
                self._known = as_of, _in_force(db)
        return self._known[1]

    def forget(self, camera: str) -> None:
        def write(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM judged_objects WHERE camera = ?", [camera])
            db.execute("UPDATE sqlite_sequence SET seq = seq + 1 WHERE name = 'review_changes'")

        self._database.write(write)


def _in_force(db: sqlite3.Connection) -> dict[str, tuple[FixedObject, ...]]:
    """Each alert's latest verdict counts, and of the verdicts on one thing the latest decides."""
    rows = db.execute(
        "SELECT camera, real, objects, max(turn) AS latest FROM judged_objects "
        "GROUP BY alert ORDER BY latest DESC"
    )
    real: dict[str, list[FixedObject]] = defaultdict(list)
    false: dict[str, list[FixedObject]] = defaultdict(list)
    for camera, is_real, objects, _ in rows.fetchall():
        for each in _OBJECTS.validate_json(objects):
            thing = FixedObject(each.kind, each.box)
            if is_real:
                real[camera].append(thing)
            elif len(false[camera]) < MAX_FIXED_OBJECTS and not (
                _among(thing, real[camera], _OVERRULED_IOU)
                or _among(thing, false[camera], _REPEATED_IOU)
            ):
                false[camera].append(thing)
    return {camera: tuple(things) for camera, things in false.items()}


def _among(thing: FixedObject, others: Iterable[FixedObject], least_iou: float) -> bool:
    boxes = np.array([each.box for each in others if each.kind == thing.kind], np.float32)
    return bool((ious(np.array([thing.box], np.float32), boxes.reshape(-1, 4)) >= least_iou).any())
