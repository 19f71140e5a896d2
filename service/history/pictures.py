"""The API's side of live pictures: it says which are wanted, and keeps the last of each."""

import asyncio
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from threading import Lock
from typing import get_args

import cv2
from anyio import to_thread

from oddframe.models.core.types import Polygon
from oddframe.models.video.jpeg import decode_image, encode_jpeg
from oddframe.models.video.zones import masked_cells
from oddframe.service.alerts.health import CameraCondition, HealthTracker
from oddframe.service.alerts.masking import unmasked
from oddframe.service.bus.base import Bus, BusError
from oddframe.service.bus.messages import LiveObject
from oddframe.service.bus.requests import PictureAnswer, PictureRequest, PictureSize
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.runtime.errors import NotFound
from oddframe.service.runtime.loop import Loop
from oddframe.service.store.database import Database
from oddframe.service.store.replays import latest_snapshot

STALE_S = 10.0
WANTED_S = 15.0
FIRST_WAIT_S = 1.5

_RENEW_EVERY_S = 2.0
_POLL_S = 0.05
# Workers go on with the old source for about this long after a change.
_SWITCH_S = 2.0
_VOID_TOLD_S = 600.0
_QUALITY = 80
_SIZES: tuple[PictureSize, ...] = get_args(PictureSize)


@dataclass(frozen=True, slots=True)
class LivePicture:
    """A picture as it is served: masked, and if it is `stale`, grey and without `objects`."""

    jpeg: bytes
    captured: datetime
    stale: bool
    objects: list[LiveObject] | None


@dataclass(frozen=True, slots=True)
class SeenThings:
    """What a camera recognised in a frame that is `age_s` old. None if nobody looked."""

    captured_s: float
    age_s: float
    objects: list[LiveObject] | None


@dataclass(slots=True)
class _HeldPicture:
    """A picture as it came, and what was last made of it, for the inputs in `shown_for`.

    `captured_at` is on the monotonic clock.
    """

    answer: PictureAnswer
    captured_at: float
    shown: LivePicture | None = None
    shown_for: object = None


