"""Searching things by their look, with made-up vectors."""

import json

import cv2
import numpy as np
import pytest
from pydantic import ValidationError

from oddframe.service.bus.requests import THING_READER, VideoAnswer, VideoRequest
from oddframe.service.config.camera import Camera
from oddframe.service.config.recorder import recorder_link
from oddframe.service.search.sentences import look_of
from oddframe.service.store.window import from_us, to_us
from support.api import NOON, event, running_api
from support.media import write_video
from support.programs import wait_for
from support.search import AN_HOUR_AGO_US, CLIP_US, sighting, thing, understand, unit

SEARCH = "/api/v1/search"
RECORDER = "http://nvr.lan/{camera}/{start_ts}/{end_ts}"
CAMERAS = {
    "yard": Camera(id="yard", url="demo:", group="outside", zones={"gate": [0, 0, 0.3, 1]}),
    "door": Camera(id="door", url="demo:", recorder_url=RECORDER),
}
LEFT = (0.1, 0.4, 0.2, 0.6)


@pytest.fixture
def api(tmp_path):
    with running_api(tmp_path, cameras=CAMERAS) as api:
        for things in (True, False):
            understand(api.bus, "box", "dog", "a fight", things=things)
        yield api


def keep(api, *entries):
    api.role.search.index.add(entries)


