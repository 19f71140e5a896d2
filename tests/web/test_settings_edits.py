"""No edit is lost: not to another admin, a slow reply, a slip of the hand or another tab."""

import re

from playwright.sync_api import expect

from support.browser import PHONE, press
from support.programs import wait_for

TUNING = "/api/v1/cameras/yard/tuning"
THEIR_MASK = [[0.7, 0.7], [1, 0.7], [1, 1], [0.7, 1]]


def mark(page, *corners):
    picture = page.locator(".zones .screen")
    box = picture.bounding_box()
    for x, y in corners:
        picture.click(position={"x": x * box["width"], "y": y * box["height"]})


def begin_mask(page, *corners):
    press(page, "Edit zones and masks")
    press(page, "Privacy mask")
    mark(page, *corners)


def test_two_admins_see_both_versions_and_keep_both_masks(site):
    site = site({"yard": {}})
    page = site.open("cameras/yard", device=PHONE)
    begin_mask(page, (0.1, 0.1), (0.5, 0.1), (0.3, 0.6))
    site.api.http.patch(TUNING, json={"privacy_masks": [THEIR_MASK], "false_alerts_per_day": 5})

    press(page, "Save")
    expect(page.locator(".versions polygon")).to_have_count(2)
    page.keyboard.press("Escape")
    assert site.api.get(TUNING)["privacy_masks"] == [THEIR_MASK]
    press(page, "Save")
    expect(page.locator(".versions polygon")).to_have_count(2)
    press(page, "Keep both")
    expect(page.locator(".zones")).to_contain_text("2 privacy masks")
    assert [len(mask) for mask in site.api.get(TUNING)["privacy_masks"]] == [4, 3]

    page.get_by_role("slider").press("ArrowRight")
    press(page, "Save sensitivity")
    expect(page.locator(".versions")).to_contain_text(re.compile("Theirs.* 5 .*Yours.* 2 "))
    press(page, "Keep theirs")
    expect(page.get_by_role("slider")).to_have_attribute("aria-valuetext", re.compile(" 5 "))


def test_an_unfinished_mask_is_not_dropped_by_saving_or_leaving(site):
    site = site({"yard": {}})
    page = site.open("cameras/yard")
    begin_mask(page, (0.3, 0.1), (0.6, 0.1))

    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("fewer than three corners")
    page.get_by_role("link", name="Search").click()
    page.get_by_role("dialog").get_by_role("button", name="Cancel").click()
    assert page.url.endswith("#/cameras/yard")
    assert not page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")
    mark(page, (0.5, 0.6))
    press(page, "Watch zone")
    press(page, "Save")
    wait_for(lambda: site.api.get(TUNING)["privacy_masks"])

    begin_mask(page, (0.3, 0.8))
    page.get_by_role("link", name="Search").click()
    press(page, "Leave")
    expect(page.get_by_role("searchbox")).to_be_visible()
    assert page.url.endswith("#/search")


def test_prompts_removed_at_once_all_go_and_a_restore_is_undone(site):
    site = site({"yard": {"prompts": ["filed"]}})
    site.api.http.patch(TUNING, json={"prompts": list("abcd")})
    page = site.open("cameras/yard")
    prompts = page.locator(".prompts bdi")
    expect(prompts).to_have_count(4)
    site.api.http.patch(TUNING, json={"prompts": list("abcde")})

    page.locator(".prompts button").evaluate_all("all => all.slice(0, 3).map((b) => b.click())")
    expect(prompts).to_have_text(["d", "e"])
    press(page, "Restore the configured prompts")
    expect(prompts).to_have_text(["filed"])
    press(page, "Undo")
    expect(prompts).to_have_text(["d", "e"])
    assert site.api.get(TUNING)["prompts"] == ["d", "e"]


def test_a_rename_does_not_put_back_an_address_that_another_has_changed(site):
    site = site({})
    gate = "/api/v1/cameras/gate"
    site.api.http.post("/api/v1/cameras", json={"id": "gate", "url": "rtsp://a.test/1?pwd=x"})
    page = site.open("cameras/gate")
    press(page, "Edit the camera")
    page.get_by_label("Name", exact=True).fill("Gate")
    site.api.http.patch(gate, json={"url": "rtsp://a.test/2?pwd=y"})

    press(page, "Save")

    expect(page.get_by_role("heading", level=1)).to_have_text("Gate")
    assert site.api.get(gate)["url"] == "rtsp://a.test/2?pwd=***"


def test_a_tab_shows_who_is_signed_in_and_acts_under_no_other_name(site):
    site = site({"yard": {}})
    token = site.token("Zoë", role="admin")
    page = site.open("cameras/yard", device=PHONE)
    expect(page.locator(".who")).to_be_visible()
    expect(page.locator(".prompts")).to_be_visible()
    # So that no poll tells the tab of the new name before it acts.
    page.route("**/api/**", lambda r: r.abort() if r.request.method == "GET" else r.continue_())
    page.context.request.post(f"{site.base}api/v1/session", data={"token": token})

    with page.expect_response(lambda reply: reply.request.method == "PATCH") as frozen:
        press(page, "Freeze learning")
    assert frozen.value.status == 401
    page.unroute("**/api/**")
    expect(page.locator(".who")).to_have_text("Zoë")

    other = page.context.new_page()
    other.goto(site.base)
    press(other, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    other.get_by_label("Token").fill(token)
    press(other, "Sign in")
    expect(page.locator(".who")).to_have_text("Zoë")
