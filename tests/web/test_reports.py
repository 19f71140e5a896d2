import re
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from support.browser import DESKTOP, PHONE, press, visit
from support.reporting import raised, scored

NAME = "<b>Yard</b> " + "W" * 80
DRAWN = [[0.0, 0.0], [0.1, 0.0], [0.1, 0.1], [0.0, 0.1]]


def test_a_noisy_spot_is_shown_and_added_to_the_ignore_zones_by_an_admin_only(site):
    site = site({"yard": {"name": NAME, "ignore_zones": [DRAWN]}, "door": {}})
    database, start = site.api.role.database, site.time(2 * 86_400)
    scored(database, start, 86_400)
    for n, review in enumerate(["false_alarm"] * 4 + ["real"]):
        box = (0.7, 0.1, 0.85, 0.3)
        raised(database, f"a{n}", start + timedelta(minutes=n), 9, review, 30, boxes=[box])

    guard = site.open("reports", token=site.token("gate", cameras=["yard"]), device=PHONE)
    expect(guard.get_by_text("4 of 4 false alerts came from the outlined area")).to_be_visible()
    expect(guard.locator(".figures tbody")).to_contain_text([NAME])
    expect(guard.locator(".totals")).to_contain_text("80%")
    expect(guard.get_by_role("button", name="Ignore this area")).to_have_count(0)
    guard.get_by_label("Show every day").check()
    expect(guard.locator("tr.day")).to_have_count(3)
    assert guard.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]

    page = site.open("reports")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert NAME in download.value.path().read_text("utf-8-sig")
    press(page, "Ignore this area…")
    expect(page.get_by_role("dialog")).to_contain_text("1 real alert came from there too")
    press(page, "Add ignore zone")
    expect(page.get_by_text("Too few false alerts")).to_be_visible()
    kept, added = site.api.get("/api/v1/cameras/yard/tuning")["ignore_zones"]
    assert (kept, added[0], added[2]) == (DRAWN, [0.69, 0.09], [0.86, 0.31])

    page.emulate_media(media="print")
    expect(page.get_by_role("navigation")).to_be_hidden()
    expect(page.locator(".figures thead")).to_be_visible()
    page.emulate_media(media="screen")
    visit(page, "reports?since=2026-05-04&until=2026-05-01")
    expect(page.get_by_text("begin it earlier")).to_be_visible()


def test_a_receiver_is_given_the_morning_report(site):
    site = site({"yard": {}})
    page = site.open("settings/notifications")
    page.get_by_role("button", name="receiver").first.click()
    page.get_by_label("Name", exact=True).fill("owner")
    page.get_by_label("URL").fill("json://127.0.0.1:9/")
    page.get_by_text("When, and the morning report").click()
    page.get_by_label("Send a report each morning").check()
    page.get_by_label("Report at").fill("06:30")
    press(page, "Save")
    expect(page.get_by_text("Every day at 06:30 (UTC)")).to_be_visible()


def test_where_no_camera_has_a_zone_the_days_are_the_viewers(site):
    site = site({"yard": {}})
    raised(site.api.role.database, "a", datetime(2026, 5, 5, 2, tzinfo=UTC), 9, "real")
    device = DESKTOP | {"timezone_id": "America/Los_Angeles"}

    page = site.open("reports?since=2026-05-04&until=2026-05-04", device=device)

    expect(page.get_by_text("Days are those of America/Los Angeles")).to_be_visible()
    expect(page.locator(".totals")).to_contain_text(re.compile(r"Alerts\s*1"))
