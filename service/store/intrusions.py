"""The alerts that can trigger an alarm panel."""

import json
from collections.abc import Sequence

from oddframe.service.store.database import Database
from oddframe.service.store.stored_alert import StoredAlert, read_alert


def recent_intrusions(database: Database, since_s: float, also: Sequence[int]) -> list[StoredAlert]:
    """Those that are open, have begun since then, or have one of the numbers in `also`."""
    with database.read() as db:
        rows = db.execute(
            "SELECT number FROM alerts NOT INDEXED WHERE kind IN ('rule', 'hours') AND number IN ("
            "SELECT number FROM alerts INDEXED BY alerts_open WHERE state = 'open' UNION "
            "SELECT number FROM alerts INDEXED BY alerts_by_start WHERE start_us >= ? UNION "
            "SELECT value FROM json_each(?))",
            [round(since_s * 1e6), json.dumps(also)],
        )
        return [alert for (number,) in rows.fetchall() if (alert := read_alert(db, number))]
