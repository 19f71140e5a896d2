import re
from datetime import datetime

import numpy as np
import pytest
from playwright.sync_api import expect

from support import cameras
from support.browser import PHONE, drag, press, spot, swipe
from support.programs import wait_for

FIXED_MASK = [[0.8, 0.8], [1, 0.8], [1, 1], [0.8, 1]]


def saved(page, site):
    press(page, "Save")
    expect(page.get_by_role("button", name="Edit zones and masks")).to_be_visible()
    return site.api.get("/api/v1/cameras/yard/tuning")


def near(shapes):
    return pytest.approx(np.array(shapes), abs=0.01)


def test_shapes_are_drawn_moved_and_deleted_with_a_mouse(site):
    site = site({"yard": {"privacy_masks": [FIXED_MASK]}})
    page = site.open("cameras/yard")

    press(page, "Edit zones and masks")
    press(page, "Privacy mask")
    expect(page.locator(".zones")).to_contain_text("not changed, and are then shown to admins only")
    drag(page, spot(page, 0.3, 0.4), spot(page, -0.02, 0.1))
    drag(page, spot(page, 0.2, 0.2), spot(page, 0.2, 0.3))
    drag(page, spot(page, 0.3, 0.5), spot(page, 0.4, 0.6))
    drag(page, spot(page, 0.9, 0.9), spot(page, 0.6, 0.6))
    press(page, "Ignore zone")
    for corner in [(0.5, 0.1), (0.7, 0.4), (0.7, 0.1), (0.5, 0.4), (0.5, 0.1)]:
        page.mouse.click(*spot(page, *corner))
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("its sides cross")
    press(page, "Delete the shape")
    tuning = saved(page, site)

    drawn = [[0.4, 0.6], [0, 0.5], [0, 0.2], [0.3, 0.2]]
    assert np.array(tuning["privacy_masks"]) == near([FIXED_MASK, drawn])
    assert tuning["overridden"] == ["privacy_masks"]


def test_fingers_draw_and_reshape_a_zone_and_pinch_the_timeline(site):
    site = site({"yard": {}})
    page = site.open("cameras/yard", device=PHONE)

    press(page, "Edit zones and masks")
    press(page, "Watch zone")
    for corner in [(0.1, 0.1), (0.9, 0.1), (0.5, 0.6), (0.1, 0.1)]:
        page.touchscreen.tap(*spot(page, *corner))
    swipe(page, *([spot(page, 0.5, y)] for y in (0.6, 0.75, 0.9)))

    zones = np.array(saved(page, site)["watch_zones"])
    assert zones == near([[[0.1, 0.1], [0.9, 0.1], [0.5, 0.9]]])

    page.locator(".surface").scroll_into_view_if_needed()
    y = page.locator(".surface").bounding_box()["y"] + 100
    swipe(page, *([(200 - apart, y), (200 + apart, y)] for apart in (25, 50, 75, 100)))
    expect(page.locator(".range")).not_to_contain_text("now")
    start, end = re.findall(r"\d\d:\d\d:\d\d", page.inner_text(".range"))
    length = datetime.strptime(end, "%X") - datetime.strptime(start, "%X")
    assert length.seconds == pytest.approx(600 / 4, abs=2)


def test_the_timeline_shows_a_gap_as_a_hole_and_zooms_pans_and_leads_to_alerts(site):
    site = site({"yard": {}})
    ages = [1.6 * n for n in range(2, 500) if not 175 <= n < 225]
    site.api.bus.streams.put_scores(
        [site.api.clock.score(age, score=0.9 if age == 80 else 0.1) for age in ages]
    )
    site.incident("a", 82, 12)
    wait_for(
        lambda: len(site.api.everything("/api/v1/cameras/yard/scores", limit=1000)) > len(ages)
    )
    page = site.open("cameras/yard")
    surface, score = page.locator(".surface"), page.locator(".surface .score")

    expect(score).to_have_attribute("d", re.compile("^M[^M]+M[^M]+$"))
    hole = page.locator(".hole").first.bounding_box()["width"]
    assert hole / surface.bounding_box()["width"] == pytest.approx(80 / 600, abs=0.02)
    page.locator(".hole").first.hover()
    expect(page.locator(".readout")).to_contain_text("not watched")

    box = surface.bounding_box()
    drag(page, (400, box["y"] + 100), (500, box["y"] + 100))
    expect(page.locator(".range")).not_to_contain_text("now")
    page.keyboard.press("+")
    assert page.locator(".hole").first.bounding_box()["width"] == pytest.approx(2 * hole, rel=0.1)

    expect(page.locator(".preview")).to_contain_text("would have raised 1 alert in the last 24")
    page.get_by_role("slider").press("ArrowRight")
    press(page, "Save sensitivity")
    wait_for(lambda: site.api.get("/api/v1/cameras/yard")["false_alerts_per_day"] == 2)
    press(page, "Freeze learning")
    expect(page.get_by_role("button", name="Resume learning")).to_be_visible()
    press(page, "Reset learning")
    press(page, "Reset")
    wait_for(lambda: site.api.get("/api/v1/cameras/yard")["reset_at"])

    press(page, "Now")
    page.locator(".mark a").click()
    expect(page.locator(".detail h2").first).to_have_text("Fight")


def test_a_camera_is_tested_added_and_removed(site):
    site = site({})
    page = site.open()
    expect(page.get_by_text("No cameras yet")).to_be_visible()
    page.get_by_role("link", name="Add a camera").first.click()

    page.get_by_label("Name", exact=True).fill("Café door")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill("p@ss/hunter2")
    with cameras.server(cameras.refuses_login) as server:
        page.get_by_label("Address").fill(f"rtsp://127.0.0.1:{server.port}/live")
        press(page, "Test the connection")
        expect(page.locator(".probe")).to_contain_text("refused the login")
    press(page, "Add the camera")

    expect(page.get_by_role("heading", level=1)).to_have_text("Café door")
    assert site.api.get("/api/v1/cameras/cafe-door")["has_login"]
    assert "hunter2" not in page.content()
    press(page, "Remove the camera")
    press(page, "Remove")
    expect(page.get_by_text("No cameras yet")).to_be_visible()

    page.get_by_role("link", name="Add a camera").first.click()
    for name, offered in (("Café door", "cafe-door-2"), ("Вход 2", "")):
        page.get_by_label("Name", exact=True).fill(name)
        expect(page.get_by_placeholder("loading-dock")).to_have_value(offered)
    page.goto(f"{site.base}#/alerts")
    expect(page.get_by_label("Camera", exact=True)).to_contain_text("Café door (removed)")
