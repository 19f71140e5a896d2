import re

from playwright.sync_api import expect

from support.browser import PHONE, hurry, press, visit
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


def test_a_receiver_is_added_changed_without_its_secrets_tested_and_removed(site):
    with http_receiver() as receiver:
        site = site({"yard": {"group": "outside"}}, notifications={"boss": receiver.webhook()})
        page = site.open("settings/notifications", device=PHONE)
        card = page.locator("section.card", has_text="guards")
        press(page, "Add a receiver")
        page.get_by_label("Name", exact=True).fill("guards")
        page.get_by_label("Type").select_option("webhook")
        page.get_by_label("URL").fill(receiver.webhook().webhook.get_secret_value())
        for section in ("Which alerts", "When, and the morning report", "If nobody acknowledges"):
            page.locator("summary", has_text=section).click()
        page.get_by_label("outside").check()
        page.get_by_label("Person").check()
        page.get_by_label("Only at certain times").check()
        page.get_by_role("spinbutton", name="Repeat after").fill("45")
        page.get_by_label("Then notify").select_option("boss")
        press(page, "Save")
        expect(page.locator(".field:has([name=secret]) .fault")).to_contain_text(
            "webhook is signed"
        )
        press(page, "Make a secret")
        secret = page.get_by_label("Secret", exact=True).input_value()
        assert page.get_by_role("dialog").evaluate("e => e.scrollWidth <= e.clientWidth")
        press(page, "Save")
        expect(card).to_contain_text(
            re.compile(r"Repeated 1 time, every 45\ss, then passed to boss")
        )

        press(page, "Change guards")
        expect(page.get_by_label("Secret", exact=True)).to_be_empty()
        expect(page.get_by_label("From", exact=True)).to_have_value("22:00")
        page.get_by_label("Person").uncheck()
        page.get_by_label("Labels").fill("people fighting, a fall")
        press(page, "Save")
        expect(card).to_contain_text("people fighting, a fall")
        stored = {each["name"]: each for each in site.api.get("/api/v1/notifications")["items"]}
        assert (stored["guards"]["groups"], stored["guards"]["objects"]) == (["outside"], None)
        card.get_by_role("button", name="Send a test").click()
        expect(card).to_contain_text("The test was delivered")
        assert secret not in page.content()

        expect(page.get_by_role("button", name="Remove boss")).to_have_count(0)
        press(page, "Remove guards")
        press(page, "Remove")
        expect(card).to_have_count(0)
