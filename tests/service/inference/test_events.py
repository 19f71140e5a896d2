import random
from collections import defaultdict
from dataclasses import replace

import pytest

from oddframe.models.alerting.incidents import (
    Incident,
    IncidentChange,
    IncidentTracker,
    OngoingFinding,
)
from oddframe.models.detectors.base import Score
from oddframe.models.video.clip import Span
from oddframe.service.inference.events import AlertEventBuilder
from support.service import camera_clip


def change(type, number):
    incident = Incident(number, "anomaly", "d", ("d",), f"{number}", "", 1, 2, 3, 0.9, 2, 0.5, ())
    return IncidentChange(type, incident, new_peak=False)


def take(alerts, *changes, clip=None):
    return alerts.take(changes, clip, [], "view")


def test_whichever_changes_are_lost_each_alert_opens_once_and_closes_once():
    rng = random.Random(0)
    whole = [change(type, n) for n in range(5) for type in ("opened", "updated", "closed")]
    for _ in range(200):
        changes = [each for each in whole if rng.random() < 0.6]
        alerts, stories = AlertEventBuilder("door"), defaultdict(list)
        for event in [e for each in changes for e in take(alerts, each)] + alerts.close_all():
            stories[event.alert.id].append(event)

        assert len(stories) == len({each.incident.number for each in changes})
        for story in stories.values():
            assert [e.type for e in story] == ["opened", *["updated"] * (len(story) - 2), "closed"]
            assert [e.alert.revision for e in story] == list(range(len(story)))
            assert len({e.alert.label for e in story}) == 1


@pytest.mark.parametrize(("start_s", "continues"), [(1, True), (12, False)])
def test_only_a_new_owners_first_and_early_incident_continues_an_alert(start_s, continues):
    alerts = AlertEventBuilder("door", inherited=True)
    alerts.take([], camera_clip(start_s=0).clip, [], "view")
    first = IncidentChange("opened", replace(change("opened", 0).incident, start_s=start_s), False)
    events = take(alerts, first) + take(alerts, change("opened", 1))

    assert [event.continues for event in events] == [continues, continues, False]


class Door:
    """A camera whose video stops in the midst of an anomaly."""

    def __init__(self, wait_s):
        self.tracker, self.alerts, self.events = IncidentTracker(), AlertEventBuilder("door"), []
        self.clip(0, 0.9)
        self.events += take(self.alerts, *self.tracker.interrupt(1.6, wait_s))
        self.events += self.alerts.close_all(keep=self.tracker.keys())

    def clip(self, start_s, value):
        clip, span = camera_clip(start_s=start_s).clip, Span(start_s, start_s + 1.6)
        score = Score(span=span, value=value, threshold=0.5, label="fight")
        changes = self.tracker.push([("d", score)], span.end_s) + self.tracker.overdue(clips=1)
        self.events += take(self.alerts, *changes, clip=clip)


@pytest.mark.parametrize("step_s", [0, 3600])
def test_an_incident_that_goes_on_after_a_gap_in_the_video_is_one_alert(step_s):
    door = Door(600)
    door.tracker.shift(step_s)
    door.clip(step_s + 11, 0.7)
    door.clip(step_s + 12.4, 0.8)
    door.clip(step_s + 30, 0.1)

    assert [event.type for event in door.events] == ["opened", "closed"]
    first, last = door.events[0].alert, door.events[-1].alert
    assert (last.id, last.peak) == (first.id, 0.9)
    assert (last.start.timestamp(), last.end.timestamp()) == (step_s, step_s + 14)


@pytest.mark.parametrize(("wait_s", "calm_clips"), [(600, 3), (1e-9, 0)])
def test_it_ends_where_the_video_did_if_that_comes_back_calm_or_not_at_all(wait_s, calm_clips):
    door = Door(wait_s)
    assert [event.type for event in door.events] == ["opened"]
    for _ in range(calm_clips):
        door.clip(11, 0.1)
    door.events += take(door.alerts, *door.tracker.overdue())

    assert [event.type for event in door.events] == ["opened", "closed"]
    assert door.events[-1].alert.end.timestamp() == 1.6


def test_incidents_of_three_keys_are_open_together_and_end_apart():
    tracker, alerts = IncidentTracker(), AlertEventBuilder("door", "key", inherited=True)
    gate, fence = (OngoingFinding("covered", "", 0, subject) for subject in ("gate", "fence"))
    fight = Score(span=Span(0, 1.6), value=0.9, threshold=0.5, label="fight")

    changes = tracker.follow("tamper", [gate, fence], fight.span)
    opened = take(alerts, *changes, *tracker.push([("d", fight)], 1.6))
    assert [(e.type, e.alert.subject, e.continues, e.camera_key) for e in opened] == [
        ("opened", subject, True, "key") for subject in ("gate", "fence", "")
    ]
    assert len(alerts.ids()) == 3

    closed = take(alerts, *tracker.follow("tamper", [fence], Span(1.6, 3.2)))
    closed += take(alerts, *tracker.interrupt(3.2))
    assert [(e.type, e.alert.id) for e in closed] == [
        ("closed", opened[n].alert.id) for n in (0, 2)
    ]
    assert alerts.ids() == {opened[1].alert.id}
