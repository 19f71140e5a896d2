import re

import pytest
from playwright.sync_api import expect

from support.browser import DESKTOP, PHONE, press
from support.search import thing, understand


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_thing_is_found_narrowed_and_followed_to_its_like_and_to_the_recorder(site, device):
    yard = {"zones": {"gate": [0, 0, 0.3, 1]}, "recorder_url": "http://nvr.lan/{start_ts}"}
    site = site({"yard": yard, "door": {"group": "inside"}})
    site.api.role.search.index.add(
        [
            thing(0, came_from=(0.1, 0.4, 0.2, 0.6), dog=0.5),
            thing(10, "door", dog=0.4),
            thing(20, "door", kind="person"),
        ]
    )
    for things in (True, False):
        understand(site.api.bus, "dog", "box", things=things)
    page = site.open("search?q=box", device=device)
    found = page.get_by_role("list", name="Results").locator("strong")
    expect(page.get_by_text("Nothing matches “box”")).to_be_visible()
    expect(found).to_have_count(0)

    page.get_by_label("Describe the footage").fill("dog")
    press(page, "Search")
    expect(found).to_have_text(["yard", "door"])
    for label, choice, camera in (("Zone", "gate", "yard"), ("Group", "inside", "door")):
        page.get_by_label(label).select_option(choice)
        expect(found).to_have_text([camera])
        page.go_back()
        expect(found).to_have_count(2)

    found.first.click()
    recorder = page.get_by_role("link", name="Open in the recorder")
    expect(recorder).to_have_attribute("href", re.compile(r"^http://nvr\.lan/\d{10}$"))
    page.get_by_role("link", name="More like this").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(found).to_have_text(["door"])
    assert page.evaluate("document.documentElement.scrollWidth") == device["viewport"]["width"]
