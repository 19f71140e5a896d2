"""Whether each camera is really being watched. Only fresh evidence makes a camera online."""

import math
import re
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from threading import Lock

from oddframe.service.bus.base import CLIP_LIFETIME_S, REPORT_LIFETIME_S
from oddframe.service.bus.messages import (
    CameraStatus,
    DetectorReport,
    InferenceReport,
    IngestReport,
    ScoreItem,
)
from oddframe.service.cameras.recorded import RECORDED
from oddframe.service.inference.shedding import UNWATCHED
from oddframe.service.runtime.clock import CLOCK, STEP_S

# A camera that drops to just under the least share is found out after one whole window.
WINDOW_S = 50.0
LEAST_SHARE = 0.7
_RECOVERED_SHARE = 0.8
_GAP_S = 0.25
# No score is later than this but for a backlog, since an older clip is discarded.
_LATEST_S = CLIP_LIFETIME_S + 2
_EVEN_LAG_S = 3.0
# How ingest words a connection that was never made.
_ADDRESSED = re.compile(r"\S+ (refused the connection|cannot be reached) on port \d+")
# Redis drops every report when it is emptied or its clock steps, and they come again within this.
_REPORT_HELD_S = 3.0
_KEYFRAME_TO_SCORE_S = 10.0
_SKEW_TOLD_S = 30.0


@dataclass(frozen=True, slots=True)
class Coverage:
    """How much of the last `measured_s` had no score. The last gap ended `gap_age_s` ago."""

    measured_s: float
    unscored_s: float
    gap_age_s: float

    @property
    def share(self) -> float:
        return 1 - self.unscored_s / self.measured_s

    @property
    def poor(self) -> bool:
        """Time before the first score counts as scored, so an early reconnect weighs little."""
        return self.unscored_s > (1 - LEAST_SHARE) * WINDOW_S

    @property
    def recovered(self) -> bool:
        return self.measured_s >= WINDOW_S and self.share >= _RECOVERED_SHARE


class CoverageMeter:
    """Adds up the video that one camera's scores cover, by when they arrive.

    Only lengths are taken from their stamps, so the machines' clocks may differ or step.
    """

    def __init__(self) -> None:
        self._credits: deque[tuple[float, float]] = deque()
        self._credit_s = 0.0
        self._first_at = math.inf
        self._gap_at = self._end_s = -math.inf
        self._leader = ""

    def add(self, item: ScoreItem, now: float) -> None:
        start_s, end_s = item.start.timestamp(), item.end.timestamp()
        # Another detector may trail the one in front, but that one goes back only with the clock.
        behind_s = STEP_S / 2 if item.detector == self._leader else _LATEST_S
        if end_s < self._end_s - behind_s or start_s > self._end_s + _GAP_S:
            self._gap_at = now if self._leader else -math.inf
            self._end_s = start_s
        if (new_s := end_s - self._end_s) > 0:
            self._end_s, self._leader = end_s, item.detector
            self._first_at = min(self._first_at, now - new_s)
            self._credits.append((now, new_s))
            self._credit_s += new_s
        self._forget(now)

    def read(self, now: float) -> Coverage | None:
        """None until the first score."""
        if (measured_s := min(now - self._first_at, WINDOW_S)) <= 0:
            return None
        self._forget(now)
        unscored_s = max(0.0, measured_s - self._credit_s) if self._credits else measured_s
        return Coverage(measured_s, unscored_s, now - self._gap_at)

    def _forget(self, now: float) -> None:
        while self._credits and self._credits[0][0] <= now - WINDOW_S:
            self._credit_s -= self._credits.popleft()[1]


