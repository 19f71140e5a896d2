"""Things' way into search: `ThingTap` cuts each one's best view, and `ThingIndexer` embeds it.

Every process that scores has a tap. Only one that holds the networks has an indexer, and the views
reach any such through the bus.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

import numpy as np
from prometheus_client import CollectorRegistry, Counter
from pydantic import ValidationError

from oddframe.models.core.errors import UserError
from oddframe.models.core.types import Box, Floats, ObjectFrame
from oddframe.models.perception.best_views import (
    BestViews,
    Frames,
    View,
    Visit,
    detected_frames,
    within,
)
from oddframe.models.pipeline.camera import Result
from oddframe.service.bus.base import REPORT_EVERY_S, REPORT_LIFETIME_S, Bus, BusError
from oddframe.service.bus.messages import (
    SEARCH_CLIPS,
    SEARCH_VIEWS,
    THING_SPACE,
    UNWANTED,
    SearchClip,
    SearchThing,
    SearchView,
    quantised,
)
from oddframe.service.bus.requests import THING_READER, SentenceRequest
from oddframe.service.config.camera import Camera
from oddframe.service.inference.appearance_process import ENDED, AppearanceProcess
from oddframe.service.inference.loader import Loader
from oddframe.service.runtime.loop import Loop

# Each has up to four frames.
MAX_WAITING_CLIPS = 64
MAX_WAITING_VIEWS = 2048
_QUIET_S, _FORGOTTEN_S = 8.0, 86400.0
_LISTEN_EVERY_S, _TAKE_EVERY_S = 0.1, 1.0
_STOP_S = 1.0

T = TypeVar("T")


class ThingModel(Protocol):
    """The `AppearanceModel`, here or in its process."""

    def thing(self, jpeg: bytes, box: Box) -> tuple[Floats, float]: ...


def search_view(camera: Camera, visit: Visit, view: View) -> SearchView:
    thing = SearchThing(
        kind=view.kind,
        seen_us=round(view.time_s * 1e6),
        window=view.window,
        path=np.packbits(visit.path).tobytes(),
    )
    return SearchView(
        camera=camera.id,
        camera_key=camera.key,
        start_us=round(visit.start_s * 1e6),
        end_us=round(visit.end_s * 1e6),
        box=view.box,
        thumbnail=view.jpeg,
        thing=thing,
    )


def embedded(view: SearchView, model: ThingModel) -> SearchClip:
    assert view.thing
    embedding, baseline = model.thing(view.thumbnail, within(view.box, view.thing.window))
    vector, scale = quantised(embedding)
    fields = dict(view) | {"thing": view.thing.model_copy(update={"baseline": baseline})}
    return SearchClip(**fields, backbone=THING_SPACE, vector=vector, scale=scale, alarm=-1)


@dataclass(slots=True)
class _Followed:
    """A camera that has had things in view."""

    camera: Camera
    views: BestViews = field(default_factory=BestViews)
    heard_at: float = 0.0


class ThingTap:
    """On the scoring thread it only copies the frames in which something was detected."""

    def __init__(self, bus: Bus, registry: CollectorRegistry) -> None:
        self._bus = bus
        self._waiting: deque[tuple[Camera, Sequence[ObjectFrame], Frames]]
        self._waiting = deque(maxlen=MAX_WAITING_CLIPS)
        self._followed: dict[str, _Followed] = {}
        self.dropped = Counter(
            "oddframe_search_things_dropped",
            "What search lacks of things: clips that were not looked at, and views not embedded",
            ["what"],
            registry=registry,
        )
        self._clips_lost, self._views_lost = map(self.dropped.labels, ("clip", "view"))
        self._loop = Loop("choose views for search", self._step, _TAKE_EVERY_S)

    def start(self) -> None:
        self._loop.start()

    def stop(self) -> None:
        self._loop.stop()
        self._loop.join(_STOP_S)

    def see(self, camera: Camera, result: Result) -> None:
        if (seen := result.seen) and seen.objects and any(each.objects for each in seen.objects):
            self._clips_lost.inc(int(len(self._waiting) == MAX_WAITING_CLIPS))
            self._waiting.append((camera, seen.objects, detected_frames(seen.clip, seen.objects)))
            if len(self._waiting) >= MAX_WAITING_CLIPS // 8:
                self._loop.wake()

    def _step(self) -> None:
        if not (self._waiting or self._followed):
            return
        reader, unwanted = self._bus.requests.read([THING_READER, UNWANTED])
        if reader is None or unwanted is not None:
            self._waiting.clear()
            return
        now, over = time.monotonic(), []
        for _ in range(len(self._waiting)):
            camera, objects, frames = self._waiting.popleft()
            own = self._followed.setdefault(camera.key, _Followed(camera))
            own.camera, own.heard_at = camera, now
            over += [(camera, *x) for x in own.views.push(objects, frames, camera.fixed_objects)]
        for key, own in list(self._followed.items()):
            if self._loop.stopping or now - own.heard_at > _QUIET_S:
                over += [(own.camera, *each) for each in own.views.flush()]
            if now - own.heard_at > _FORGOTTEN_S:
                del self._followed[key]
        lost = len(over)
        try:
            parcels = [search_view(*each).model_dump_json().encode() for each in over]
            lost = self._bus.streams.put_parcels(SEARCH_VIEWS, parcels) if parcels else 0
        finally:
            self._views_lost.inc(lost)


class ThingIndexer:
    """Embeds views, and the sentences that search them. The first of either loads the model."""

    def __init__(
        self,
        bus: Bus,
        source: str,
        dropped: Counter,
        retry_s: float,
        start: Callable[[], AppearanceProcess] = AppearanceProcess,
    ) -> None:
        self._bus, self._source, self._start = bus, source, start
        self._lost = dropped.labels("view")
        self._process: AppearanceProcess | None = None
        self._model = Loader("the search model", self._load, retry_s)
        self._waiting: deque[bytes] = deque(maxlen=MAX_WAITING_VIEWS)
        self._announce_at = self._take_at = 0.0
        # On a full machine they rightly wait, and the process has its own limit.
        self._loops = (
            Loop("embed things for search", self._embed, _TAKE_EVERY_S, stuck_s=math.inf),
            Loop("read searches for things", self._answer, _LISTEN_EVERY_S, stuck_s=math.inf),
        )

    @property
    def problem(self) -> str:
        return self._model.problem

    def start(self) -> None:
        for loop in self._loops:
            loop.start()

    def stop(self) -> None:
        self._model.stop()
        for loop in self._loops:
            loop.stop()
        if self._process:
            self._process.close()

    def _load(self) -> AppearanceProcess:
        self._process = process = self._start()
        try:
            process.load(self._source)
        except UserError:
            process.close()
            raise
        return process

    def _embed(self) -> None:
        self._take()
        while self._waiting and (model := self._model.value) and not self._loops[0].stopping:
            lost = 1
            try:
                view = SearchView.model_validate_json(self._waiting.popleft())
                parcel = self._use(model, embedded, view, model).model_dump_json().encode()
                lost = self._bus.streams.put_parcels(SEARCH_CLIPS, [parcel])
            except (ValidationError, UserError):
                continue
            finally:
                self._lost.inc(lost)
            self._take()

    def _take(self) -> None:
        if time.monotonic() >= self._take_at and not self._loops[0].stopping:
            self._take_at = time.monotonic() + _TAKE_EVERY_S / 2
            parcels = self._bus.streams.take_parcels(SEARCH_VIEWS)
            self._lost.inc(max(0, len(self._waiting) + len(parcels) - MAX_WAITING_VIEWS))
            self._waiting.extend(parcels)

    def _answer(self) -> None:
        requests = self._bus.requests
        if self._loops[1].stopping:
            return
        if time.monotonic() >= self._announce_at:
            able = b"" if self.problem else THING_SPACE.encode()
            requests.post(THING_READER, able, REPORT_LIFETIME_S)
            self._announce_at = time.monotonic() + REPORT_EVERY_S
        asked = [x for x in requests.unanswered(SentenceRequest) if x.backbone == THING_SPACE]
        if asked or self._waiting:
            self._model.want()
        for request in asked:
            if model := self._model.value:
                with suppress(UserError):
                    vector = self._use(model, model.sentence, request.sentence)
                    requests.answer(request, vector.astype("<f4").tobytes())

    def _use(self, model: AppearanceProcess, call: Callable[..., T], *arguments: object) -> T:
        """A process that has died or hangs is replaced."""
        try:
            return call(*arguments)
        except BusError:
            model.close()
            if not self._loops[0].stopping:
                self._model.reload(ENDED)
            raise UserError(ENDED) from None
