import re

import pytest
from playwright.sync_api import expect

from oddframe.service.bus.messages import TrackPoint
from oddframe.service.bus.requests import VideoAnswer, VideoRequest
from support.api import event
from support.browser import DESKTOP, PHONE, hurry, visit
from support.media import write_video
from support.programs import wait_for
from support.review import BICYCLE, seen
from support.search import WHITE


def verdict_of(site, id):
    verdict = site.api.get(f"/api/v1/alerts/{id}")["verdict"]
    return verdict and (verdict["value"], verdict["note"])


def test_the_queue_is_worked_by_keyboard_while_alerts_arrive(site):
    site = site({"yard": {}})
    site.api.commit(
        event("c", label="third", start=site.time(30)),
        event("b", label="second", start=site.time(20)),
        seen("a", BICYCLE, label="first", start=site.time(10), jpeg=WHITE),
    )
    page = site.open("alerts")
    title, rows = page.locator(".detail header h2"), page.locator(".queue li strong")
    expect(title).to_have_text("First")

    page.keyboard.press("n")
    page.keyboard.type("from a courier\n")
    expect(page.get_by_role("list", name="History")).to_contain_text("from a courier")
    page.keyboard.press("f")
    expect(title).to_have_text("Second")
    assert verdict_of(site, "a") == ("false_alarm", "from a courier")

    site.api.commit(seen("like", BICYCLE, label="again", start=site.time(5)))
    site.api.commit(event("d", label="newest", start=site.time()))
    expect(rows).to_have_text(["Newest", "First", "Second", "Third"])
    expect(page.locator(".queue [aria-current]")).to_contain_text("Second")

    page.keyboard.press("p")
    expect(page.get_by_role("button", name="Protect")).to_have_attribute("aria-pressed", "true")
    real = page.get_by_role("button", name="Real")
    expect(real).to_be_enabled()
    page.keyboard.down("r")
    expect(title).to_have_text("Third")
    expect(real).to_be_enabled()
    page.keyboard.down("r")
    page.keyboard.up("r")
    assert verdict_of(site, "b") == ("real", "")
    page.keyboard.press("u")
    expect(title).to_have_text("Second")
    assert [verdict_of(site, id) for id in "bc"] == [None, None]
    page.keyboard.press("j")
    expect(page).to_have_url(re.compile("#/alerts/c$"))

    page.get_by_role("link", name="Suppressed").click()
    expect(rows).to_have_text(["Again"])
    expect(page.locator(".detail .notice")).to_contain_text(re.compile("by root.*from a courier"))
    page.get_by_role("link", name="an earlier alert").click()
    expect(title).to_have_text("First")
    page.keyboard.press("u")
    wait_for(lambda: site.api.get("/api/v1/alerts/like")["review"] == "pending")