class ClockSkew:
    """How far the clock that stamps a camera's video is behind this one.

    Old stamps are a backlog or a clock that differs. A backlog's lag shrinks as it is read, and a
    clock's stays even.
    """

    def __init__(self) -> None:
        self.behind_s = 0.0
        self._doubted: tuple[float, float] | None = None

    def age_s(self, lag_s: float, now: float) -> float:
        """The age of a score whose stamp lies `lag_s` behind this clock."""
        if lag_s < self.behind_s:
            self.behind_s = 0.0 if abs(lag_s) < _EVEN_LAG_S else lag_s
        if lag_s - self.behind_s <= _LATEST_S:
            self._doubted = None
        elif self._doubted is None or abs(lag_s - self._doubted[0]) > 2 * _EVEN_LAG_S:
            self._doubted = lag_s, now
        elif now - self._doubted[1] >= _EVEN_LAG_S:
            self.behind_s = 0.0 if abs(lag_s) < _EVEN_LAG_S else lag_s
        return max(0.0, lag_s - self.behind_s)


@dataclass(frozen=True, slots=True)
class WatchdogTiming:
    """The times that decide when a camera is offline, and when its alert opens and closes.

    A camera may be `connecting` for `start_grace_s`, or `loading_grace_s` if all its detectors wait
    for the backbone. It is `degraded` once its rules have waited `rules_grace_s` for a model.
    Outages shorter than `blind_before_alert_s` add up, unless `blind_forgotten_s`
    of steady video lies between them. Each offline alert within `flap_memory_s` moves the camera to
    the next of `steady_before_close_s`, so a flapping camera ends up with one long alert. A dead
    worker's alert closes after `unclaimed_s` if another reports the camera, else `unreported_s`.
    """

    tick_s: float = 0.5
    bus_silence_s: float = 5.0
    score_lifetime_s: float = 15.0
    start_grace_s: float = 45.0
    loading_grace_s: float = 900.0
    rules_grace_s: float = 120.0
    blind_before_alert_s: float = 3.0
    blind_forgotten_s: float = 60.0
    steady_before_close_s: tuple[float, ...] = (5.0, 15.0, 60.0, 300.0, 900.0)
    flap_memory_s: float = 3600.0
    # A report written before an alert opened can be read for this long after it.
    unclaimed_s: float = REPORT_LIFETIME_S + 5.0
    unreported_s: float = 60.0
    monotonic: Callable[[], float] = time.monotonic
    unix: Callable[[], float] = CLOCK.now


@dataclass(frozen=True, slots=True)
class CameraCondition:
    """How one camera stands. `scores` are the latest fresh ones, unless it is tampered with."""

    status: CameraStatus
    detail: str
    ingest: IngestReport | None
    inference: InferenceReport | None
    scores: tuple[ScoreItem, ...]
    score_age_s: float | None
    alerts: Counter[str]
    coverage: Coverage | None = None

    @property
    def scored(self) -> bool:
        return self.status in ("online", "degraded")

    @property
    def scored_share(self) -> float | None:
        """Of the last `WINDOW_S`, from 0 to 1. None until the first score."""
        return round(self.coverage.share, 2) if self.coverage else None

    @property
    def tamper(self) -> str | None:
        return self.inference.tamper if self.inference else None

    @property
    def plain_detail(self) -> str:
        """For viewers: ingest's words can name the camera's address."""
        return _ADDRESSED.sub(r"the camera \1", self.detail)


@dataclass(slots=True)
class _CameraEvidence:
    """What has been heard of one camera."""

    added_at: float
    settled: CameraStatus = "connecting"
    scores: dict[str, tuple[float, ScoreItem]] = field(default_factory=dict)
    alerts: Counter[str] = field(default_factory=Counter)
    meter: CoverageMeter = field(default_factory=CoverageMeter)
    skew: ClockSkew = field(default_factory=ClockSkew)
    awaited_keyframe_at: float = -math.inf
    rules_due_at: float = math.inf


