"""Zones, lines, rules and the usual hours on a camera's page."""

import numpy as np
import pytest
from playwright.sync_api import expect

from oddframe.models.alerting.hours import UsualHours
from oddframe.models.core.settings import PipelineSettings
from oddframe.models.core.types import TrackedObject
from oddframe.models.perception.things import Thing
from oddframe.models.pipeline.saved_states import HOURS_STATE, SavedStates
from oddframe.models.video.clip import Span
from oddframe.service.bus.messages import AlertObject, InferenceReport, LiveObject
from support.api import NOON, event
from support.browser import PHONE, drag, hurry, press, spot, visit
from support.search import show

YARD = "/api/v1/cameras/yard"
GATE = [[0.1, 0.4], [0.5, 0.4], [0.5, 1], [0.1, 1]]
GUARDED = {"zones": {"gate": GATE}, "rules": {"loitering": {"object": "person", "zone": "gate"}}}


def near(corners):
    return pytest.approx(np.array(corners), abs=0.01)


def saved(page, site):
    press(page, "Save")
    expect(page.get_by_role("button", name="Draw for rules")).to_be_visible()
    return site.api.get(YARD)


def test_a_line_is_drawn_and_named_and_a_rule_on_it_is_refused_beside_the_field(site):
    site = site({"yard": GUARDED})
    page = site.open("cameras/yard")
    press(page, "Draw for rules")
    press(page, "Line")
    drag(page, spot(page, 0.7, 0.2), spot(page, 0.7, 0.9))
    page.get_by_label("Name of the shape").fill("exit!")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Line “exit!”: a name is")
    page.get_by_label("Name of the shape").fill("exit")
    assert np.array(saved(page, site)["lines"]["exit"]) == near([[0.7, 0.2], [0.7, 0.9]])

    press(page, "Add a rule")
    page.get_by_label("a vehicle").check()
    page.get_by_role("combobox", name="is", exact=True).select_option("crossing the line “exit”")
    page.get_by_label("going").select_option("up")
    page.get_by_label("Name of the rule").fill("loitering")
    press(page, "Save the rule")
    expect(page.locator(".field:has([name=rules]) .fault")).to_contain_text("rule of that name")
    page.get_by_label("Name of the rule").fill("wrong way")
    press(page, "Save the rule")
    expect(page.locator(".field:has([name=toward]) .fault")).to_contain_text("use left or right")
    page.get_by_label("going").select_option("left")
    expect(page.locator(".fault")).to_have_count(0)
    expect(page.locator("dialog .arrow")).to_have_attribute("data-toward", "left")
    press(page, "Save the rule")

    words = "A person or a vehicle crosses “exit” going left, armed or not."
    expect(page.locator(".rules")).to_contain_text(words)
    expect(page.locator(".zones .arrow")).to_have_attribute("data-toward", "left")
    press(page, "Change the rule “loitering”")
    page.get_by_role("spinbutton", name="for at least").fill("2")
    page.get_by_label("Unit").select_option("minutes")
    page.get_by_label("numbering at least").fill("3")
    page.get_by_label("counting").select_option("armed")
    press(page, "Save the rule")
    expect(page.locator(".rules")).to_contain_text(
        "3 people are in “gate” for 2 minutes, while armed"
    )
    press(page, "Remove the rule “wrong way”")
    press(page, "Remove")
    expect(page.locator(".rules li")).to_have_count(1)
    assert site.api.get(YARD)["rules"]["loitering"]["for_s"] == 120

    press(page, "Use the file's")
    press(page, "Go back")
    expect(page.locator(".rules")).to_contain_text("A person is in “gate”, armed or not.")
    assert site.api.get(YARD)["lines"] == {}


def test_a_rule_follows_its_zone_to_a_new_name_and_a_colleagues_zone_is_kept(site):
    site = site({"yard": GUARDED})
    page = site.open("cameras/yard", device=PHONE)
    press(page, "Draw for rules")
    page.touchscreen.tap(*spot(page, 0.3, 0.7))
    press(page, "Delete the shape")
    expect(page.get_by_role("alert")).to_contain_text("The rule “loitering” uses this zone")
    page.get_by_label("Name of the shape").fill("__proto__")
    press(page, "Line")
    for end in [(0.6, 0.5), (0.9, 0.6)]:
        page.touchscreen.tap(*spot(page, *end))
    site.api.http.patch(YARD, json={"zones": {"gate": GATE, "door": [0.6, 0, 1, 0.3]}})

    press(page, "Save")
    press(page, "Keep both")
    expect(page.locator(".zones")).to_contain_text("2 zones")
    camera = site.api.get(YARD)
    assert set(camera["zones"]) == {"door", "__proto__"}
    assert camera["rules"]["loitering"]["zone"] == "__proto__"
    assert np.array(camera["lines"]["line 1"]) == near([[0.6, 0.5], [0.9, 0.6]])
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_keyboard_makes_shapes_moves_one_end_and_deletes(site):
    site = site({"yard": {"zones": {"old": GATE}}})
    page = site.open("cameras/yard")
    press(page, "Draw for rules")
    expect(page.locator(".zones .sketch")).to_be_focused()
    for key in ("Enter", "Delete"):
        page.keyboard.press(key)
    page.get_by_role("button", name="Line", exact=True).press("Enter")
    for key in ("Enter", "ArrowUp", "Space", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)

    camera = saved(page, site)
    assert (camera["zones"], camera["lines"]) == ({}, {"line 1": [[0.37, 0.34], [0.65, 0.64]]})


