"""The review page under fumbled presses, slow replies, colleagues and outages."""

import re
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from oddframe.service.bus.requests import VideoAnswer, VideoRequest
from support.api import event
from support.browser import PHONE, hurry, press, visit
from support.media import write_video
from support.programs import wait_for
from support.review import judge


def with_alerts(site, count):
    """The queue lists them from the highest number down."""
    site = site({"yard": {}})
    site.api.commit(
        *(event(f"n{n}", label=f"no. {n}", start=site.time(count - n)) for n in range(count))
    )
    return site


def film(site, tmp_path):
    site.incident("a", 60, 4)
    start_s = site.time(65).timestamp()
    [order] = wait_for(lambda: site.api.bus.requests.asked(VideoRequest))
    mp4 = write_video(tmp_path / "a.mp4", 100).read_bytes()
    site.api.bus.requests.answer(order, VideoAnswer(start_s=start_s, end_s=start_s + 10).pack(mp4))
    wait_for(lambda: site.api.get("/api/v1/alerts/a")["clip_url"])


def title(page):
    return page.locator(".detail header h2")


def reviews(site):
    return [each["review"] for each in site.api.everything("/api/v1/alerts")]


@pytest.mark.parametrize("how", ["key", "tap"])
def test_a_double_press_never_judges_the_next_alert(site, how):
    site = with_alerts(site, 3)
    page = site.open("alerts/n2", **({"device": PHONE} if how == "tap" else {}))
    expect(page.locator(".queue li")).to_have_count(3)
    expect(title(page)).to_have_text("No. 2")
    sent = []
    page.on("request", lambda request: request.method == "PUT" and sent.append(request.url))

    # The second press comes the moment the next alert shows, however slow the machine is.
    page.evaluate(
        """async how => {
            const key = () => new KeyboardEvent("keydown", {key: "r", bubbles: true});
            const press = () => how === "tap"
                ? document.querySelector(".choices button").click()
                : document.body.dispatchEvent(key());
            const pane = document.querySelector(".pane");
            const next = new Promise(shown =>
                new MutationObserver(shown).observe(pane, {childList: true}));
            press();
            await next;
            press();
        }""",
        how,
    )
    page.get_by_label("Note").fill("")
    assert [url.split("/")[-2] for url in sent] == ["n2"]

    press(page, "False alarm")
    wait_for(lambda: reviews(site) == ["real", "false_alarm", "pending"])


def test_typing_during_a_slow_reply_stays_in_the_note(site):
    site = with_alerts(site, 3)
    page = site.open("alerts")
    expect(title(page)).to_have_text("No. 2")
    held = []
    page.route("**/verdict", lambda route: held.append(route), times=1)

    page.keyboard.press("f")
    page.keyboard.press("n")
    page.keyboard.type("a cou")
    wait_for(lambda: page.title() and held)[0].continue_()
    expect(page.get_by_text("Marked as a false alarm")).to_be_visible()
    page.keyboard.type("rier, refused")

    assert page.get_by_label("Note").input_value() == "a courier, refused"
    page.keyboard.press("Enter")
    expect(page.get_by_role("list", name="History")).to_contain_text("a courier, refused")
    assert reviews(site) == ["false_alarm", "pending", "pending"]


def test_the_history_names_each_author_and_undo_is_only_for_ones_own(site):
    site = with_alerts(site, 2)
    judge(site.api, "n1", note="<b>a courier</b>")
    page = site.open("alerts/n1", token=site.token("ann", may_review=True))
    expect(title(page)).to_have_text("No. 1")
    assert page.get_by_role("button", name="Undo").is_disabled()

    page.get_by_label("Note").fill("no, a thief")
    press(page, "Real")
    expect(title(page)).to_have_text("No. 0")
    page.get_by_label("Note").fill("not sure yet")
    press(page, "Undo")

    entries = page.get_by_role("list", name="History").get_by_role("listitem")
    told = ["Verdict undone by ann", "Real by ann.*Undone.no, a thief", "False alarm by root.*<b>a"]
    expect(entries).to_have_text([re.compile(each) for each in told])
    page.keyboard.press("j")
    expect(page.get_by_label("Note")).to_have_value("not sure yet")
    press(page, "Save note")
    expect(entries).to_have_text([re.compile("Note by ann.*not sure yet")])
    assert reviews(site) == ["false_alarm", "pending"]


