"""The page that finds cameras."""

from contextlib import ExitStack

from playwright.sync_api import expect

from support.browser import PHONE, chromium, console, press
from support.media import write_video
from support.namespace import in_namespace
from support.onvif import PASSWORD, USERNAME, Device, Profile, camera, discoverable, serving
from support.programs import wait_for
from support.rtsp import mediamtx, publish
from support.service import TOKEN, serve

HOSTILE = "<img src=x onerror=alert(1)>" + "W" * 50
COUNT_PRESSES = """() => {
    window.presses = 0;
    addEventListener("pointerdown", () => window.presses++, true);
    addEventListener("keydown", ({key}) => window.presses += key.length > 1, true);
}"""


def log_in(page, password):
    for label, text in (("Username", USERNAME), ("Password", password)):
        page.get_by_label(label).click()
        page.keyboard.insert_text(text)
    press(page, "Log in")


@in_namespace
def test_twelve_cameras_are_scored_after_ten_presses_and_one_login(tmp_path):
    # mediamtx does not allow every character in a password.
    password = "p@ss#hunter2"
    with ExitStack() as stack:
        service = stack.enter_context(serve(tmp_path))
        server = stack.enter_context(
            mediamtx(port=8554, username=USERNAME, password=password, rtspAddress=":8554")
        )
        stack.enter_context(publish(write_video(tmp_path / "sub.mp4"), server.url("sub")))
        devices = []
        for number in range(12):
            host = f"10.77.0.{20 + number}"
            streams = [
                Profile(f"rtsp://{host}:8554/unpublished", 2560, 1440),
                Profile(f"rtsp://{host}:8554/sub"),
            ]
            quirks = {"auth": ("wsse", "digest")[number % 2], "clock_ahead_s": 3600 * number}
            device = Device(streams, host=host, port=80, password=password, **quirks)
            devices.append(stack.enter_context(serving(device)))
        probes = stack.enter_context(discoverable(devices))
        base = f"http://127.0.0.1:{service.port}/"
        browser = stack.enter_context(chromium())
        service.wait_until("/healthz", 120)
        page = stack.enter_context(console(browser, base, token=TOKEN))
        page.evaluate(COUNT_PRESSES)

        # The longer way, which a site that shows the demo camera needs.
        page.get_by_role("link", name="Add a camera").first.click()
        expect(page.get_by_role("heading", name="Add a camera")).to_be_visible()
        assert probes == []
        press(page, "Find cameras")
        page.get_by_label("All 12 devices").click()
        assert not any(device.requests for device in devices)
        log_in(page, password)
        press(page, "Add 12 cameras")
        expect(page.locator(".tile")).to_have_count(12)

        ids = [each["id"] for each in service.items("cameras")]
        assert ids == [f"ipc-10-77-0-{20 + number}" for number in range(12)]
        for id in ids:
            wait_for(lambda id=id: service.items(f"cameras/{id}/scores"), 300)
        print("presses:", presses := page.evaluate("presses"))
        assert 0 < presses <= 10
        assert not any(device.failed_logins for device in devices)
        assert "hunter2" not in service.log


def test_a_typed_address_on_a_phone_where_the_search_finds_nothing(site):
    site = site({})
    page = site.open(device=PHONE)
    with serving(camera(name=HOSTILE)) as good, serving(camera(password="other")) as locked:
        press(page, "Find cameras")
        expect(page.get_by_text("No device answered")).to_be_visible()
        page.get_by_label("Other addresses").fill(f"{good.address}, {locked.address}")
        log_in(page, PASSWORD)
        expect(page.get_by_role("alert")).to_contain_text(f"{locked.address} refused the login")
        expect(page.get_by_label(HOSTILE)).to_be_checked()
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        press(page, "Add 1 camera")
        expect(page.locator(".tile h2")).to_have_text(HOSTILE)

        page.go_back()
        page.get_by_label("Other addresses").fill(good.address)
        log_in(page, PASSWORD)
        expect(page.get_by_text("Already here as")).to_be_visible()

    actions = [each["action"] for each in site.api.everything("/api/v1/audit")]
    assert actions.count("camera.discover") == 1
