"""Past alerts and scores, put straight into a database."""

import json
from datetime import timedelta

from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.scores import ScoreStore
from support.api import event, score


def scored(database, start, length_s, camera="yard", **fields):
    """One long score stands for a run of them."""
    item = score(start, camera, **fields)
    end = start + timedelta(seconds=length_s)
    ScoreStore(database).add([item.model_copy(update={"end": end})])


def raised(database, id, start, length_s=9, review="pending", answered_s=None, **fields):
    columns = {key: fields.pop(key, None) for key in ("suppressed_by", "called_off")}
    closed = event(id, closed=True, start=start, **fields)
    alert = closed.alert.model_copy(update={"end": start + timedelta(seconds=length_s)})
    AlertStore(database, past=True).record([closed.model_copy(update={"alert": alert})])
    if answered_s is not None:
        at = start + timedelta(seconds=answered_s)
        columns["acknowledged"] = json.dumps({"by": "gate", "at": at.isoformat()})
    columns["review"] = review
    update = f"UPDATE alerts SET {', '.join(f'{key} = ?' for key in columns)} WHERE id = ?"
    database.write(lambda db: db.execute(update, [*columns.values(), id]), vital=False)
