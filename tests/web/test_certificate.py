from playwright.sync_api import expect

from oddframe.service.ingest.pins import Pins
from support.programs import wait_for

SERVER = "door.test:322"


def test_an_admin_accepts_a_changed_certificate(site):
    site = site({})
    site.api.http.post("/api/v1/cameras", json={"id": "door", "url": "rtsps://door.test/live"})
    pins, certificates = Pins({}), site.api.role.certificates
    pins.trusts(SERVER, "AA:01")
    wait_for(lambda: pins.sync(site.api.bus, [SERVER]) or pins.stored)
    page = site.open("cameras/door")
    offer = page.get_by_role("button", name="Accept the new certificate")
    expect(page.get_by_role("heading", name="door")).to_be_visible()
    expect(offer).to_be_hidden()

    pins.trusts(SERVER, "BB:02")
    wait_for(lambda: pins.sync(site.api.bus, [SERVER]) or offer.is_visible())
    offer.click()
    expect(page.get_by_role("dialog")).to_contain_text("BB 02")
    pins.sync(site.api.bus, [SERVER])
    page.get_by_role("button", name="Accept", exact=True).click()

    expect(offer).to_be_hidden()
    assert certificates.trusted == {SERVER: "BB:02"}
