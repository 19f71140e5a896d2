"""Arming, acknowledging, and the alarm."""

import re

from playwright.sync_api import expect

from support.api import event
from support.browser import PHONE, hurry, press, visit

INTRUDER = {"group": "outside", "rules": {"intruder": {"object": "person", "when": "armed"}}}
# Lets `loud()` measure what goes to the speakers.
LISTEN = """
const connect = AudioNode.prototype.connect;
let meter;
AudioNode.prototype.connect = function (to) {
  if (to instanceof AudioDestinationNode)
    connect.call(this, meter = new AnalyserNode(this.context));
  return connect.call(this, to);
};
window.loud = () => {
  const wave = new Float32Array(2048);
  if (meter?.context.state === "running") meter.getFloatTimeDomainData(wave);
  return Math.max(...wave) > 0.1;
};
"""


def intrude(site, id, camera="yard", **fields):
    rule = {"kind": "rule", "label": "intruder", "subject": "intruder"}
    site.api.commit(event(id, camera=camera, start=site.time(), **rule, **fields))


def hear(page, loud):
    page.wait_for_function("wanted => loud() === wanted", arg=loud, polling=50)


def test_all_a_group_and_a_camera_are_armed_by_those_who_may(site):
    site = site({"yard": INTRUDER, "gate": INTRUDER, "hall": {}})
    page = site.open(token=site.token("anna", may_review=True), device=PHONE)
    state = page.locator("button.arming")
    state.click()
    press(page, "Disarm: Group outside")
    expect(state).to_have_text("1 of 3 armed")
    expect(page.locator("[data-camera=gate] .marks")).to_have_text("outsideDisarmed")
    expect(page.locator("[data-camera=hall] .marks")).to_be_empty()
    press(page, "Disarm: All cameras")
    expect(state).to_have_text("Disarmed")
    press(page, "Arm: yard")
    expect(state).to_have_text(re.compile(r"Arming (30|2\d) s left"))
    site.api.clock.now_s += 31
    hurry(page)
    expect(state).to_have_text("1 of 3 armed")
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    viewer = site.open("search", token=site.token("gatehouse", cameras=["gate"]))
    press(viewer, "Disarmed")
    expect(viewer.get_by_role("dialog")).to_contain_text("set by anna")
    expect(viewer.get_by_role("dialog").get_by_role("button")).to_have_text(["Close"])
    expect(viewer.get_by_role("dialog")).not_to_contain_text("yard")


def test_a_schedule_is_set_and_disarming_in_the_entry_delay_calls_an_alert_off(site):
    site = site({"yard": INTRUDER})
    page = site.open("cameras/yard")
    expect(page.get_by_text("Still learning.")).to_be_visible()
    expect(page.locator(".week [data-unknown]")).to_have_count(2 * 7 * 24)
    press(page, "Change group and arming")
    page.get_by_role("combobox", name="Armed").select_option("schedule")
    page.get_by_label("Time zone").fill("Berlin")
    page.get_by_label("Entry delay").fill("45")
    for day in ("Sat", "Sun"):
        page.get_by_label(day, exact=True).uncheck()
    page.get_by_label("From", exact=True).fill("12:00")
    page.get_by_label("To", exact=True).fill("11:00")
    press(page, "Save")
    expect(page.locator(".field:has([name=timezone]) .fault")).to_contain_text("Europe/Berlin")
    page.get_by_label("Time zone").fill("Europe/Berlin")
    press(page, "Save")
    expect(page.locator("main")).to_contain_text("Mon to Fri, 12:00 to 11:00 the next day")
    expect(page.locator("button.arming")).to_contain_text("until")
    assert site.api.get("/api/v1/cameras/yard")["entry_delay_s"] == 45

    site.api.http.post("/api/v1/arming", json={"action": "arm", "exit_delay_s": 0})
    site.api.clock.now_s += 1
    intrude(site, "a", entry_until=site.time(-300))
    visit(page, "alerts/a")
    expect(page.locator(".banner.entry")).to_contain_text(re.compile(r"\d+ s to disarm"))
    expect(page.locator(".detail")).to_contain_text("Nobody is notified yet")
    site.api.clock.now_s += 1
    press(page, "Disarm…")
    press(page, "Disarm: All cameras")
    expect(page.locator(".detail")).to_contain_text("Called off")
    expect(page.locator(".banner.entry")).to_be_hidden()
    visit(page, "")
    expect(page.locator(".tile .caption")).to_contain_text("Called off")


def test_the_alarm_sounds_until_anybody_acknowledges_and_says_when_it_is_blocked(site):
    site = site({"yard": INTRUDER, "hall": INTRUDER})
    first = site.open("search")
    first.context.add_init_script(LISTEN)
    press(first, "Alarm off")
    intrude(site, "a")

    page = first.context.new_page()
    first.close()
    with page.expect_response(re.compile("awaiting")):
        page.goto(f"{site.base}#/search")
    expect(page.locator(".banner.blocked")).to_contain_text("The browser blocks")
    assert not page.evaluate("loud()")
    press(page, "Alarm blocked")
    hear(page, True)
    expect(page.locator(".banner.ringing")).to_contain_text("Intruder, yard")

    colleague = site.open("alerts/a", token=site.token("anna", may_review=True))
    press(colleague, "Acknowledge")
    expect(colleague.locator(".detail")).to_contain_text(re.compile(r"Acknowledged by anna, \d"))
    hear(page, False)

    site.api.http.put("/api/v1/mute", json={"minutes": 5, "camera": "yard"})
    intrude(site, "b", "hall")
    intrude(site, "c")
    hear(page, True)
    expect(page.locator(".banner.ringing")).to_contain_text("Intruder, hall")
    press(page, "Acknowledge")
    hear(page, False)
    press(page, "Alarm on")
    assert page.evaluate("localStorage.length") == 0
