"""Makes one message for people of the cameras that fail together, or come back together.

Each alert keeps its own notification in the outbox. They only wait for each other to be sent, so
a restart or a mute in between loses none.
"""

from collections.abc import Iterable, Iterator

from oddframe.service.notify.outbox import QueuedNotification
from oddframe.service.notify.subscription import Subscription

# They wait until none has come for the first time, but no longer than the second.
GOING_S = (10.0, 60.0)
# Cameras take different times to start, and good news is in no hurry.
RETURNING_S = (30.0, 120.0)

Batch = list[QueuedNotification]


def batches(
    due: Iterable[QueuedNotification], subscription: Subscription, now_s: float
) -> Iterator[Batch]:
    """The entries of each message that is ready. Hold the outbox's lock while iterating."""
    alike: dict[tuple[str, str], Batch] = {}
    for entry in due:
        notification = entry.notification
        if not (subscription.for_people and notification.kind == "offline"):
            yield [entry]
            continue
        if entry.gathering is None:
            data = notification.data
            about = data.get("subject", "") if notification.step == "closed" else data["label"]
            entry.gathering = about, now_s
        alike.setdefault((notification.step, entry.gathering[0]), []).append(entry)
    for (step, _), batch in alike.items():
        quiet_s, longest_s = RETURNING_S if step == "closed" else GOING_S
        times_s = [entry.gathering[1] for entry in batch if entry.gathering]
        waited = now_s >= min(max(times_s) + quiet_s, min(times_s) + longest_s)
        if waited or _may_join(step, subscription) <= {e.notification.camera for e in batch}:
            yield batch


def _may_join(step: str, subscription: Subscription) -> set[str]:
    out = {camera for camera, kind in subscription.outbox.standing() if kind == "offline"}
    return out if step in ("closed", "repeated") else subscription.watched() - out
