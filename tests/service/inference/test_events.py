import random
from collections import defaultdict
from dataclasses import replace

import pytest

from oddframe.models.incidents import Change, Incident
from oddframe.service.inference.events import OpenAlerts
from support.service import camera_clip


def change(type, number):
    incident = Incident(number, "anomaly", "d", ("d",), f"{number}", "", 1, 2, 3, 0.9, 2, 0.5, ())
    return Change(type, incident, new_peak=False)


def test_whichever_changes_are_lost_each_alert_opens_once_and_closes_once():
    rng = random.Random(0)
    whole = [change(type, n) for n in range(5) for type in ("opened", "updated", "closed")]
    for _ in range(200):
        changes = [each for each in whole if rng.random() < 0.6]
        alerts, stories = OpenAlerts("door"), defaultdict(list)
        for event in [e for each in changes for e in alerts.apply(each, None)] + alerts.close_all():
            stories[event.alert.id].append(event)

        assert len(stories) == len({each.incident.number for each in changes})
        for story in stories.values():
            assert [e.type for e in story] == ["opened", *["updated"] * (len(story) - 2), "closed"]
            assert [e.alert.revision for e in story] == list(range(len(story)))
            assert len({e.alert.label for e in story}) == 1


@pytest.mark.parametrize(("start_s", "continues"), [(1, True), (12, False)])
def test_only_a_new_owners_first_and_early_incident_continues_an_alert(start_s, continues):
    alerts = OpenAlerts("door", inherited=True)
    alerts.take([], camera_clip(start_s=0).clip, [], "view")
    first = Change("opened", replace(change("opened", 0).incident, start_s=start_s), False)
    events = alerts.apply(first, None) + alerts.apply(change("opened", 1), None)

    assert [event.continues for event in events] == [continues, continues, False]


def seen(type, number, start_s, end_s, peak=0.9):
    incident = change(type, number).incident
    return Change(type, replace(incident, start_s=start_s, end_s=end_s, peak=peak), False)


def cut_short(wait_s):
    alerts = OpenAlerts("door", wait_s=wait_s)
    events = alerts.take([seen("opened", 0, 0, 1.6)], camera_clip(start_s=0).clip, [], "view")
    events += alerts.take([seen("closed", 0, 0, 1.6)], None, [], "view")
    return alerts, events + alerts.close_all(last=False)


def test_an_incident_that_goes_on_after_a_gap_in_the_video_is_one_alert():
    alerts, events = cut_short(600)
    for each in (seen("opened", 1, 11, 12.6, 0.7), seen("closed", 1, 11, 14, 0.8)):
        events += alerts.take([each], camera_clip(start_s=11).clip, [], "view")

    assert [event.type for event in events] == ["opened", "updated", "closed"]
    first, last = events[0].alert, events[-1].alert
    assert (last.id, last.start, last.end.timestamp(), last.peak) == (
        first.id,
        first.start,
        14,
        0.9,
    )


@pytest.mark.parametrize(("wait_s", "calm_clips"), [(600, 3), (1e-9, 0)])
def test_it_ends_where_the_video_did_if_that_comes_back_calm_or_not_at_all(wait_s, calm_clips):
    alerts, events = cut_short(wait_s)
    for _ in range(calm_clips):
        events += alerts.take([], camera_clip(start_s=11).clip, [], "view")
    events += alerts.overdue()

    assert [event.type for event in events] == ["opened", "closed"]
    assert events[-1].alert.end.timestamp() == 1.6
