"""The first stage of a camera's pipeline: what a clip shows, and how far that can be trusted."""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

from oddframe.models.core.settings import PipelineSettings, Zones
from oddframe.models.core.timing import timed
from oddframe.models.core.types import State
from oddframe.models.detectors.base import DetectorSpec
from oddframe.models.perception.motion import measure_motion
from oddframe.models.perception.observation import Observation, RoiSelector, confined
from oddframe.models.perception.tamper.monitor import TamperMonitor, TamperStatus
from oddframe.models.pipeline.saved_states import TAMPER_STATE, SavedStates
from oddframe.models.video.clip import CLIP_S, Clip, Span
from oddframe.models.video.zones import black_out, hidden_cells, watched_cells

# Two days of them.
_REMEMBERED_DOUBTS = 100_000
# Spans that abut differ by rounding.
_SEAM_S = 1e-3
# Ingest hears of a new address at another moment, so clips from the old one may come for a while.
_ADDRESS_SETTLES_S = 30.0
_REMEMBERED_ADDRESSES = 8


class LeftView(NamedTuple):
    """A view that a new address does not show. `addresses` showed it, the latest last."""

    tamper_state: State
    addresses: list[str]


class Observer:
    """Measures one camera's clips: masks, motion, tamper and the region for the backbone.

    `tamper_status`, `last_span` and the flags are about the latest clip. `context_lost`: nothing
    before it is context, since there was a gap, other zones or a spoiled picture. `view_epoch`
    changes when a new address turns out to show another view.
    `left_view` is set for that one clip.
    """

    def __init__(self, saved: SavedStates) -> None:
        self._saved = saved
        self._address = self.view_epoch = ""
        self._earlier_addresses: list[str] = []
        self.left_view: LeftView | None = None
        self._monitor, self._masks = saved.recall(TAMPER_STATE, self._restore)
        self._latest_address, self._settles_at_s = "", math.inf
        self._selector = RoiSelector()
        self._zones: Zones | None = None
        self._doubted: deque[Span] = deque(maxlen=_REMEMBERED_DOUBTS)
        self.tamper_status = self._status_before = TamperStatus()
        self.last_span = Span(-CLIP_S, 0.0)
        self.context_lost = False

    def observe(self, clip: Clip, settings: PipelineSettings, *, tampered: bool) -> Observation:
        """`tampered`: a tamper incident is open."""
        zones = settings.zones
        gap = clip.index == 0 or abs(clip.span.start_s - self.last_span.end_s) > _SEAM_S
        clip = black_out(clip, zones.masks)
        with timed("motion"):
            motion = measure_motion(clip)
        grid = motion.speed.shape[1:]
        hidden = hidden_cells(clip, zones.masks, *grid)
        with timed("tamper"):
            self._prepare_monitor(settings, clip.span.start_s, gap=gap, tampered=tampered)
            known = self.state() if self._monitor.on_trial else None
            status = self._monitor.push(clip, motion, hidden)
        self.left_view = None
        if known and status.relearn:
            self.left_view = LeftView(known, [*self._earlier_addresses, self._address])
            self._address = self.view_epoch = settings.address
            self._earlier_addresses = []

        before, self.tamper_status = self.tamper_status, status
        clearer = _doubtful(before) and not self.doubtful
        clearer |= status.blurred and not before.blurred
        self.context_lost = gap or clearer or self._zones not in (None, zones)
        self._status_before, self._zones, self.last_span = before, zones, clip.span
        if self.context_lost:
            self.forget_region()
        if self.doubtful and not status.elsewhere:
            self._doubted.append(clip.span)
        seen = Observation(clip, motion, real_cues=settings.real_cues, blurred=status.blurred)
        return confined(seen, watched_cells(zones, hidden, *grid))

    @timed("cropping")
    def select_region(self, seen: Observation) -> Observation:
        return replace(seen, region=self._selector.choose(seen.clip, seen.motion))

    def put_off_region(self, seen: Observation) -> None:
        self._selector.put_off(seen.region)

    def forget_region(self) -> None:
        self._selector = RoiSelector()

    @property
    def doubtful(self) -> bool:
        """The clip looks tampered with, whether or not that is confirmed."""
        return _doubtful(self.tamper_status)

    @property
    def newly_spoiled(self) -> bool:
        return self.doubtful and not _doubtful(self._status_before)

    def doubts(self, spec: DetectorSpec, at_s: float) -> bool:
        """Whether this detector cannot judge the picture of that time, which may be a past one."""
        late, status = at_s < self.last_span.start_s, self.tamper_status
        # A clear picture of an unknown place stops only the detectors that have learned the place.
        if spec.tied_to_view and (self._status_before if late else status).elsewhere:
            return True
        if not late:
            readable = status.elsewhere or (status.blurred and spec.tolerates_blur)
            # Somebody who lies still can pass for a frozen picture, which shows nothing false.
            readable |= status.stalled and not spec.tied_to_view
            return self.doubtful and not readable
        latest = next((span for span in reversed(self._doubted) if span.start_s <= at_s), None)
        return latest is not None and at_s < latest.end_s - _SEAM_S

    def flush(self) -> None:
        self._monitor.flush()

    def shift(self, by_s: float) -> None:
        self._monitor.shift(by_s)
        self.last_span = Span(self.last_span.start_s + by_s, self.last_span.end_s + by_s)
        self._settles_at_s += by_s
        self._doubted.clear()

    def state(self) -> State:
        state = self._monitor.state()
        values = {**state.values, "address": self._address, "view_epoch": self.view_epoch}
        values["earlier_addresses"] = self._earlier_addresses
        return self._saved.stamped(State(state.arrays, values), view=self._masks)

    def return_to_view(self, address: str) -> None:
        """Take the saved view back, on trial: the address may show another by now."""
        self._monitor, self._masks = self._saved.recall(TAMPER_STATE, self._restore)
        self._move_to(address)
        self._monitor.moved()

    def _move_to(self, address: str) -> None:
        earlier = [each for each in (*self._earlier_addresses, self._address) if each != address]
        self._earlier_addresses, self._address = earlier[-_REMEMBERED_ADDRESSES:], address

    def _restore(self, state: State | None) -> TamperMonitor:
        monitor, values = TamperMonitor(state), state.values if state else {}
        self._address, self.view_epoch = values.get("address", ""), values.get("view_epoch", "")
        self._earlier_addresses = list(values.get("earlier_addresses", ()))
        return monitor

    def _prepare_monitor(
        self, settings: PipelineSettings, now_s: float, *, gap: bool, tampered: bool
    ) -> None:
        if gap:
            self._monitor.flush()
        self._address = self._address or settings.address
        # What was learned holds at a new address only if that shows the same view.
        changed, self._latest_address = settings.address != self._latest_address, settings.address
        if changed:
            self._settles_at_s = now_s + _ADDRESS_SETTLES_S
        if settings.address not in ("", self._address):
            if now_s >= self._settles_at_s and not self._monitor.on_trial:
                self._move_to(settings.address)
            elif changed or gap:
                self._monitor.moved()
        # Other masks make another picture. But a covered lens must not become the reference.
        masks = repr(sorted(settings.zones.masks))
        if masks != self._masks and not (tampered or self._monitor.on_trial):
            self._monitor, self._masks = TamperMonitor(None), masks


def _doubtful(status: TamperStatus) -> bool:
    return status.doubtful or status.problem is not None