def test_space_after_protect_pauses_and_every_tab_says_protected(site, tmp_path):
    site = site({"yard": {}})
    film(site, tmp_path)
    other = site.open("alerts", device=PHONE)
    expect(other.locator(".queue li")).to_have_count(1)
    page = site.open("alerts/a")
    video = page.locator("video")
    wait_for(lambda: video.evaluate("video => video.currentTime > 0"))

    press(page, "Protect")
    expect(page.locator(".tools button[aria-pressed=true]")).to_have_count(2)
    page.keyboard.press("Space")

    assert video.evaluate("video => video.paused")
    expect(page.get_by_role("button", name="Protected", exact=True)).to_be_visible()
    hurry(other)
    expect(other.locator(".queue li")).to_contain_text("Protected")
    assert site.api.get("/api/v1/alerts/a")["protected"]


@pytest.mark.parametrize("judged", [False, True])
def test_the_queue_continues_from_a_linked_alert(site, judged):
    site = with_alerts(site, 170)
    if judged:
        judge(site.api, "n5")
    page = site.open("alerts/n5")
    expect(title(page)).to_have_text("No. 5")
    expect(page.locator(".queue li strong").first).to_have_text("No. 169")

    for key, next in (("k", 6), ("k", 7), ("j", 6), ("j", 4 if judged else 5)):
        before = title(page).inner_text()
        page.keyboard.press(key)
        expect(title(page)).not_to_have_text(before)
        assert title(page).inner_text() == f"No. {next}"

    press(page, "Load the alerts between")
    expect(page.get_by_role("link", name="No. 70")).to_be_attached()
    press(page, "Load the alerts between")
    expect(page.get_by_role("button", name="Load the alerts between")).to_have_count(0)
    listed = page.locator(".queue li strong").all_inner_texts()
    assert listed[:164] == [f"No. {n}" for n in range(169, 5, -1)]


def test_the_queue_keeps_the_order_of_raising_when_the_clock_goes_back(site):
    site = with_alerts(site, 1)
    page = site.open("alerts")
    rows = page.locator(".queue li strong")
    expect(rows).to_have_count(1)

    site.api.commit(event("b", label="later", start=site.time() - timedelta(hours=1)))

    expect(rows).to_have_count(2)
    assert rows.all_inner_texts() == ["Later", "No. 0"]


def test_the_page_recovers_from_an_outage_in_which_it_was_entered(site, tmp_path):
    site = site({"yard": {}})
    film(site, tmp_path)
    page = site.open("search")
    expect(page.get_by_title("Alerts to review")).to_have_text("1")
    page.route("**/clip.mp4*", lambda route: route.abort())
    site.proxy.fault = "refuse"
    visit(page, "alerts")
    expect(page.get_by_text("That could not be loaded")).to_be_visible()

    site.proxy.fault = None
    expect(page.locator(".player [role=status]")).to_contain_text("does not answer")
    page.unroute("**/clip.mp4*")

    wait_for(lambda: page.locator("video").evaluate("video => video.currentTime > 0"))
    expect(page.locator(".player [role=status]")).not_to_contain_text("does not answer")


def test_the_player_says_where_a_growing_video_is_cut(site, tmp_path):
    site = site({"yard": {}})
    film(site, tmp_path)
    clip = site.api.get("/api/v1/alerts/a/clip") | {"final": False, "detail": "it has a gap"}
    page = site.open("search")
    page.route("**/clip", lambda route: route.fulfill(json=clip))

    visit(page, "alerts/a")

    status = page.locator(".player [role=status]")
    expect(status).to_contain_text("A longer video follows")
    assert status.inner_text().startswith("It has a gap.")
