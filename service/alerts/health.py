"""Whether each camera is really being watched. Only fresh evidence makes a camera online."""

import math
import re
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from threading import Lock

from oddframe.service.alerts.coverage import ClockSkew, Coverage, CoverageMeter
from oddframe.service.bus.base import REPORT_LIFETIME_S
from oddframe.service.bus.messages import (
    CameraStatus,
    DetectorReport,
    InferenceReport,
    IngestReport,
    ScoreItem,
)
from oddframe.service.runtime.clock import CLOCK

# How ingest words a connection that was never made.
_ADDRESSED = re.compile(r"\S+ (refused the connection|cannot be reached) on port \d+")
# Redis drops every report when it is emptied or its clock steps, and they come again within this.
_REPORT_HELD_S = 3.0
_KEYFRAME_TO_SCORE_S = 10.0
_SKEW_TOLD_S = 30.0


@dataclass(frozen=True, slots=True)
class WatchdogTiming:
    """How patient the watchdog is. docs/api.md says what each time means to a user."""

    tick_s: float = 0.5
    bus_silence_s: float = 5.0
    score_lifetime_s: float = 15.0
    start_grace_s: float = 45.0
    loading_grace_s: float = 900.0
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
    def scored_share(self) -> float | None:
        """Of the last `coverage.WINDOW_S`, from 0 to 1. None until the first score."""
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
                    self._cameras[camera].settled = condition.status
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
            status = "offline"
        elif not heard:
            detail = "the API cannot reach Redis, so nothing is known of this camera"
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
