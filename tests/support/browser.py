"""Chromium, and a tab in it that notes whatever a sound page would never do."""

import shutil
from contextlib import contextmanager

import pytest

from support.api import TOKENS

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 375, "height": 740}, "has_touch": True, "is_mobile": True}
PATIENCE_MS = 30_000


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("needs chromium on PATH")
    api = pytest.importorskip("playwright.sync_api")
    api.expect.set_options(timeout=PATIENCE_MS)
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield browser
        browser.close()


@contextmanager
def console(browser, base, place="", token=TOKENS.admin, device=DESKTOP):
    """A page at `base#/place`, signed in unless `token` is None.

    It fails on a script error, a breach of the content policy, or a request outside `base`.
    """
    faults = []

    def hear(message):
        # The browser logs every refusal itself, also those that the console expects and explains.
        of_network = message.text.startswith(("Failed to load resource", "WebSocket connection"))
        missing = "404" in message.text and "/api/" not in message.location["url"]
        if message.type == "error" and (missing or not of_network):
            faults.append(message.text)

    def see(url):
        if not url.startswith((base, base.replace("http", "ws", 1), "data:")):
            faults.append(f"a request left for {url}")

    with browser.new_context(locale="en-GB", **{"timezone_id": "UTC", **device}) as context:
        context.set_default_timeout(PATIENCE_MS)
        if token:
            assert context.request.post(f"{base}api/v1/session", data={"token": token}).ok
        page = context.new_page()
        page.on("console", hear)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda request: see(request.url))
        page.on("websocket", lambda socket: see(socket.url))
        page.goto(f"{base}#/{place}")
        try:
            yield page
        finally:
            print(*faults, sep="\n")
    assert faults == []


def hurry(page):
    """Spares the wait for the next poll: a tab that is shown again asks for everything at once."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def visit(page, place):
    """Returns once the page that was there has been replaced."""
    page.evaluate(
        """hash => hash === location.hash || new Promise(shown => {
            addEventListener("hashchange", () => shown(), {once: true});
            location.hash = hash;
        })""",
        f"#/{place}",
    )


def spot(page, x, y):
    """Where a share of the picture is in the window. The picture is 16:9, and letterboxed."""
    box = page.locator(".zones .screen").bounding_box()
    width = box["height"] * 16 / 9
    return box["x"] + box["width"] / 2 + (x - 0.5) * width, box["y"] + y * box["height"]


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def swipe(page, *steps):
    """Each step says where each finger is."""
    touch = page.context.new_cdp_session(page)
    kinds = ["touchStart", *["touchMove"] * (len(steps) - 1), "touchEnd"]
    for kind, fingers in zip(kinds, [*steps, []], strict=True):
        points = [{"x": x, "y": y} for x, y in fingers]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