class HealthTracker:
    """Works out each camera's condition from the workers' reports and scores.

    Ages are worked out when asked for, so a stuck thread cannot leave a camera looking well.
    `fault` says why a camera is never sent to the workers, if it is not. `on_scores` hears those
    that say how a camera stands: none in shadow, and none of a picture that is tampered with.
    """

    def __init__(
        self,
        timing: WatchdogTiming,
        fault: Callable[[str], str],
        node: Callable[[str], str | None] = lambda camera: None,
    ) -> None:
        self.timing = timing
        self.on_scores: Callable[[Sequence[ScoreItem]], None] = lambda scores: None
        self._fault = fault
        self._node = node
        self._lock = Lock()
        self._cameras: dict[str, _CameraEvidence] = {}
        self._ingest: dict[str, IngestReport] = {}
        self._inference: dict[str, InferenceReport] = {}
        self._reports: dict[tuple[type, str], tuple[float, IngestReport | InferenceReport]] = {}
        self._tampered: set[str] = set()
        self._heard_at = timing.monotonic()

    def hear_reports(self, reports: Sequence[IngestReport | InferenceReport]) -> None:
        with self._lock:
            now = self._heard_at = self.timing.monotonic()
            held = {key: r for key, r in self._reports.items() if now - r[0] < _REPORT_HELD_S}
            self._reports = held | {(type(r), r.camera): (now, r) for r in reports}
            reports = [report for _, report in self._reports.values()]
            self._ingest = {r.camera: r for r in reports if isinstance(r, IngestReport)}
            self._inference = {r.camera: r for r in reports if isinstance(r, InferenceReport)}
            self._tampered = {camera for camera, r in self._inference.items() if r.tamper}
            for name in self._inference.keys() & self._cameras.keys():
                camera, report = self._cameras[name], self._inference[name]
                # Another try at loading earns no new grace.
                grace_s = self.timing.rules_grace_s if report.rules_loading else 0.0
                due_at = min(camera.rules_due_at, now + grace_s)
                camera.rules_due_at = due_at if report.rules_problem else math.inf

    def hear_scores(self, scores: Sequence[ScoreItem]) -> None:
        now, unix = self.timing.monotonic(), self.timing.unix()
        with self._lock:
            for item in scores:
                camera = self._camera(item.camera)
                if not item.shadow:
                    camera.meter.add(item, now)
                # A backlog is as old as its video.
                scored_at = now - camera.skew.age_s(unix - item.end.timestamp(), now)
                latest = camera.scores
                if scored_at >= latest.get(item.detector, (scored_at,))[0]:
                    latest[item.detector] = (scored_at, item)
        self.on_scores(
            [item for item in scores if not (item.shadow or item.camera in self._tampered)]
        )

    def inference(self) -> list[InferenceReport]:
        """The latest reports of all cameras."""
        with self._lock:
            return list(self._inference.values())

    def count_alert(self, camera: str, kind: str) -> None:
        with self._lock:
            self._camera(camera).alerts[kind] += 1

    def restart(self, camera: str, status: CameraStatus = "connecting") -> None:
        """Forget the evidence: the camera is new, or has a new source."""
        with self._lock:
            alerts = self._camera(camera).alerts
            self._cameras[camera] = _CameraEvidence(self.timing.monotonic(), status, alerts=alerts)

    def settle(self, cameras: Collection[str]) -> dict[str, CameraCondition]:
        """Note how these cameras stand, and forget all others."""
        with self._lock:
            self._cameras = {camera: self._camera(camera) for camera in cameras}
            conditions = {camera: self._condition(camera) for camera in cameras}
            for camera, condition in conditions.items():
                if condition.status != "connecting":
                    settled: CameraStatus = "online" if condition.scored else "offline"
                    self._cameras[camera].settled = settled
        return conditions

    def condition(self, camera: str) -> CameraCondition:
        with self._lock:
            return self._condition(camera)

    def _camera(self, camera: str) -> _CameraEvidence:
        if camera not in self._cameras:
            self._cameras[camera] = _CameraEvidence(self.timing.monotonic())
        return self._cameras[camera]

    def _condition(self, name: str) -> CameraCondition:
        timing, camera = self.timing, self._camera(name)
        now = timing.monotonic()
        heard = now - self._heard_at <= timing.bus_silence_s
        ingest = self._ingest.get(name) if heard else None
        inference = self._inference.get(name) if heard else None
        ages = [(now - at, item) for _, (at, item) in sorted(camera.scores.items())]
        fresh = tuple(item for age, item in ages if age <= timing.score_lifetime_s)
        # What only a detector in shadow scores is not watched.
        watched = any(not item.shadow for item in fresh)
        stages = {detector.status for detector in live_detectors(inference)}
        loading = "loading" in stages and stages <= {"loading", "unavailable"}
        grace_s = timing.loading_grace_s if loading else timing.start_grace_s
        starting = camera.settled == "connecting" and now - camera.added_at < grace_s
        if ingest and ingest.awaiting_keyframe:
            camera.awaited_keyframe_at = now
        # Ingest bounds this wait, and the scored share tells of one that is long or repeated.
        keyframe_due = now - camera.awaited_keyframe_at < _KEYFRAME_TO_SCORE_S
        starting |= keyframe_due and camera.settled != "offline"
        coverage = camera.meter.read(now)

        status: CameraStatus = "connecting" if starting else "offline"
        if detail := self._fault(name):
            status = "recorded" if detail == RECORDED else "offline"
        elif not heard:
            detail = "the API cannot reach Redis, so nothing is known of this camera"
        elif inference and inference.unwatched:
            status, detail = "offline", UNWATCHED
        elif ingest is None and starting:
            detail = "waiting for the ingest role to open the camera"
        elif ingest is None and (node := self._node(name)):
            detail = f"no ingest worker of its node is running; start one with --node {node}"
        elif ingest is None:
            detail = "no word from ingest; check that the ingest role is running"
        elif ingest.status == "offline":
            status, detail = "offline", ingest.detail or "the camera sends no video"
        elif ingest.status == "connecting":
            detail = ingest.detail or "ingest is connecting to the camera"
            if watched and camera.settled == "online":
                status = "connecting"
        elif watched:
            status, detail = "online", _caveat(coverage, camera.skew.behind_s)
        else:
            detail = _why_unscored(inference, starting)
        if tamper := inference and inference.tamper:
            # Scores of a covered lens are low, and would pass for calm.
            fresh, detail = (), "" if status == "online" else detail
            detail = detail or f"the camera is {tamper}; check its picture"
        if status == "online" and inference and inference.rules_problem:
            if now >= camera.rules_due_at:
                status, detail = "degraded", f"its rules cannot run: {inference.rules_problem}"
            detail = detail or f"its rules have not started: {inference.rules_problem}"
        return CameraCondition(
            status,
            detail,
            ingest,
            inference,
            scores=() if status == "offline" else fresh,
            score_age_s=min((age for age, item in ages if not item.shadow), default=None),
            alerts=camera.alerts.copy(),
            coverage=coverage,
        )


def live_detectors(inference: InferenceReport | None) -> list[DetectorReport]:
    return [each for each in inference.detectors if not each.shadow] if inference else []


def unwatched(coverage: Coverage) -> str:
    return f"{1 - coverage.share:.0%} of the last {coverage.measured_s:.0f} s was not watched"


def _caveat(coverage: Coverage | None, skew_s: float) -> str:
    if coverage and coverage.poor:
        return unwatched(coverage)
    if abs(skew_s) > _SKEW_TOLD_S:
        return "its times are wrong, because the servers' clocks disagree; set them right"
    return ""


def _why_unscored(inference: InferenceReport | None, starting: bool) -> str:
    detectors = live_detectors(inference)
    if detectors and all(each.status in ("loading", "unavailable") for each in detectors):
        reasons = dict.fromkeys(
            each.detail or f"{each.name} is {each.status}" for each in detectors
        )
        return f"video arrives, but no detector is running: {'; '.join(reasons)}"
    if starting:
        return "video arrives; waiting for the first score"
    if inference is None:
        return "video arrives, but nothing scores it; check that the inference role is running"
    return "video arrives, but there is no fresh score; check the inference role's load and log"
