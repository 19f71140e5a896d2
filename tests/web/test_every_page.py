import re

import pytest
from playwright.sync_api import expect

from support.api import event
from support.browser import PHONE, hurry, press, visit
from support.receivers import http_receiver
from support.search import WHITE

HOSTILE = "<img src=x onerror=alert(1)>\"'</script>&amp;${x}#?%41" + "W" * 120
# The buttons that change nothing.
LOOKING = (
    r"Sign out|Armed|Alarm off|Keys|Boxes|Search|Zoom .*|Now|yard .*"
    r"|\d+ (min|h|days|.*ing|.*watched)"
)


def test_users_text_stays_text_and_no_page_is_wider_than_a_phone(site):
    site = site({"yard": {"name": HOSTILE}})
    site.api.commit(event("a", label=HOSTILE, reason=HOSTILE, start=site.time(), jpeg=WHITE))
    site.api.http.put("/api/v1/alerts/a/verdict", json={"value": "real", "note": HOSTILE})
    site.film("yard", HOSTILE)
    site.token("gate", cameras=["yard"])
    site.api.http.put("/api/v1/mute", json={"minutes": 5, "camera": "yard"})
    page = site.open("search", device=PHONE)
    page.route("**/readyz", lambda route: route.fulfill(json={"problems": [HOSTILE]}))
    hurry(page)

    page.get_by_role("searchbox").fill(HOSTILE)
    page.keyboard.press("Enter")
    expect(page.locator(".result img")).to_have_js_property("naturalWidth", 160)
    press(page, "Save as a prompt")
    page.get_by_role("checkbox").check()
    press(page, "Save prompt")
    expect(page.get_by_text("Saved on 1 camera")).to_be_visible()

    for place, holders in {
        page.url.partition("#/")[2]: [".result", "main .hint"],
        "": [".tile h2", ".call", ".banner.mute", ".banner.problems"],
        "cameras/yard": ["h1", ".prompts"],
        "alerts?review=all": [".queue strong", ".where"],
        "alerts/a": [".detail h2", ".reason", "blockquote"],
        "settings/tokens": ["tbody"],
        "settings/audit": ["tbody"],
    }.items():
        visit(page, place)
        for holder in holders:
            expect(page.locator(holder).first).to_contain_text(HOSTILE)
        # The names of things are placed by script, once a picture has come.
        assert page.locator("img[src=x], #app script, [style]:not(.tags *)").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 375, place


def test_a_token_is_made_signs_in_sees_only_its_own_and_is_revoked(site):
    site = site({"yard": {}, "vault": {}})
    site.api.commit(event("a", start=site.time()))
    site.film("yard", "box")
    admin = site.open("settings")
    press(admin, "New token")
    admin.get_by_label("Name").fill("night shift")
    admin.get_by_label("Sees").select_option("some")
    admin.get_by_role("checkbox", name="yard").check()
    press(admin, "Create")
    token = admin.get_by_label("The new token").input_value()
    press(admin, "Done")

    page = site.open("alerts/a", token=None)
    page.get_by_label("Token").fill("not-the-token")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("That token is wrong")
    page.get_by_label("Token").fill(f" {token} ")
    page.keyboard.press("Enter")
    expect(page.locator(".detail header h2")).to_have_text("Fight")
    assert page.evaluate("document.cookie + localStorage.length + sessionStorage.length") == "00"

    for place, landmark in {
        "alerts/a": ".detail header",
        "": ".tile",
        "cameras/yard": ".prompts",
        "search?q=box": ".result",
        "settings": "text=This page is for admins",
        "cameras/vault": "text=There is no such camera",
    }.items():
        visit(page, place)
        expect(page.locator(landmark)).to_be_visible()
        offered = page.get_by_role("button").count()
        assert page.get_by_role("button", name=re.compile(f"^({LOOKING})$")).count() == offered, (
            place
        )
        assert not re.search("vault|Settings|Add a camera", page.inner_text("body"))

    press(admin, "Revoke night shift")
    press(admin, "Revoke")
    expect(admin.get_by_text("No named tokens")).to_be_visible()
    hurry(page)
    expect(page.get_by_role("alert")).to_contain_text("The session has ended")
    press(admin, "Sign out")
    expect(admin.get_by_label("Token")).to_be_visible()
    assert admin.request.get(f"{site.base}api/v1/wall").status == 401


@pytest.fixture
def receiver():
    with http_receiver() as receiver:
        yield receiver


def test_a_receiver_is_tested_and_a_mute_shows_until_it_is_ended(site, receiver):
    site = site({"yard": {}}, notifications={"desk": receiver.webhook()})
    page = site.open("settings/notifications")

    press(page, "Send a test")
    expect(page.get_by_text("The test was delivered")).to_be_visible()
    assert len(receiver.accepted) == 1
    receiver.answer = lambda request: 500
    press(page, "Send a test")
    expect(page.get_by_text(re.compile("The test failed.*500"))).to_be_visible()

    press(page, "Mute")
    page.get_by_role("dialog").get_by_role("button", name="Mute").click()
    banner = page.locator(".banner.mute")
    expect(banner).to_contain_text(re.compile(r"All notifications are muted until .*\d+\smin left"))

    site.proxy.fault = "refuse"
    hurry(page)
    visit(page, "settings/audit")
    expect(page.locator("main")).to_contain_text("The server answered with status 502")
    expect(page.locator(".banner.lost")).to_contain_text("No contact")
    site.proxy.fault = None
    expect(page.locator("tbody tr").first).to_contain_text("Muted notifications")
    press(page, "Unmute")
    expect(banner).to_be_hidden()
    assert site.api.get("/api/v1/mute")["items"] == []


def test_holes_and_runs_share_out_the_time(site):
    page = site({}).open(token=None)
    cases = page.evaluate(
        """async () => {
          const module = new URL("static/js/charts/runs.js", document.baseURI);
          const {holesOf, runsOf} = await import(module);
          let seed = 1;
          const random = () => (seed = seed * 48271 % 2147483647) / 2147483647;
          return Array.from({length: 100}, () => {
            const share = random();
            const scored = [...Array(30).keys()].filter(() => random() < share);
            const points = scored.map((n) => ({start: n * 1000, end: (n + 1) * 1000}));
            const runs = runsOf(points).map((run) => [run[0].start, run.at(-1).end]);
            return [scored, runs, holesOf([...points, ...points.slice(3)], 0, 30000)];
          });
        }"""
    )
    for scored, runs, holes in cases:
        covered, missed = (
            [ms // 1000 for span in spans for ms in range(*span, 1000)] for spans in (runs, holes)
        )
        assert (covered, missed) == (scored, sorted(set(range(30)) - set(scored)))
        assert len(runs) == sum(n - 1 not in scored for n in scored)
