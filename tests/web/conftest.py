"""The console behind a proxy's sub-path, on a real API whose workers the test plays."""

import asyncio
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest
from starlette.responses import PlainTextResponse

from oddframe.service.bus.messages import IngestReport
from oddframe.service.config.camera import Camera
from support.api import event, running_api, serving
from support.browser import chromium, console
from support.programs import wait_for
from support.search import show, sighting, understand, unit

PREFIX = "/site/video"


class Proxy:
    """Strips the prefix. While `fault` is "refuse" or "hang", it does that to every request."""

    def __init__(self, app):
        self.app, self.fault, self.paths = app, None, []

    async def __call__(self, scope, receive, send):
        if scope["type"] == "lifespan":
            return
        path = scope["path"].removeprefix(PREFIX)
        self.paths.append(path)
        while self.fault == "hang":
            await asyncio.sleep(0.05)
        app = PlainTextResponse("Bad gateway", 502) if self.fault else self.app
        await app({**scope, "path": path, "raw_path": path.encode()}, receive, send)


class Site:
    def __init__(self, stack, browser, folder, cameras, **settings):
        known = {id: Camera(id=id, url="demo:", **fields) for id, fields in cameras.items()}
        self.api = stack.enter_context(running_api(folder, cameras=known, **settings))
        self.proxy = Proxy(self.api.app)
        _, port = stack.enter_context(serving(self.proxy))
        self.base = f"http://127.0.0.1:{port}{PREFIX}/"
        self._stack, self._browser = stack, browser
        self.watch(*cameras)

    def open(self, place="", **options):
        return self._stack.enter_context(console(self._browser, self.base, place, **options))

    def time(self, ago_s=0):
        return datetime.fromtimestamp(self.api.clock.unix() - ago_s, UTC)

    def watch(self, *ids):
        """They are online and calm, with a white picture."""
        api = self.api
        api.bus.streams.put_reports([IngestReport(camera=id, status="online") for id in ids])
        api.bus.streams.put_scores([api.clock.score(camera=id, score=0.1, age_s=0.5) for id in ids])
        for id in ids:
            show(api.bus, id, api.clock.unix())
        wait_for(lambda: all(api.role.health.condition(id).status == "online" for id in ids))

    def incident(self, id, ago_s, length_s, **fields):
        closed = event(id, closed=True, start=self.time(ago_s), **fields)
        alert = closed.alert.model_copy(update={"end": self.time(ago_s - length_s)})
        self.api.commit(closed.model_copy(update={"alert": alert}))

    def film(self, camera, *queries):
        """Footage that each of the queries finds."""
        self.api.role.search.index.add([sighting(0, camera, unit(box=0.9))])
        understand(self.api.bus, *queries)

    def token(self, name, **rights):
        return self.api.token(name, **rights)["Authorization"].removeprefix("Bearer ")


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: Playwright holds the thread's event loop while it is open."""
    with chromium() as browser:
        yield browser


@pytest.fixture
def site(browser, tmp_path):
    """Takes each camera's settings by its id."""
    with ExitStack() as stack:
        yield lambda cameras, **settings: Site(
            stack, browser, tmp_path / "data", cameras, **settings
        )
