import zipfile
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from support.api import event
from support.browser import DESKTOP, PHONE, press
from support.search import WHITE

TOKYO = {"timezone_id": "Asia/Tokyo"}


def test_a_night_is_chosen_in_the_viewers_zone_and_an_alert_of_it_is_handed_over(site):
    site = site({"yard": {"name": "North yard"}})
    for hour in (12, 14, 20, 22):
        start = datetime(2026, 5, 4, hour, tzinfo=UTC)
        site.api.commit(event(f"a{hour}", label=f"at {hour}", start=start, jpeg=WHITE))
    page = site.open("alerts", device=DESKTOP | TOKYO)

    page.get_by_label("Period").select_option(label="Date and time…")
    page.get_by_label("From date").fill("2026-05-04")
    page.get_by_label("From time").fill("22:00")
    page.get_by_label("To time").fill("06:00")
    press(page, "Show")

    expect(page.locator(".queue li strong")).to_have_text(["At 20", "At 14"])
    with page.expect_download() as download:
        page.get_by_role("link", name="Hand over").click()
    assert "2026-05-05" in download.value.suggested_filename
    with zipfile.ZipFile(download.value.path()) as archive:
        [summary] = [archive.read(name) for name in archive.namelist() if name.endswith(".html")]
    assert b"North yard" in summary and b"05:00:00" in summary


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_the_alerts_of_one_rule_are_judged_together_and_undone_together(site, device):
    site = site({"yard": {}})
    van = [{"class": "vehicle", "track": 1, "box": (0.1, 0.1, 0.3, 0.3)}]
    site.api.commit(
        event("a", kind="rule", label="parking", start=site.time(30), objects=van),
        event("b", kind="rule", label="parking", start=site.time(20)),
        event("c", start=site.time(10)),
    )
    page = site.open("alerts", device=device)
    rows = page.locator(".queue li strong")

    def reviews():
        return [each["review"] for each in site.api.get("/api/v1/alerts")["items"]]

    page.get_by_label("Rule", exact=True).select_option("parking")
    expect(rows).to_have_count(2)
    page.get_by_label("Tick all").click()
    press(page, "Ticked are real")
    press(page, "Judge real")
    expect(page.get_by_text("2 alerts judged real")).to_be_visible()
    assert reviews() == ["pending", "real", "real"]
    press(page, "Undo all")
    expect(page.get_by_text("2 verdicts undone")).to_be_visible()
    assert reviews() == ["pending"] * 3

    page.get_by_label("Object", exact=True).select_option("vehicle")
    expect(rows).to_have_count(1)
    page.get_by_label("Protection").select_option("true")
    expect(page.get_by_text("No alerts match")).to_be_visible()


def test_an_alert_that_a_colleague_judges_meanwhile_is_unticked(site):
    site = site({"yard": {}})
    site.api.commit(event("a", start=site.time(30)), event("b", start=site.time(20)))
    page = site.open("alerts")
    page.get_by_label("Tick all").click()
    expect(page.get_by_text("2 ticked")).to_be_visible()

    site.api.http.put("/api/v1/alerts/a/verdict", json={"value": "real"})

    expect(page.get_by_text("1 ticked")).to_be_visible()
