"""The lists of search, tokens and the audit log."""

import pytest

from support.browser import visit

expect = pytest.importorskip("playwright.sync_api").expect


def test_each_list_recovers_by_itself_and_speaks_plainly(site):
    site = site({"yard": {}})
    site.film("yard", "box")
    site.token("night shift")
    site.incident("unseen", 60, 5)
    page = site.open("search")
    expect(page.locator("main")).to_contain_text("Search the footage")

    for place, text in (
        ("settings/audit?who=ROO", "Made a token"),
        ("settings/tokens", "night shift"),
        ("search?q=box", "Footage most like"),
    ):
        site.proxy.fault = "refuse"
        visit(page, place)
        expect(page.locator("main")).to_contain_text("could not be loaded")
        site.proxy.fault = None
        expect(page.locator("main")).to_contain_text(text)

    visit(page, "search?like=unseen")
    expect(page.locator("main")).to_contain_text("describe in words")