def test_the_live_view_marks_the_foot_point_and_rules_that_cannot_run_are_loud(site):
    site = site({"yard": GUARDED})
    person = LiveObject(kind="person", track=1, confidence=0.9, box=(0.2, 0.3, 0.4, 0.8))
    show(site.api.bus, "yard", site.api.clock.unix(), objects=(person,))
    page = site.open("cameras/yard")

    expect(page.locator(".recognised")).to_have_text("Recognised: 1 person.")
    foot = page.locator(".foot-point").evaluate("e => e.getBoundingClientRect().toJSON()")
    assert (foot["x"], foot["y"]) == pytest.approx(spot(page, 0.3, 0.8), abs=2)

    report = InferenceReport(
        camera="yard", detectors=(), rules_problem="the object detector is missing"
    )
    site.api.bus.streams.put_reports([report])
    visit(page, "")
    expect(page.locator(".tile .veil .bad")).to_contain_text("object detector is missing")
    expect(page.locator(".tile")).to_have_attribute("data-tone", "bad")
    expect(page.get_by_role("button", name="1 not watched")).to_be_visible()


def test_a_rules_alert_says_what_a_false_alarm_silences_and_the_camera_shows_it(site):
    site = site({"yard": GUARDED})
    for id, fixed in (("walker", False), ("poster", True)):
        thing = AlertObject(kind="person", track=1, box=(0.2, 0.5, 0.3, 0.9), fixed=fixed)
        rule = {"kind": "rule", "label": id, "subject": id, "objects": (thing,)}
        site.api.commit(event(id, start=site.time(), **rule))
    page = site.open("alerts/walker")
    expect(page.locator(".detail")).to_contain_text("A false alarm silences nothing here")
    expect(page.locator(".curve")).to_be_hidden()

    visit(page, "alerts/poster")
    expect(page.locator(".detail")).to_contain_text("only what has not moved (1 person)")
    press(page, "False alarm")
    expect(page.get_by_text("Marked as a false alarm")).to_be_visible()
    visit(page, "cameras/yard")
    press(page, "Show where")
    expect(page.locator("dialog polygon")).to_have_count(1)
    press(page, "Silence none")
    hurry(page)
    expect(page.get_by_text("Silenced as fixed objects")).to_have_count(0)
    assert site.api.get(YARD)["fixed_objects"] == []


def learn_week(site):
    """People come from 08:00 to 17:00 UTC, on eight days."""
    hours, settings = UsualHours(None), PipelineSettings(timezone="UTC", epoch_s=0.0)
    for step in range(8 * 24 * 12):
        start_s = NOON.timestamp() + 300 * step
        person = TrackedObject(0, "person", 1.0, (0.4, 0.4, 0.5, 0.8), start_s + 300)
        there = [Thing(0, person, start_s, moved=True, moved_s=start_s + 300)]
        busy = 8 <= start_s // 3600 % 24 < 17
        hours.follow(there if busy else [], Span(start_s, start_s + 300), settings, armed=True)
    key = site.api.role.directory.get("yard").camera.key
    state = SavedStates({}, 0.0).stamped(hours.state())
    site.api.role.states.write(f"{key}/{HOURS_STATE}.safetensors", state, 1)


def test_the_learned_week_shows_when_people_are_expected_and_when_they_alert(site):
    site = site({"yard": {"timezone": "UTC"}})
    learn_week(site)
    page = site.open("cameras/yard")

    people = page.get_by_role("table", name="People")
    night, noon = (people.get_by_title(f"Wednesday {hour}:00") for hour in ("03", "12"))
    expect(night).to_have_attribute("data-alerts", "all")
    expect(noon).to_have_attribute("data-alerts", "never")
    assert int(noon.get_attribute("data-shade")) > int(night.get_attribute("data-shade"))
    expect(page.get_by_text("It alerts in the marked hours")).to_be_visible()

    reason = "a person at 03:10, when nobody comes here"
    site.api.commit(event("a", kind="hours", label="person", reason=reason, start=site.time()))
    visit(page, "alerts/a")
    expect(page.locator(".detail h2").first).to_have_text("Person at an unusual hour")
    expect(page.locator(".detail")).to_contain_text("Unusual hours go on alerting")
    expect(page.locator(".curve")).to_be_hidden()
