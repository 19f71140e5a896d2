import re

from playwright.sync_api import expect

from oddframe.service.bus.messages import DetectorReport, InferenceReport, IngestReport
from support.api import event
from support.browser import hurry, press, visit
from support.programs import wait_for

LIT = "canvas => canvas.getContext('2d').getImageData(5, 5, 1, 1).data[0] > 200"
COUNT_PICTURES = """
const plain = fetch;
window.pictures = {now: 0, most: 0};
window.fetch = (url, options) => {
  if (!url.includes("picture.jpg")) return plain(url, options);
  pictures.most = Math.max(pictures.most, ++pictures.now);
  return plain(url, options).finally(() => pictures.now--);
};
"""


def tile(page, id):
    return page.locator(f"[data-camera='{id}']")


def test_the_pressing_come_first_but_no_tile_moves_under_the_pointer(site):
    site = site({id: {} for id in ("calm", "dead", "fight", "new", "yard")})
    learning = DetectorReport(name="scene", status="learning", progress=0.4)
    site.api.bus.streams.put_reports(
        [
            IngestReport(camera="dead", status="offline", detail="it refused the login"),
            InferenceReport(camera="new", detectors=(learning,)),
        ]
    )
    page = site.open()
    names = page.locator(".tile h2")

    expect(names).to_have_text(["dead", "calm", "fight", "new", "yard"])
    expect(tile(page, "dead").locator(".veil")).to_have_text("OfflineIt refused the login.")
    expect(tile(page, "new")).to_contain_text("Learning 40%")
    expect(tile(page, "calm")).to_contain_text("CalmUsual")
    expect(tile(page, "calm").locator(".veil")).to_be_empty()
    assert tile(page, "calm").locator("canvas").evaluate(LIT)

    tile(page, "calm").hover()
    site.api.commit(event("a", camera="yard", start=site.time()))
    expect(names).to_have_text(["yard", "calm", "dead", "fight", "new"])
    expect(page).to_have_title(re.compile("1 camera alerting"))
    expect(page.get_by_title("Cameras alerting")).to_have_text("1")
    page.mouse.move(0, 0)
    hurry(page)
    expect(names).to_have_text(["yard", "dead", "calm", "fight", "new"])

    page.get_by_role("button", name="not watched").click()
    expect(names).to_have_text(["dead"])


def test_nothing_looks_calm_once_the_server_or_the_scores_have_stopped(site):
    site = site({"yard": {}})
    page = site.open()
    banner = page.get_by_role("alert")
    expect(tile(page, "yard")).to_contain_text("Calm")

    site.proxy.fault = "hang"
    hurry(page)
    expect(banner).to_contain_text("No contact with the server since")
    expect(tile(page, "yard")).to_contain_text("Not live")
    expect(page).to_have_title(re.compile("No contact"))
    assert "Calm" not in page.inner_text("main")

    site.api.clock.now_s += 60
    site.proxy.fault = None
    hurry(page)
    expect(tile(page, "yard").locator(".veil")).to_contain_text("Offline")
    expect(banner).to_be_hidden()


def test_of_200_cameras_only_those_in_view_fetch_pictures_a_few_at_a_time(site):
    site = site({f"camera-{n}": {} for n in range(200)})
    page = site.open("search")
    page.evaluate(f"() => {{ {COUNT_PICTURES} }}")
    page.get_by_role("link", name="Cameras").click()

    def fetched():
        found = (re.search(r"camera-(\d+)/picture", path) for path in site.proxy.paths)
        return [int(match[1]) for match in found if match]

    expect(page.locator(".tile")).to_have_count(200)
    in_view = page.locator(".tile").evaluate_all(
        "tiles => tiles.filter(tile => tile.getBoundingClientRect().top <= innerHeight).length"
    )
    wait_for(lambda: fetched().count(in_view - 1) > 1)
    assert 4 < in_view < 30
    assert set(fetched()) == set(range(in_view))

    tile(page, "camera-199").scroll_into_view_if_needed()
    expect(tile(page, "camera-199").locator(".veil")).to_be_empty()
    assert not set(fetched()) & set(range(in_view, 170))
    assert page.evaluate("pictures.most") == 4


def test_a_camera_is_only_partly_watched_while_a_live_detector_does_not_run(site):
    site = site({id: {} for id in ("broken", "slow", "trial")})
    scene = DetectorReport(name="scene", status="running")
    lost = DetectorReport(name="events", status="unavailable", detail="broken has no backbone")
    others = {
        "broken": lost,
        "slow": DetectorReport(name="prompts", status="loading"),
        "trial": DetectorReport(name="events", status="loading", shadow=True),
    }
    site.api.bus.streams.put_reports(
        [InferenceReport(camera=id, detectors=(scene, other)) for id, other in others.items()]
    )
    page = site.open()

    expect(tile(page, "broken")).to_contain_text("Not running: eventsbrokenPartly watched")
    expect(tile(page, "slow")).to_contain_text("Not running: promptsslowPartly watched")
    expect(tile(page, "trial")).to_contain_text("Calm")
    expect(page.locator(".chip:visible strong")).to_have_text(["0", "0", "2", "0", "1"])
    banner = page.locator(".banner.problems")
    expect(banner).to_contain_text("1 problem. Broken has no backbone.")

    guard = site.open("search", token=site.token("guard", cameras=["trial"]))
    expect(guard.locator(".banner.problems")).to_contain_text("1 problem")
    assert "backbone" not in guard.inner_text(".banner.problems")

    site.api.bus.streams.put_reports([InferenceReport(camera="broken", detectors=(scene,))])
    wait_for(lambda: not site.api.get("/readyz")["problems"])
    hurry(page)
    expect(tile(page, "broken")).to_contain_text("Calm")
    expect(banner).to_be_hidden()


def test_the_problems_of_a_service_that_is_not_ready_show_in_full(site):
    page = site({"yard": {}}).open("alerts")
    state = {"ready": False, "problems": ["the disk is full", "<b>hook</b> is failing"]}
    page.route("**/readyz", lambda route: route.fulfill(status=503, json=state))
    hurry(page)

    press(page, "Show")

    expect(page.locator("dialog p")).to_have_text(["The disk is full.", "<b>hook</b> is failing."])


def test_an_open_alert_stops_alerting_once_it_is_judged_a_false_alarm(site):
    site = site({"yard": {}})
    site.api.commit(event("a", camera="yard", start=site.time()))
    page = site.open()
    expect(page).to_have_title(re.compile("1 camera alerting"))

    site.api.http.put("/api/v1/alerts/a/verdict", json={"value": "false_alarm"})

    expect(tile(page, "yard")).to_contain_text("False alarm")
    expect(tile(page, "yard")).to_have_attribute("data-tone", "quiet")
    expect(page).to_have_title("Cameras · oddframe")
    visit(page, "cameras/yard")
    expect(page.locator(".camera-heading")).to_contain_text("False alarm")
    expect(page.get_by_text("Review this alert")).to_have_count(0)
