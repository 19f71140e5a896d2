from playwright.sync_api import expect

from oddframe.service.bus.messages import IngestReport
from support.programs import wait_for

SERVER = "door.test:322"


def test_an_admin_accepts_a_changed_certificate(site):
    site = site({})
    site.api.http.post("/api/v1/cameras", json={"id": "door", "url": "rtsps://door.test/live"})
    certificates = site.api.role.certificates

    def show(fingerprint):
        report = IngestReport(camera="door", status="offline", certificate=(SERVER, fingerprint))
        site.api.bus.streams.put_reports([report])

    show("AA:01")
    wait_for(lambda: site.api.role.cameras()[0].certificate == "AA:01")
    page = site.open("cameras/door")
    offer = page.get_by_role("button", name="Accept the new certificate")
    expect(page.get_by_role("heading", name="door")).to_be_visible()
    expect(offer).to_be_hidden()

    show("BB:02")
    wait_for(offer.is_visible)
    offer.click()
    expect(page.get_by_role("dialog")).to_contain_text("BB 02")
    page.get_by_role("button", name="Accept", exact=True).click()

    expect(offer).to_be_hidden()
    assert certificates.trusted == {SERVER: "BB:02"}
