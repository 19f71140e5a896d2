"""The connection test: one look at a source, from the API's own machine."""

import asyncio
from base64 import b64encode
from concurrent.futures import Future
from threading import Thread

import numpy as np

from oddframe.models.video.jpeg import encode_jpeg, frame_picture
from oddframe.models.video.layout import Layout
from oddframe.models.video.zones import masked_cells
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.source import Source
from oddframe.service.history.schemas import ProbeResult
from oddframe.service.ingest.connection import Timeouts
from oddframe.service.ingest.failures import CameraError
from oddframe.service.ingest.probe import probe_source
from oddframe.service.ingest.tls import CertificatePins
from oddframe.service.runtime.request_limit import RequestLimit
from oddframe.service.store.cameras import CameraStore

MAX_AT_ONCE = 2
LIMIT_S = 100.0
PATIENCE = Timeouts()

# Long enough to tell that keyframes are rare. Somebody is waiting.
_WATCH_S = 5.0
_ELSEWHERE = (
    "This test ran on the API's machine, and ingest runs apart from it. If the two reach different "
    "networks, only adding the camera can tell."
)


class ConnectionTester:
    """Runs connection tests, a few at a time."""

    def __init__(self, cameras: CameraRegistry, store: CameraStore, *, runs_ingest: bool) -> None:
        self._cameras = cameras
        self._store = store
        self._notes = [] if runs_ingest else [_ELSEWHERE]
        self._turns = RequestLimit(MAX_AT_ONCE, "connection tests")

    async def probe(self, source: Source) -> ProbeResult:
        """A thread stuck in DNS cannot be stopped: it keeps its turn, but not the caller."""
        self._turns.take()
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
            try:
                result = self._look(source)
            finally:
                self._turns.give_back()
        except Exception as error:
            # An error that nobody foresaw may quote the URL, password and all.
            result = self._failed(source, f"the test itself failed with {type(error).__name__}")
        outcome.set_result(result)

    def _look(self, source: Source) -> ProbeResult:
        try:
            pins = CertificatePins(self._store.certificates())
            found = probe_source(source, PATIENCE, longest_s=_WATCH_S, pins=pins)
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
