import re

from playwright.sync_api import expect

from support.browser import hurry, press, visit
from support.receivers import http_receiver


def test_a_receiver_shows_only_its_latest_result_with_its_time(site):
    with http_receiver() as receiver:
        site = site({"yard": {}}, notifications={"desk": receiver.webhook()})
        page = site.open("settings/notifications")
        card = page.locator("section.card")
        press(page, "Send a test")
        expect(card).to_contain_text("The test was delivered")

    site.incident("a", 20, 5)
    expect(card).to_contain_text("Failing")
    expect(card).not_to_contain_text("delivered")
    expect(card).to_contain_text(re.compile(r"failed at \d\d:\d\d:\d\d\. No connection"))
    expect(page.locator("main")).to_contain_text("Notifications have no link")


def test_the_receivers_come_back_by_themselves_after_an_outage(site):
    with http_receiver() as receiver:
        receivers = {"desk": receiver.webhook()}
        site = site({"yard": {}}, notifications=receivers, public_url="https://cams.example")
        page = site.open("settings/tokens")
        expect(page.locator("h1")).to_have_text("Settings")
        for entered in (False, True):
            site.proxy.fault = "refuse"
            hurry(page) if entered else visit(page, "settings/notifications")
            expect(page.locator("main")).to_contain_text("could not be loaded")
            site.proxy.fault = None
            hurry(page)
            expect(page.locator("section.card")).to_contain_text("Nothing sent yet")
        expect(page.locator("main")).not_to_contain_text("no link")


def test_every_mute_is_shown_and_none_is_replaced_without_a_word(site):
    site = site({"yard": {"name": "Yard"}})
    site.api.http.put("/api/v1/mute", json={"minutes": 15})
    site.api.http.put("/api/v1/mute", json={"minutes": 480, "camera": "yard"})
    page = site.open()
    banner, dialog = page.locator(".banner.mute"), page.get_by_role("dialog")
    expect(banner).to_contain_text(re.compile("all cameras until .*; Yard until"))

    press(page, "Mute")
    expect(dialog).to_contain_text(re.compile("This replaces the mute until .*, by root"))
    colleague = site.api.token("anna", may_review=True)
    site.api.ask("PUT", "/api/v1/mute", colleague, json={"minutes": 240})
    dialog.get_by_role("button", name="Mute").click()
    expect(page.get_by_text(re.compile("This replaced a mute until .*, by anna"))).to_be_visible()

    page.set_viewport_size({"width": 360, "height": 640})
    assert banner.bounding_box()["height"] <= 56
    banner.get_by_role("button", name="Show").click()
    expect(dialog.get_by_role("button", name="Unmute")).to_have_count(2)