class LivePictures:
    """Asks inference for the live pictures that somebody looks at, and keeps the last of each."""

    def __init__(
        self, bus: Bus, database: Database, cameras: CameraRegistry, health: HealthTracker
    ) -> None:
        self.loop = Loop("ask for live pictures", self._ask, _RENEW_EVERY_S)
        self._requests = bus.requests
        self._database = database
        self._cameras = cameras
        self._health = health
        self._timing = health.timing
        self._lock = Lock()
        self._asked_at: dict[tuple[str, PictureSize], float] = {}
        self._held: dict[tuple[str, PictureSize], _HeldPicture] = {}
        self._void: dict[str, float] = {}

    async def latest(self, camera: str, size: PictureSize, caption: bool = True) -> LivePicture:
        """The first request waits a moment for inference to hear of it, and holds no thread."""
        first = self._want(camera, size)
        deadline = time.monotonic() + (FIRST_WAIT_S if first else 0)
        while True:
            shown, posted = await to_thread.run_sync(self._fetch, camera, size, caption)
            if (shown and posted and not self._overtaken(camera, shown)) or (
                time.monotonic() >= deadline
            ):
                break
            await asyncio.sleep(_POLL_S)
        if shown is None:
            raise NotFound("there is no picture of this camera yet; its status says why")
        return shown

    def things(self, camera: str) -> SeenThings | None:
        """Those of the newest picture if it is live, but for what a mask hides. It never waits."""
        self._want(camera, "small")
        held = self._newest(camera, "small")[0]
        if held is None or (age_s := self._timing.monotonic() - held.captured_at) > STALE_S:
            return None
        found, masks = held.answer.objects, self._cameras.masks(camera)
        objects = None if found is None else unmasked(found, masks)
        return SeenThings(held.answer.captured_s, age_s, objects)

    def is_stale(self, camera: str, condition: CameraCondition) -> bool:
        """Every scored clip leaves a frame, so this is known with no picture made."""
        held = filter(None, (self._held.get((camera, size)) for size in _SIZES))
        ages = [self._timing.monotonic() - each.captured_at for each in held]
        ages += [] if condition.score_age_s is None else [condition.score_age_s]
        return _cut_off(condition) or min(ages, default=STALE_S + 1) > STALE_S

    def forget(self, camera: str) -> None:
        """What was seen under this id so far is no picture of what it means from now on."""
        with self._lock:
            self._void[camera] = self._timing.monotonic() + _SWITCH_S
            self._held = {key: each for key, each in self._held.items() if key[0] != camera}
        self.loop.wake()

    def _want(self, camera: str, size: PictureSize) -> bool:
        now = self._timing.monotonic()
        with self._lock:
            before, self._asked_at[camera, size] = self._asked_at.get((camera, size)), now
        if first := before is None or now - before >= WANTED_S:
            self.loop.wake()
        return first

    def _overtaken(self, camera: str, shown: LivePicture) -> bool:
        """A picture left from an earlier visit, where inference has a live one."""
        return shown.stale and not self.is_stale(camera, self._health.condition(camera))

    def _fetch(
        self, camera: str, size: PictureSize, caption: bool
    ) -> tuple[LivePicture | None, bool]:
        held, posted = self._newest(camera, size)
        held = held or self._replayed(camera)
        return self._show(camera, held, caption) if held else None, posted

    def _newest(self, camera: str, size: PictureSize) -> tuple[_HeldPicture | None, bool]:
        """The newest picture, and whether one is on the bus."""
        posted = None
        # The last picture is of most use when something is down.
        with suppress(BusError):
            [posted] = self._requests.answers([PictureRequest(camera=camera, size=size)])
        with self._lock:
            if posted:
                self._keep(camera, size, PictureAnswer.unpack(posted))
            held = self._held.get((camera, size))
            if held is None:
                held = next(filter(None, (self._held.get((camera, s)) for s in _SIZES)), None)
        return held, posted is not None

    def _replayed(self, camera: str) -> _HeldPicture | None:
        """A camera that has only recordings shows its last alert."""
        entry = self._cameras.find(camera)
        found = entry and entry.origin == "replay" and latest_snapshot(self._database, camera)
        if not found or decode_image(found[1], grey=True) is None:
            return None
        return _HeldPicture(PictureAnswer(*found), -math.inf)

    def _keep(self, camera: str, size: PictureSize, answer: PictureAnswer) -> None:
        held = self._held.get((camera, size))
        if held and held.answer.captured_s == answer.captured_s:
            return
        # Ordered by age, since stamps go back when the clock does. A worker's clock that runs ahead
        # earns no credit.
        now, age_s = self._timing.monotonic(), self._timing.unix() - answer.captured_s
        if now - age_s < self._void.get(camera, -math.inf):
            return
        captured_at = now - max(0.0, age_s)
        if held is None or captured_at >= held.captured_at:
            self._held[camera, size] = _HeldPicture(answer, captured_at)

    def _show(self, camera: str, held: _HeldPicture, caption: bool) -> LivePicture:
        """The masks are those of this moment, which the workers may not have heard of."""
        old = self._timing.monotonic() - held.captured_at > STALE_S
        stale = old or _cut_off(self._health.condition(camera))
        masks = self._cameras.masks(camera)
        with self._lock:
            if held.shown and held.shown_for == (masks, stale, caption):
                return held.shown
        captured = datetime.fromtimestamp(held.answer.captured_s, UTC)
        jpeg = _retouched(held.answer.jpeg, masks, captured if stale else None, caption)
        found = None if stale else held.answer.objects
        shown = LivePicture(
            jpeg, captured, stale, None if found is None else unmasked(found, masks)
        )
        with self._lock:
            held.shown, held.shown_for = shown, (masks, stale, caption)
        return shown

    def _ask(self) -> None:
        now, unix, find = self._timing.monotonic(), self._timing.unix(), self._cameras.find
        with self._lock:
            self._asked_at = {key: at for key, at in self._asked_at.items() if now - at < WANTED_S}
            self._void = {id: at for id, at in self._void.items() if now - at < _VOID_TOLD_S}
            self._held = {key: each for key, each in self._held.items() if find(key[0])}
            requests = [PictureRequest(camera=id, size=size) for id, size in self._asked_at]
            requests += [
                PictureRequest(camera=id, void_until_s=unix + at - now)
                for id, at in self._void.items()
            ]
        self._requests.ask(PictureRequest, requests)


def _cut_off(condition: CameraCondition) -> bool:
    return condition.ingest is not None and condition.ingest.status == "offline"


def _retouched(
    jpeg: bytes, masks: Sequence[Polygon], old_since: datetime | None, caption: bool
) -> bytes:
    """An old picture turns grey. Its caption gives its time, since an `<img>` shows no header."""
    if not (masks or old_since):
        return jpeg
    picture = decode_image(jpeg, grey=old_since is not None)
    assert picture is not None
    height, width = picture.shape[:2]
    picture[masked_cells(masks, height, width)] = 0
    if old_since and caption:
        text, scale = f"NOT LIVE  {old_since:%Y-%m-%d %H:%M:%S} UTC", width / 800
        picture[-round(40 * scale) - 1 :] = 0
        corner = round(16 * scale), height - round(12 * scale)
        cv2.putText(picture, text, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, (255,), 1, cv2.LINE_AA)
    return encode_jpeg(picture, _QUALITY)
