"""Queues yesterday's report for each receiver that asks for it, once a day.

The day is saved with its notification, so a crash neither loses nor doubles one. After an outage
the report that is due goes late, and also covers the days that were missed, up to a week.

Its days are the receiver's, for every camera. A camera's own day may not be over yet, and the rest
of it would then be in no report.
"""

from datetime import date, datetime, timedelta

from oddframe.service.notify.notification import report_notification
from oddframe.service.notify.subscription import Subscription
from oddframe.service.reports.building import USUAL_DAYS, build_report
from oddframe.service.store.database import Database

_DAY = timedelta(days=1)


def queue_report(
    subscription: Subscription, database: Database, now: datetime, public_url: str | None
) -> None:
    receiver, outbox = subscription.receiver, subscription.outbox
    if receiver.report_at is None:
        outbox.reported = None
        return
    local = receiver.local(now)
    due = (local - timedelta(minutes=receiver.report_at)).date()
    last = date.fromisoformat(outbox.reported) if outbox.reported else None
    # Moving the time later takes `due` back by a day. More than that is a clock that was wrong.
    if last and due <= last <= due + _DAY:
        return
    notification = None
    if last and last < due:
        since = max(last, due - USUAL_DAYS * _DAY)
        name, zone = subscription.name, receiver.timezone
        report = build_report(database, since, due - _DAY, now, subscription.watches, zone)
        today = build_report(database, due, local.date(), now, subscription.watches, zone)
        notification = report_notification(name, report, today.total, zone, now, public_url)
    with outbox.lock:
        if notification:
            outbox.add(notification, now.timestamp())
        outbox.reported = due.isoformat()
        outbox.save()
