from playwright.sync_api import expect

from oddframe.service.bus.messages import LiveObject
from oddframe.service.bus.requests import LiveRequest
from support.api import event
from support.browser import hurry, visit
from support.live import ingest
from support.media import write_video
from support.programs import wait_for
from support.search import show

MOVES = """canvas => new Promise(done => {
  const before = canvas.toDataURL();
  setInterval(() => canvas.toDataURL() !== before && done(canvas.width), 100);
})"""
HIDE = "hidden => Object.defineProperty(document, 'hidden', {value: hidden, configurable: true})"


def test_an_alerting_tile_and_its_page_play_until_the_video_stops(site, tmp_path):
    site = site({"calm": {}, "yard": {"zones": {"gate": [0.1, 0.4, 0.5, 1]}}})
    api, video = site.api, write_video(tmp_path / "a.mp4", 600, fps=15)
    api.commit(event("a", start=site.time(3)))
    listed = [
        type(each)(**dict(each) | {"url": str(video)})
        for each in api.role.cameras()
        if each.id == "yard"
    ]

    def asked():
        return [each.camera for each in api.bus.requests.asked(LiveRequest) or ()]

    page = site.open()
    with ingest(api, lambda: listed):
        tile = page.locator("[data-camera='yard']")
        expect(tile.locator(".playing")).to_have_text("Live")
        assert tile.locator("canvas").evaluate(MOVES) == 160
        person = LiveObject(kind="person", track=1, confidence=1, box=(0.6, 0.2, 0.7, 0.6))
        api.clock.now_s += 1
        show(api.bus, "yard", api.clock.unix(), objects=(person,))
        expect(tile.locator(".tags")).to_have_text("person")
        expect(tile.locator(".sketch text")).to_have_text("gate")
        assert asked() == ["yard"]

        visit(page, "cameras/yard")
        mark = page.locator(".zones .playing")
        for hidden in (True, False):
            page.evaluate(HIDE, hidden)
            hurry(page)
            wait_for(lambda hidden=hidden: bool(asked()) != hidden)
        expect(mark).to_have_text("Live")
        api.http.patch("/api/v1/cameras/yard/tuning", json={"privacy_masks": [[0, 0, 0.3, 1]]})
        expect(mark).to_have_text("Live pictures")
    expect(mark).not_to_contain_text("Live")


def test_a_frozen_camera_is_not_called_live_though_frames_come(site):
    site = site({"yard": {}})
    page = site.open("cameras/yard")
    mark = page.locator(".zones .playing")

    def freeze(route):
        wall = route.fetch().json()
        wall["items"][0]["tamper"] = "frozen"
        route.fulfill(json=wall)

    with ingest(site.api):
        expect(mark).to_have_text("Live pictures")
        page.route("**/api/v1/wall*", freeze)
        hurry(page)
        expect(page.locator(".zones .veil")).to_have_text("Frozen picture")
        expect(mark).to_be_empty()
        page.unroute_all(behavior="ignoreErrors")
