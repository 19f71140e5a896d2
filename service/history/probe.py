"""The connection test: one look at a source, from the API's own machine."""

import asyncio
from base64 import b64encode
from concurrent.futures import Future
from threading import Thread

import numpy as np
from pydantic import BaseModel, Field

from oddframe.models.video.jpeg import encode_jpeg, frame_picture
from oddframe.models.video.layout import Layout
from oddframe.models.video.zones import masked_cells
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.source import Source
from oddframe.service.ingest.connection import Timeouts
from oddframe.service.ingest.failures import CameraError
from oddframe.service.ingest.probe import probe_source
from oddframe.service.ingest.tls import CertificatePins
from oddframe.service.runtime.request_limit import RequestLimit
from oddframe.service.store.cameras import CameraStore

MAX_AT_ONCE = 2
LIMIT_S = 100.0
TIMEOUTS = Timeouts()

# Long enough to tell that keyframes are rare. Somebody is waiting.
_LONGEST_S = 5.0
_ELSEWHERE = (
    "This test ran on the API's machine, and ingest runs apart from it. If the two reach different "
    "networks, only adding the camera can tell."
)


class ProbeResult(BaseModel):
    """A connection test's result. A camera that fails is still a 200, with `ok` false."""

    ok: bool
    url: str = Field(description="Without secrets.")
    problem: str = Field(default="", description="The cause and the remedy.")
    notes: list[str] = Field(default=[], description="Advice, whether or not it works.")
    codec: str | None = None
    width: int | None = None
    height: int | None = None
    fps: float | None = None
    first_frame_s: float | None = None
    picture: str | None = Field(default=None, description="A `data:image/jpeg;base64,` URL.")


class ConnectionTester:
    """Runs connection tests, a few at a time."""

    def __init__(self, cameras: CameraRegistry, store: CameraStore, *, runs_ingest: bool) -> None:
        self._cameras = cameras
        self._store = store
        self._notes = [] if runs_ingest else [_ELSEWHERE]
        self._limit = RequestLimit(MAX_AT_ONCE, "connection tests")

    async def probe(self, source: Source) -> ProbeResult:
        """A thread stuck in DNS cannot be stopped: it counts against the limit until it ends."""
        self._limit.take()
        outcome: Future[ProbeResult] = Future()
        outcome.set_running_or_notify_cancel()
        Thread(target=self._run, args=(source, outcome), name="api: probe", daemon=True).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(outcome), LIMIT_S)
        except TimeoutError:
            return self._failed(
                source, f"the test took over {LIMIT_S:g} s; check DNS and the camera's network link"
            )

    def _run(self, source: Source, outcome: Future[ProbeResult]) -> None:
        try:
            result = self._test(source)
        except Exception as error:
            # An error that nobody foresaw may quote the URL, password and all.
            result = self._failed(source, f"the test itself failed with {type(error).__name__}")
        finally:
            self._limit.give_back()
        outcome.set_result(result)

    def _test(self, source: Source) -> ProbeResult:
        try:
            pins = CertificatePins(self._store.certificates())
            found = probe_source(source, TIMEOUTS, longest_s=_LONGEST_S, pins=pins)
        except CameraError as error:
            return self._failed(source, str(error))
        layout = Layout(found.picture.frame, found.picture.pixel_aspect)
        layout.draw(found.picture.frame, frame := np.empty(layout.shape, np.uint8))
        picture, masks = frame_picture(frame), self._cameras.masks_of_view(source.view)
        picture[masked_cells(masks, picture.shape[0], picture.shape[1])] = 0
        return ProbeResult(
            ok=True,
            url=source.display,
            notes=found.advice(source) + self._notes,
            codec=found.codec,
            width=found.size[0],
            height=found.size[1],
            fps=found.fps,
            first_frame_s=found.first_frame_s,
            picture=f"data:image/jpeg;base64,{b64encode(encode_jpeg(picture)).decode()}",
        )

    def _failed(self, source: Source, problem: str) -> ProbeResult:
        return ProbeResult(ok=False, url=source.display, problem=problem, notes=self._notes)
