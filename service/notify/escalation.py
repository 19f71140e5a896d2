"""Repeats the alerts that nobody acknowledges, and then passes them to the next receiver.

A receiver's `FollowUp` is saved with the notifications that it has caused, so a crash neither
loses nor doubles a repeat. An escalation spans two outboxes. The taker saves it first, and takes
each alert only once; until then the giver offers it again.

Waits count from the queueing, so a receiver that fails holds up no chain. After a stop of the
service each step still gets its whole wait.
"""

from collections.abc import Mapping
from datetime import datetime

from oddframe.service.config.receiver import chain_from
from oddframe.service.notify.outbox import FollowUp
from oddframe.service.notify.subscription import Subscription
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.stored_alert import StoredAlert

Subscriptions = Mapping[str, Subscription]


def follow_up(subscriptions: Subscriptions, alerts: AlertStore, now: datetime) -> None:
    busy = [each for each in subscriptions.values() if each.outbox.follow_ups]
    awaiting = alerts.awaiting() if busy else set()
    for subscription in busy:
        # Nothing is sent before it is saved.
        with subscription.outbox.lock:
            for id, state in list(subscription.outbox.follow_ups.items()):
                if id not in awaiting:
                    subscription.outbox.withdraw(id)
                elif _is_due(subscription, state, now) and (alert := alerts.get(id)):
                    _advance(subscription, subscriptions, alert, state, now)
            subscription.outbox.save()


def hand_over(
    leaving: Subscription, subscriptions: Subscriptions, alerts: AlertStore, now: datetime
) -> None:
    """What a receiver that is being removed has left unanswered goes on at once."""
    for id, state in leaving.outbox.follow_ups.items():
        alert = None if state.passed_on else alerts.get(id)
        if alert and alert.awaiting and not leaving.is_muted(alert.camera):
            _pass_on(leaving, subscriptions, alert, now)


def _is_due(subscription: Subscription, state: FollowUp, now: datetime) -> bool:
    receiver = subscription.receiver
    more = receiver.escalate_to or state.repeats < receiver.repeats
    if state.passed_on or not (more and receiver.acknowledge_within_s):
        return False
    # A clock that is set back must not lengthen the wait.
    state.told_s = min(state.told_s, now.timestamp())
    return now.timestamp() >= state.told_s + receiver.acknowledge_within_s


def _advance(
    subscription: Subscription,
    subscriptions: Subscriptions,
    alert: StoredAlert,
    state: FollowUp,
    now: datetime,
) -> None:
    receiver, outbox = subscription.receiver, subscription.outbox
    if subscription.is_muted(alert.camera):
        return
    if state.repeats >= receiver.repeats or not receiver.on_duty(now):
        state.passed_on = _pass_on(subscription, subscriptions, alert, now)
        return
    state.repeats, state.told_s = state.repeats + 1, now.timestamp()
    # Whoever was out of reach needs the message once, and not a pile of its repeats.
    if not outbox.is_failing(alert.id):
        subscription.remind(alert, "repeated", now, repeat=state.repeats)


def _pass_on(
    giver: Subscription, subscriptions: Subscriptions, alert: StoredAlert, now: datetime
) -> bool:
    """To the first down the chain that wants it and is on duty. True once that is stored."""
    receivers = {name: each.receiver for name, each in subscriptions.items()}
    for taker in (subscriptions[name] for name in chain_from(giver.name, receivers)):
        with taker.outbox.lock:
            state = taker.outbox.follow_ups.get(alert.id)
            if not (state and state.escalated):
                if not (taker.wants(alert) and taker.receiver.on_duty(now)):
                    continue
                taker.outbox.follow_up(alert.id, FollowUp(now.timestamp())).escalated = True
                taker.remind(alert, "escalated", now, escalated_from=giver.name)
            return taker.outbox.save()
    return False
