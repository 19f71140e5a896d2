"""What a page says is true, and can be read on a phone."""

import re
from datetime import UTC, datetime, timedelta, timezone

from playwright.sync_api import expect

from oddframe.service.bus.messages import DetectorReport, InferenceReport, IngestReport
from support.api import event
from support.browser import PHONE, hurry, press, visit
from support.programs import wait_for


def test_a_partly_scored_span_is_marked_and_its_value_is_called_a_peak(site):
    site = site({"yard": {}})
    ages = [7200 + 1.6 * n for n in range(4500) if n // 5 % 2 or n > 2250]
    site.api.role.scores.add([site.api.clock.score(age) for age in ages])
    page = site.open("cameras/yard")
    press(page, "24 h")
    surface = page.locator(".surface")
    expect(page.locator(".legend")).to_contain_text("partly watched")

    def point_at(hours_ago):
        width = surface.bounding_box()["width"]
        surface.hover(position={"x": 30 + (width - 30) * (1 - hours_ago / 24), "y": 100})

    point_at(2.5)
    expect(page.locator(".readout")).to_have_text(re.compile(r"Peak of .*calm · only [45]\d%"))
    point_at(3.5)
    expect(page.locator(".readout")).to_have_text(re.compile(r"Peak of .*activity: calm$"))
    press(page, "Figures")
    point_at(3.6)
    expect(page.locator(".readout")).to_have_text(re.compile(r"Peak of .*scene 0\.25 of 0\.50$"))


def test_a_link_with_an_offset_opens_the_timeline_at_its_time(site):
    site = site({"yard": {}})
    time = site.time(7200).replace(microsecond=0)
    in_india = time.astimezone(timezone(timedelta(hours=5, minutes=30)))

    page = site.open(f"cameras/yard?at={in_india.isoformat()}")

    expect(page.locator(".range")).to_contain_text(f"{time + timedelta(minutes=1):%X}")


def test_pages_entered_during_an_outage_recover_by_themselves(site):
    site = site({"yard": {}})
    page = site.open()
    expect(page.locator(".tile")).to_be_visible()
    for place, landmark in {
        "cameras/yard": ".prompts",
        "settings/notifications": "text=Nobody is notified",
    }.items():
        site.proxy.fault = "refuse"
        visit(page, place)
        expect(page.locator("main")).to_contain_text("could not be loaded")
        site.proxy.fault = None
        expect(page.locator(landmark)).to_be_visible()


def test_an_offline_camera_runs_no_detector_and_its_picture_has_the_local_time(site):
    site = site({"yard": {}})
    running = DetectorReport(name="scene", status="running")
    site.api.bus.streams.put_reports([InferenceReport(camera="yard", detectors=(running,))])
    page = site.open("cameras/yard")
    expect(page.locator(".detectors")).to_contain_text("Running")

    site.api.bus.streams.put_reports(
        [IngestReport(camera="yard", status="offline", detail="no route")]
    )

    expect(page.locator(".detectors")).to_contain_text("Not scoring")
    expect(page.locator(".veil")).to_contain_text(re.compile("No route.*Last picture"))
    with page.expect_response(re.compile("picture.jpg")) as picture:
        page.get_by_role("link", name="Cameras").click()
    assert picture.value.headers["x-oddframe-stale"] == "true"
    assert (
        picture.value.body()
        != site.api.http.get("/api/v1/cameras/yard/picture.jpg?size=large").content
    )


def test_on_a_phone_the_banners_are_small_and_plain_and_the_strip_is_large(site):
    site = site({f"c{n}": {} for n in range(6)} | {"yard": {}})
    site.api.commit(event("a", start=site.time()))
    site.api.http.put("/api/v1/mute", json={"minutes": 500})
    page = site.open(device=PHONE)
    problems = ["cannot open camera yard: check `url`", "a receiver is failing"]
    page.route("**/readyz", lambda route: route.fulfill(json={"problems": problems}))
    hurry(page)

    wait_for(lambda: page.locator(".call a").bounding_box())
    assert page.locator(".call a").bounding_box()["height"] >= 44
    page.locator(".banner.problems button").click()
    expect(page.get_by_role("dialog")).to_contain_text("check “url”")
    expect(page.get_by_role("dialog").get_by_role("link")).to_have_text(
        ["See yard", "See the receivers"]
    )
    press(page, "Close")
    site.proxy.fault = "refuse"
    expect(page.locator(".banner:visible")).to_have_count(3)
    assert page.locator(".top").bounding_box()["height"] < PHONE["viewport"]["height"] / 4


def test_times_are_the_servers_after_the_browsers_clock_is_set_back(site):
    site = site({"yard": {}})
    page = site.open()
    expect(page.locator(".tile")).to_be_visible()
    began = datetime.now(UTC)

    page.clock.set_system_time(began - timedelta(days=3))
    for _ in range(2):
        with page.expect_response("**/wall"):
            hurry(page)
    site.proxy.fault = "refuse"
    hurry(page)

    days = "|".join(f"{day.day} \\w+, " for day in (began, began + timedelta(days=1)))
    expect(page.locator(".banner.lost")).to_contain_text(re.compile(rf"since ({days})?\d\d:"))


def test_a_camera_that_is_online_but_often_unwatched_is_not_calm(site):
    site = site({"yard": {}})
    page = site.open()
    expect(page.locator(".tile")).to_contain_text("Calm")

    def flapping(route):
        wall = route.fetch().json()
        wall["items"][0]["detail"] = "46% of the last 50 s was not watched"
        route.fulfill(json=wall)

    page.route("**/wall", flapping)
    hurry(page)
    expect(page.locator(".tile")).to_contain_text(re.compile("46% of the last.*Partly watched"))
    visit(page, "cameras/yard")
    expect(page.locator(".camera-top .notice")).to_contain_text("46% of the last")
    page.unroute_all(behavior="ignoreErrors")
