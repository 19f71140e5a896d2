"""The title and lines of a message for people."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from oddframe.service.config.receiver import Receiver
from oddframe.service.notify.notification import Notification
from oddframe.service.reports import wording as reports
from oddframe.service.reports.figures import Figures, Report

UNCHECKED = "Unchecked: the object detector was not running, so a false alarm is more likely"
# Some services cut a message at 1,024 characters, and the links come last.
_NAMES_CHARS = 600

Data = Mapping[str, Any]


def words(notification: Notification, receiver: Receiver) -> tuple[str, list[str]]:
    """A notification that an earlier release queued lacks some fields."""
    data, step = notification.data, notification.step
    if step == "test":
        return "Test from oddframe", list(filter(None, ["Alerts will arrive here.", data["url"]]))
    if step == "report":
        return _report_words(data)
    alerts: Sequence[Data] = data.get("alerts", [data])
    first, several = alerts[0], len(alerts) > 1
    who = f"{len(alerts)} cameras" if several else first["camera_name"]
    start = min(datetime.fromisoformat(each["start"]) for each in alerts)
    lines = [_names(alerts) if several else ""]
    if step == "closed":
        end = max(datetime.fromisoformat(each["end"]) for each in alerts)
        back = f"{who} {'are' if several else 'is'} back"
        title = f"{who}: rules run again" if first.get("subject") == "rules" else back
        lines.append(f"Out from {local_time(start, receiver)} to {local_time(end, receiver)}")
    else:
        title = f"{who}: {first['label']}"
        if several and first["label"].startswith("camera "):
            title = f"{who} {first['label'].removeprefix('camera ')}"
        if len({each["reason"] for each in alerts}) == 1:
            lines.append(first["reason"])
        lines += [_what_it_saw(first), f"Began {local_time(start, receiver)}"]
        if first.get("end"):
            lines.append(f"Ended {local_time(datetime.fromisoformat(first['end']), receiver)}")
    if step in ("repeated", "escalated"):
        title = f"Not acknowledged: {title}"
    if step == "escalated":
        lines.insert(0, f"Passed on to you from {first['escalated_from']}")
    link = data.get("acknowledge_url")
    lines = [*map(_inert, lines), data["url"], f"Acknowledge: {link}" if link else ""]
    return _inert(title), list(filter(None, lines))


def _report_words(data: Data) -> tuple[str, list[str]]:
    report, today = Report.model_validate(data), Figures.model_validate(data["today"])
    lines = reports.summary(report)
    if today.expected_s:
        lines.append(
            f"Since then, {reports.alerts(today).lower()}; watched {reports.watched(today)}"
        )
    title = f"Camera report for {reports.period(report)}"
    return title, list(filter(None, [*map(_inert, lines), data["url"]]))


def local_time(time: datetime, receiver: Receiver) -> str:
    return f"{receiver.local(time):%a %d %b %H:%M:%S %Z}"


def _names(alerts: Sequence[Data]) -> str:
    names = sorted(each["camera_name"] for each in alerts)
    while len(", ".join(names)) > _NAMES_CHARS and len(names) > 1:
        names.pop()
    more = len(alerts) - len(names)
    return ", ".join(names) + (f" and {more} more" if more else "")


def _what_it_saw(data: Data) -> str:
    """A rule's reason names its things already, and that of an unusual hour names one.

    >>> things = [{"class": kind} for kind in ("person", "animal", "person")]
    >>> _what_it_saw({"kind": "anomaly", "objects": things})
    'Saw 2 people, 1 animal'
    """
    if data.get("unchecked"):
        return UNCHECKED
    counts = Counter(each["class"] for each in data.get("objects", ()))
    if data["kind"] == "rule" or (data["kind"] == "hours" and counts.total() == 1):
        return ""
    names = [
        f"{count} {kind if count == 1 else 'people' if kind == 'person' else kind + 's'}"
        for kind, count in counts.most_common()
    ]
    return f"Saw {', '.join(names)}" if names else ""


def _inert(text: str) -> str:
    """One line, fit for a header. Chats ring for @everyone even in plain text, unless it is cut."""
    line = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())
    return re.sub(r"@(?=[\w&!])", "@\u200b", line)