def test_the_video_arrives_plays_and_seeks_with_the_boxes_in_their_place(site, tmp_path):
    site = site({"yard": {}})
    site.incident("a", 60, 4, jpeg=WHITE, boxes=[(0.5, 0.25, 1, 0.75)])
    page = site.open("alerts/a")
    expect(page.get_by_text("The video is on its way")).to_be_visible()

    mp4 = write_video(tmp_path / "a.mp4", 100).read_bytes()
    start_s = site.time(65).timestamp()
    [order] = wait_for(lambda: site.api.bus.requests.asked(VideoRequest))
    site.api.bus.requests.answer(order, VideoAnswer(start_s=start_s, end_s=start_s + 10).pack(mp4))
    wait_for(lambda: site.api.get("/api/v1/alerts/a")["clip_url"])
    hurry(page)
    video = page.locator("video")
    wait_for(lambda: video.evaluate("video => video.currentTime > 0"))

    page.keyboard.press("Space")
    page.locator(".mark .span").click(position={"x": 1, "y": 20})
    expect(page.locator(".readout")).to_contain_text(re.compile(r"\d\d:\d\d"))
    assert video.evaluate("video => video.currentTime") == pytest.approx(5, abs=0.3)
    page.keyboard.press("ArrowRight")
    assert video.evaluate("video => video.currentTime") == pytest.approx(6, abs=0.3)

    screen = video.bounding_box()
    box = page.locator(".boxes rect").bounding_box()
    width = screen["height"] * 4 / 3
    middle = screen["x"] + screen["width"] / 2
    assert (box["x"], box["width"]) == pytest.approx((middle, width / 2), abs=8)

    visit(page, "alerts/absent")
    expect(page.get_by_text("There is no such alert")).to_be_visible()


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["full screen", "phone"])
def test_a_named_box_follows_its_thing_through_the_video(site, tmp_path, device):
    site = site({"yard": {}})
    start_s = site.time(65).timestamp()
    points = tuple(
        TrackPoint(round(1000 * (start_s + s)), 7, "bicycle", (s / 10, 0.5, s / 10 + 0.2, 0.9))
        for s in range(1, 7)
    )
    saw = [{"class": "bicycle", "track": 7, "box": points[-1].box}]
    opened = event("a", start=site.time(60), objects=saw)
    site.api.commit(opened.model_copy(update={"points": points}))
    [order] = wait_for(lambda: site.api.bus.requests.asked(VideoRequest))
    mp4 = write_video(tmp_path / "a.mp4", 100).read_bytes()
    site.api.bus.requests.answer(order, VideoAnswer(start_s=start_s, end_s=start_s + 10).pack(mp4))
    page = site.open("alerts/a", device=device)
    expect(page.locator(".detail header")).to_contain_text("saw 1 bicycle")
    video, rect, tag = (page.locator(each) for each in ("video", ".boxes rect", ".tags span"))
    wait_for(lambda: video.evaluate("video => video.currentTime > 0"))
    if device is DESKTOP:
        page.get_by_role("button", name="Full screen").click()
        wait_for(lambda: video.bounding_box()["height"] == DESKTOP["viewport"]["height"])

    for at_s in (2.5, 5.5):
        video.evaluate("(video, to) => { video.pause(); video.currentTime = to + 0.01 }", at_s)
        expect(rect).to_have_attribute(
            "x", re.compile(rf"^0\.{10 * at_s:.0f}|^0\.{10 * at_s - 1:.0f}9")
        )
        screen = video.bounding_box()
        width = screen["height"] * 4 / 3
        left = screen["x"] + (screen["width"] - width) / 2 + width * at_s / 10
        for drawn in (rect, tag):
            assert wait_for(drawn.bounding_box)["x"] == pytest.approx(left, abs=6)
    expect(tag).to_have_text("bicycle")
    video.evaluate("video => { video.currentTime = 8 }")
    expect(rect).to_have_count(0)


def test_on_a_phone_an_alert_covers_the_queue_and_back_returns_to_it(site):
    site = site({"yard": {}})
    site.api.commit(
        *(event(f"n{n}", label=f"no. {n}", start=site.time(n)) for n in reversed(range(51)))
    )
    page = site.open("alerts", device=PHONE)

    page.get_by_role("button", name="Load older alerts").tap()
    page.get_by_role("link", name="No. 50").tap()
    expect(page.locator(".queue")).to_be_hidden()
    page.get_by_role("button", name="Real").tap()
    expect(page.locator(".detail header h2")).to_have_text("No. 49")
    page.go_back()
    expect(page.locator(".queue")).to_be_visible()


def test_a_video_that_is_refused_gives_the_servers_reason(site, tmp_path):
    site = site({"yard": {}})
    site.incident("a", 60, 4, jpeg=WHITE)
    start_s = site.time(65).timestamp()
    [order] = wait_for(lambda: site.api.bus.requests.asked(VideoRequest))
    mp4 = write_video(tmp_path / "a.mp4", 10).read_bytes()
    site.api.bus.requests.answer(order, VideoAnswer(start_s=start_s, end_s=start_s + 10).pack(mp4))
    wait_for(lambda: site.api.get("/api/v1/alerts/a")["clip_url"])
    page = site.open("search")
    refusal = {"detail": "it is for admins only"}
    page.route("**/clip.mp4*", lambda route: route.fulfill(status=403, json=refusal))

    visit(page, "alerts/a")

    expect(page.locator(".player [role=status]")).to_have_text("It is for admins only.")

    site.api.http.patch("/api/v1/cameras/yard/tuning", json={"privacy_masks": [[0, 0, 0.5, 0.5]]})
    guard = site.open("alerts/a", token=site.token("guard"))
    expect(guard.locator(".player [role=status]")).to_contain_text("only an admin can see it")
