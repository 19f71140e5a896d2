import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddframe.models.alerting.incidents import IncidentTracker
from oddframe.models.core.types import UNUSUAL, UNUSUAL_MOTION
from oddframe.models.detectors.base import Score
from oddframe.models.video.clip import Span

LABELS = {"scene": UNUSUAL_MOTION, "events": "fight", "prompts": "a fall", "ae": UNUSUAL}


def changes_of(learning=False, **series):
    """One value a second for each detector, against a threshold of 0.5."""
    tracker, changes = IncidentTracker(), []
    for second, values in enumerate(zip(*series.values(), strict=True)):
        span = Span(second, second + 1)
        scores = [
            (name, Score(span, value, 0.5, LABELS[name], learning=learning))
            for name, value in zip(series, values, strict=True)
        ]
        changes += tracker.push(scores, span.end_s)
    return changes + tracker.close()


def closed(**series):
    return [change.incident for change in changes_of(**series) if change.type == "closed"]


def test_a_lull_is_one_incident_and_a_long_calm_makes_two():
    assert len(closed(events=[0.9] + [0] * 5 + [0.9])) == 1
    assert len(closed(events=[0.9] + [0] * 9 + [0.9])) == 2


def test_a_score_near_the_threshold_holds_an_incident_but_opens_none():
    assert closed(events=[0.45] * 20) == []
    (incident,) = closed(events=[0, 0.6] + [0.45] * 20 + [0])
    assert (incident.start_s, incident.opened_s, incident.end_s) == (1, 2, 22)


def test_three_detectors_make_one_incident_led_by_the_strongest_that_names_it():
    changes = changes_of(scene=[0.9] * 4, events=[0, 0.6, 0.7, 0], prompts=[0, 0, 0, 0.6])

    assert [(change.type, change.incident.label) for change in changes] == [
        ("opened", UNUSUAL_MOTION),
        ("updated", UNUSUAL_MOTION),
        ("updated", "fight"),
        ("updated", "fight"),
        ("closed", "fight"),
    ]
    assert changes[-1].incident.detectors == ("scene", "events", "prompts")
    assert changes[-1].incident.peak == 0.7


@pytest.mark.parametrize(
    ("scene", "events", "prompts", "leader"),
    [
        pytest.param([0.9] * 4, [0, 0.51, 0, 0], [0] * 4, "scene", id="one clip just reaches"),
        pytest.param([0, 0, 0.6, 0.9], [0.61, 0, 0.57, 0], [0] * 4, "scene", id="a panic"),
        pytest.param([0.95] * 4, [0.51] * 4, [0] * 4, "events", id="a faint fight that lasts"),
        pytest.param([0.95] * 4, [0, 0.9, 0, 0], [0] * 4, "events", id="one clear clip"),
        pytest.param([0.95] * 4, [0, 0.68, 0, 0], [0, 0.65, 0, 0], "events", id="two agree"),
        pytest.param([0.55] * 4, [0, 0.7, 0, 0], [0] * 4, "events", id="scene is faint"),
        pytest.param([0] * 4, [0.51, 0, 0, 0], [0, 0.8, 0, 0], "prompts", id="not the first"),
    ],
)
def test_the_strongest_finding_leads(scene, events, prompts, leader):
    (incident,) = closed(scene=scene, events=events, prompts=prompts)

    assert (incident.detector, incident.label) == (leader, LABELS[leader])
    assert "events" in incident.detectors


def test_strength_is_measured_from_each_detectors_own_threshold():
    span = Span(0, 1)
    scores = [
        ("events", Score(span, 0.82, 0.8, "fight")),
        ("scene", Score(span, 0.7, 0.4, UNUSUAL_MOTION)),
    ]

    assert IncidentTracker().push(scores, 1)[-1].incident.detector == "scene"


def test_a_peak_that_leads_only_later_asks_for_no_picture_of_the_later_clip():
    *_, confirmed, _ = changes_of(scene=[0.95] * 3, events=[0.8, 0, 0.55])

    assert (confirmed.incident.peak, confirmed.incident.peak_s) == (0.8, 1)
    assert not confirmed.new_peak


def test_a_normal_only_network_yields_the_lead_to_scene_once_that_is_confirmed():
    changes = changes_of(ae=[0.9, 0.9, 0.9, 1], scene=[0, 0.65, 0.65, 0.65])

    assert [change.incident.detector for change in changes] == ["ae", "ae", "scene", "scene"]


@pytest.mark.parametrize("step_s", [-3600, 3600, -1.8e9, 1.8e9])
@pytest.mark.parametrize("told", [False, True])
def test_an_incident_ends_in_time_whatever_the_clock_does(step_s, told):
    tracker, changes = IncidentTracker(), []
    for second, value in enumerate([0.9] * 4 + [0] * 10):
        if told and second == 2:
            tracker.shift(step_s)
        start_s = 1.8e9 + second + step_s * (second >= 2)
        score = Score(Span(start_s, start_s + 1), value, 0.5, "fight")
        changes += tracker.push([("events", score)], start_s + 1)

    incidents = [change.incident for change in changes if change.type == "closed"]
    assert [each.end_s - each.start_s for each in incidents] == ([4] if told else [2, 2])
    assert all(each.start_s < each.peak_s <= each.end_s for each in incidents)


def test_a_detector_that_is_learning_opens_nothing():
    assert changes_of(learning=True, scene=[1.0] * 5) == []


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.sampled_from([0.0] * 8 + [0.45, 0.6, 0.9])] * 2), max_size=60))
def test_incidents_open_and_close_in_turn_and_cover_every_high_score(pairs):
    changes = changes_of(scene=[pair[0] for pair in pairs], events=[pair[1] for pair in pairs])

    assert re.fullmatch("(ou*c)*", "".join(change.type[0] for change in changes))
    incidents = [change.incident for change in changes if change.type == "closed"]
    assert [incident.number for incident in incidents] == list(range(len(incidents)))
    for second, pair in enumerate(pairs):
        if max(pair) >= 0.5:
            assert sum(each.start_s <= second < each.end_s for each in incidents) == 1
