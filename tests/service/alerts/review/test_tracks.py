"""An alert's objects and their paths, from a worker's results to the API's replies."""

from dataclasses import replace

import pytest

from oddframe.models.alerting.incidents import IncidentTracker
from oddframe.models.core.types import ObjectFrame, TrackedObject
from oddframe.models.detectors.base import Score
from oddframe.models.video.clip import CLIP_S, Span
from oddframe.service.bus.messages import MAX_TRACK_POINTS, AlertEvent, TrackPoint
from oddframe.service.inference.events import AlertEventBuilder
from oddframe.service.store.media import MediaFile
from support.api import NOON, event, receive

NOON_S = NOON.timestamp()
BOX = (0.1, 0.1, 0.2, 0.2)


def frame(time_s):
    left = (time_s - NOON_S) / 100
    bicycle = TrackedObject(7, "bicycle", 0.9, (left, 0.5, left + 0.1, 0.7), time_s)
    return ObjectFrame(time_s, (bicycle, TrackedObject(8, "person", 0.9, BOX, time_s)), False)


def worker(clips, alarming, named=True):
    """Its events, as they come off the bus. The last step of each `alarming` clip scores high."""
    incidents, alerts, events = IncidentTracker(), AlertEventBuilder("yard"), []
    for number in range(clips):
        start_s = NOON_S + number * CLIP_S
        frames = [frame(start_s + offset_s) for offset_s in (0.3, 0.7, 1.1, 1.5)]
        bicycle, span = frames[-1].objects[0], Span(start_s + 1.2, start_s + CLIP_S)
        score = Score(span, 0.9 * (number in alarming), 0.5, "fast", boxes=(bicycle.box,))
        seen = {"objects": (bicycle,)} if named else {"unchecked": True}
        scores = [("scene", replace(score, **seen))]
        changes = incidents.push(scores, span.end_s)
        events += alerts.take(changes, None, [], "view", frames if named else (), scores)
    return [AlertEvent.model_validate_json(each.model_dump_json()) for each in events]


def frames_of(api, id):
    return api.get(f"/api/v1/alerts/{id}/tracks")["frames"]


def test_the_named_thing_is_followed_from_before_the_alert_and_nobody_is_told_twice(api):
    events = worker(20, range(10, 20))
    with api.websocket("alerts?after=0") as socket:
        api.commit(*events)
        api.role.alerts.record(events)
        [message] = receive(socket)

    [alert] = api.get("/api/v1/alerts")["items"]
    saw = [{"class": "bicycle", "track": 7, "box": [0.175, 0.5, 0.275, 0.7], "fixed": False}]
    assert alert["objects"] == message["objects"] == saw
    assert (alert["revision"], alert["unchecked"], api.role.alerts.last_seq()) == (0, False, 1)
    frames = frames_of(api, alert["id"])
    assert [[each["track"] for each in one["objects"]] for one in frames] == [[7]] * len(frames)
    lefts = [one["objects"][0]["box"][0] for one in frames]
    assert lefts == pytest.approx([n * 0.004 + 0.075 for n in range(62)], abs=0.001)
    assert frames[0]["time"] == "2026-05-04T12:00:07.500000Z"


def test_an_unchecked_alert_says_so_and_is_followed_by_its_detectors_boxes(api):
    events = worker(12, range(2, 5), named=False)
    api.commit(*events)

    [alert] = api.get("/api/v1/alerts")["items"]
    assert (alert["state"], alert["objects"], alert["unchecked"]) == ("closed", [], True)
    things = [each for one in frames_of(api, alert["id"]) for each in one["objects"]]
    assert [(each["class"], each["track"]) for each in things] == [(None, None)] * 3


def test_a_later_mask_hides_points_and_they_go_with_the_video(api):
    api.http.post("/api/v1/cameras", json={"id": "yard", "url": "demo:"})
    api.commit(*(events := worker(20, range(10, 20))))
    id = events[0].alert.id

    api.http.patch("/api/v1/cameras/yard/tuning", json={"privacy_masks": [[0, 0.4, 0.3, 1]]})
    assert 0.25 < frames_of(api, id)[0]["objects"][0]["box"][0] < 0.27

    media, number = api.role.alerts.snapshots.media, api.get(f"/api/v1/alerts/{id}")["number"]
    api.role.database.write(lambda db: media.delete(db, [MediaFile(number, "clip")]))
    assert frames_of(api, id) == []


def test_an_alert_keeps_a_bounded_number_of_points_whoever_sends_them(api):
    points = tuple(TrackPoint(n, 1, "bag", BOX) for n in range(MAX_TRACK_POINTS + 9))
    first = event("old").model_copy(update={"points": points[:9]})
    api.commit(first, event("new").model_copy(update={"points": points[9:], "continues": True}))

    assert len(frames_of(api, "old")) == MAX_TRACK_POINTS


def test_a_message_that_an_earlier_release_logged_is_replayed_with_objects(api):
    api.commit(event("a"))
    strip = "UPDATE alert_events SET message = json_remove(message, '$.objects', '$.unchecked')"
    api.role.database.write(lambda db: db.execute(strip))

    with api.websocket("alerts?after=0") as socket:
        [message] = receive(socket)
    assert (message["id"], message["objects"], message["unchecked"]) == ("a", [], False)