def numbers(items):
    starts_us = (np.datetime64(item["start"][:-1], "us").astype(int) for item in items)
    return [(each - AN_HOUR_AGO_US) // CLIP_US for each in starts_us]


def find(api, **params):
    return numbers(api.everything(SEARCH, **params))


def test_things_that_match_come_first_and_it_is_said_when_none_does(api):
    keep(api, thing(0, box=LEFT), thing(10, dog=0.2), thing(20, dog=0.3), thing(30, dog=0.12))
    keep(api, sighting(100, embedding=unit(dog=0.9)))

    page = api.get(SEARCH, q="dog")

    assert numbers(page["items"]) == find(api, q="dog", limit=2) == [20, 10, 30, 100, 0]
    assert [each["matches"] for each in page["items"]] == [True, True, False, None, False]
    assert [each["object"] for each in page["items"]] == ["vehicle"] * 3 + [None, "vehicle"]
    scores = [each["score"] for each in page["items"]]
    assert scores == sorted(scores, reverse=True)
    assert page["matches"] is True
    assert api.get(SEARCH, q="box")["matches"] is False
    assert api.get(SEARCH, q="dog", among="clips")["matches"] is None
    assert find(api, q="a fight") == [100]


@pytest.mark.parametrize(
    ("sentence", "look"),
    [
        ("People Fighting", None),
        ("somebody who climbs the fence", None),
        ("a car on fire", None),
        ("walking", None),
        ("a fire engine", ("a fire engine", "lead", None)),
        ("a man in running shoes", ("a man in running shoes", "lead", None)),
        ("a parked white van", ("a white van", "lead", None)),
        ("a white van leaving last night", ("a white van", "lead", None)),
        ("a man in red running", ("a man in red running", None, None)),
        ("Somebody walking by?", ("somebody", "kind", "person")),
        ("a van", ("a van", None, "vehicle")),
    ],
)
def test_an_action_is_told_from_a_look(sentence, look):
    assert look_of(sentence) == look


def test_a_class_by_its_name_always_matches_and_a_general_word_is_never_denied(api):
    keep(api, thing(0, kind="person"), thing(10))
    understand(api.bus, "a person", "a van", things=True)

    person, van = (api.get(SEARCH, q=q, among="things") for q in ("a person", "a van"))

    assert (numbers(person["items"]), person["matches"]) == ([0], True)
    assert (numbers(van["items"]), van["matches"]) == ([10], None)
    assert api.get(SEARCH, q="a person", object="vehicle")["matches"] is False


def test_pages_do_not_repeat_while_better_things_arrive(api):
    keep(api, thing(0, dog=0.5), thing(10, dog=0.4))
    keep(api, sighting(100))
    first = api.get(SEARCH, q="dog", limit=1)
    keep(api, thing(20, dog=0.9))

    rest = api.get(SEARCH, q="dog", cursor=first["next"])

    assert numbers(first["items"] + rest["items"]) == [0, 10, 100]


def test_filters_by_object_zone_and_group(api):
    keep(
        api,
        thing(0, kind="person", dog=0.5),
        thing(10, came_from=LEFT, dog=0.4),
        thing(20, "door", came_from=LEFT, dog=0.3),
        sighting(100, box=LEFT),
    )

    assert find(api, q="dog", object="vehicle") == [10, 20]
    assert find(api, q="dog", zone="gate") == [10, 100]
    assert find(api, q="dog", group="outside", among="things") == [0, 10]
    assert find(api, q="dog", zone="absent") == find(api, q="dog", group="absent") == []


def test_more_like_one_gives_others_of_its_class_to_those_who_may_see_it(api):
    keep(
        api,
        thing(0, dog=0.9),
        thing(10, "door", dog=0.8),
        thing(20, fight=0.9),
        thing(30, kind="person", dog=0.9),
    )
    first = api.get(SEARCH, q="dog", object="vehicle")["items"][0]["id"]
    porter = api.token("porter", cameras=["door"])

    assert find(api, like_result=first) == [10, 20]
    hidden, absent = (api.ask("GET", f"{SEARCH}?like_result={id}", porter) for id in (first, 7))
    assert (hidden.status_code, hidden.content) == (404, absent.content)


def test_a_mask_added_later_hides_a_thing_under_it_and_its_part_of_other_thumbnails(api):
    keep(api, thing(0, box=(0.3, 0.4, 0.45, 0.6), dog=0.5), thing(10, dog=0.4))
    under, beside = api.get(SEARCH, q="dog")["items"]

    api.http.patch("/api/v1/cameras/yard/tuning", json={"privacy_masks": [[0, 0, 0.5, 1]]})

    assert find(api, q="dog") == [10]
    assert api.http.get(under["thumbnail_url"]).status_code == 404
    assert api.http.get(SEARCH, params={"like_result": under["id"]}).status_code == 404
    picture = cv2.imdecode(np.frombuffer(api.http.get(beside["thumbnail_url"]).content, "u1"), 0)
    # The thumbnail begins at a quarter of the picture, so the mask ends at a third of it.
    assert picture[:, :52].max() < 20 < 200 < picture[:, 60:].min()


def test_a_result_leads_to_its_alerts_video_or_to_the_recorder(api, tmp_path):
    keep(api, thing(2, dog=0.5), thing(2, "door", dog=0.4), thing(100, dog=0.3))
    start_s = AN_HOUR_AGO_US // 10**6
    api.commit(event("a", start=from_us(AN_HOUR_AGO_US + CLIP_US)))
    [order] = wait_for(lambda: api.bus.requests.asked(VideoRequest))
    mp4 = write_video(tmp_path / "a.mp4", 100).read_bytes()
    api.bus.requests.answer(order, VideoAnswer(start_s=start_s, end_s=start_s + 10).pack(mp4))
    wait_for(lambda: api.get("/api/v1/alerts/a")["clip_url"])

    filmed, recorded, neither = api.get(SEARCH, q="dog")["items"]

    assert (filmed["video"]["alert"], filmed["video"]["offset_s"]) == ("a", pytest.approx(3.2))
    assert api.http.get(filmed["video"]["url"]).content == mp4
    assert recorded["recorder_url"] == f"http://nvr.lan/door/{start_s - 2}/{start_s + 10}"
    assert recorded["video"] is neither["video"] is neither["recorder_url"] is None


def test_a_recorders_link_has_the_cameras_local_time_and_its_name_as_text():
    pattern = "https://nvr.lan/?c={camera}&at={start:%d.%m. %H:%M}&utc={start}&for={duration}"
    noon_s = to_us(NOON) / 1e6

    assert recorder_link(pattern, "a&b", noon_s + 5, noon_s + 7, "Asia/Tokyo") == (
        "https://nvr.lan/?c=a%26b&at=04.05.%2021%3A00&utc=2026-05-04T12%3A00%3A00Z&for=12"
    )


@pytest.mark.parametrize(
    ("pattern", "word"),
    [
        ("javascript:alert({start})", "http://"),
        ("http://nvr.lan/{{start}}", "single braces"),
        ("http://nvr.lan/{strat}", "start"),
        ("http://nvr.lan/{camera:%H}", "layout"),
        ("http://admin:x@nvr.lan/{start}", "login"),
        ("http://nvr.lan/?t={start}&api_key=x", "login"),
    ],
)
def test_a_link_that_is_unsafe_or_misspelt_is_refused(pattern, word):
    with pytest.raises(ValidationError) as refusal:
        Camera(id="a", url="demo:", recorder_url=pattern)
    assert word in refusal.value.errors()[0]["msg"]


def test_clips_keep_their_format_and_are_found_without_the_model_of_things(tmp_path):
    with running_api(tmp_path, cameras=CAMERAS) as api:
        keep(api, sighting(0), thing(10, dog=0.5))
    headers = [json.loads(path.read_text()) for path in tmp_path.glob("search/*/header.json")]
    assert {each["backbone"] == "one": each["format"] for each in headers} == {True: 1, False: 2}

    with running_api(tmp_path, cameras=CAMERAS) as api:
        understand(api.bus, "dog")
        assert not api.bus.requests.is_posted(THING_READER)
        page = api.get(SEARCH, q="dog")
        assert (numbers(page["items"]), "SigLIP" in page["left_out"]) == ([0], True)
        refusal = api.http.get(SEARCH, params={"q": "dog", "object": "vehicle"})
        assert (refusal.status_code, "search_model" in refusal.text) == (409, True)

        understand(api.bus, "dog", things=True)
        assert find(api, q="dog") == [10, 0]
