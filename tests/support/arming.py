"""A site with groups and rules, and the alerts of those rules."""

from datetime import UTC, datetime

from oddframe.service.config.camera import Camera
from support.api import event

RULES = {"intruder": {"object": "person", "when": "armed"}, "parked": {"object": "vehicle"}}


def guarded(**fields):
    """`yard` and `gate` are outside, and `hall` is inside."""
    groups = {"yard": "outside", "gate": "outside", "hall": "inside"}
    return {
        id: Camera(id=id, url="demo:", group=group, rules=RULES, **fields)
        for id, group in groups.items()
    }


def moment(api, in_s=0.0):
    return datetime.fromtimestamp(api.clock.unix() + in_s, UTC)


def rule_alert(api, id, rule="intruder", entry_s=None, **fields):
    entry_until = moment(api, entry_s) if entry_s else None
    fields = {"kind": "rule", "label": rule, "subject": rule, "start": moment(api), **fields}
    return event(id, entry_until=entry_until, **fields)


def closing(api, opened):
    changes = {"state": "closed", "revision": 1, "end": moment(api)}
    return opened.model_copy(
        update={"type": "closed", "alert": opened.alert.model_copy(update=changes)}
    )
