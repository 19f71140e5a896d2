"""/healthz, /readyz and /metrics, which every role serves."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from copy import copy
from typing import Literal

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from pydantic import BaseModel, Field

from oddframe.models.core.alert_kinds import ALERT_KINDS
from oddframe.models.core.errors import UserError
from oddframe.service.alerts.health import HealthTracker
from oddframe.service.api.auth import BEARER, Who
from oddframe.service.api.authenticator import Authenticator
from oddframe.service.api.errors import refusals
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.runtime.loop import loop_faults
from oddframe.service.runtime.roles import ReportsReadiness
from oddframe.service.store.database import Database
from oddframe.service.store.media import SnapshotStore

WITHHELD = "some problems name a camera; send a token that sees it, or read the log"

# An id that is not known: its camera was just removed, or a setting misspells it.
_STRAY = re.compile(r"\bcamera ([\w.-]+):|([\w.-]+), which is no camera")


class Liveness(BaseModel):
    """The reply of a healthy process."""

    status: Literal["ok"] = "ok"


class Failing(BaseModel):
    """The reply of an unhealthy process."""

    status: Literal["failing"] = "failing"
    problems: list[str]


class ProcessReadiness(BaseModel):
    """Whether a process and each of its roles are ready."""

    ready: bool
    roles: dict[str, bool]
    problems: list[str] = Field(description="What is missing. A ready process may have some.")


def process_routes(
    authenticator: Authenticator,
    registry: CollectorRegistry,
    roles: Mapping[str, ReportsReadiness],
    cameras: Callable[[], Iterable[str]],
) -> APIRouter:
    router = APIRouter(tags=["process"])
    registry.register(_ProcessMetrics())

    def shown(problems: list[str], seen: Collection[str] | None) -> list[str]:
        if seen is not None:
            known = set(cameras())
            problems = [WITHHELD if _named(p, known).difference(seen) else p for p in problems]
        return list(dict.fromkeys(filter(None, problems)))

    def readiness(seen: Collection[str] | None) -> ProcessReadiness:
        states, faults = {name: role.readiness() for name, role in roles.items()}, loop_faults()
        problems = [problem for state in states.values() for problem in state.problems]
        return ProcessReadiness(
            ready=not faults and all(state.ready for state in states.values()),
            roles={name: state.ready for name, state in states.items()},
            problems=shown([*faults, *problems, CLOCK.problem], seen),
        )

    @router.get(
        "/healthz",
        summary="Whether the process's threads work, and it can store alerts",
        response_model=Liveness,
        responses={503: {"model": Failing, "description": "A restart may help"}},
    )
    async def healthz(storage: bool = True) -> Liveness | JSONResponse:
        """With `storage=false` it fails only for what a restart may mend."""
        if faults := loop_faults(outages=storage):
            return JSONResponse(Failing(problems=shown(faults, ())).model_dump(), 503)
        return Liveness()

    @router.get(
        "/readyz",
        summary="Whether this process's roles and models are loaded",
        responses={503: {"model": ProcessReadiness, "description": "Not ready"}},
    )
    async def readyz(request: Request, response: Response) -> ProcessReadiness:
        """A problem that names a camera is shown only with a token that sees the camera."""
        seen: frozenset[str] | None = frozenset()
        with suppress(UserError):
            seen = (await authenticator.admit(request)).who.cameras
        state = await run_in_threadpool(readiness, seen)
        response.status_code = 200 if state.ready else 503
        return state

    @router.get(
        "/metrics",
        summary="Prometheus metrics; the metrics token opens only this",
        response_class=Response,
        dependencies=[Depends(BEARER)],
        responses={200: {"content": {"text/plain": {}}}, **refusals(401, 403, 429)},
    )
    def metrics(who: Who) -> Response:
        visible = registry if who.cameras is None else _OfCameras(registry, who.cameras)
        return Response(generate_latest(visible), media_type="text/plain; version=0.0.4")

    return router


def _named(problem: str, known: set[str]) -> set[str]:
    """Problems are free text from every role, so any word that is an id counts as naming it."""
    words = {form for word in re.findall(r"[\w.-]+", problem) for form in (word, word.strip("."))}
    strays = {before or after for before, after in _STRAY.findall(problem)}
    return (words & known) | strays


class _ProcessMetrics(Collector):
    """The Prometheus collector of the threads and the clock."""

    def collect(self) -> Iterable[Metric]:
        yield GaugeMetricFamily(
            "oddframe_loops_failing", "Threads that are dead, stuck or broken", len(loop_faults())
        )
        yield GaugeMetricFamily(
            "oddframe_clock_stepped", "1 for an hour after a step of the clock", bool(CLOCK.problem)
        )
        yield CounterMetricFamily("oddframe_clock_steps", "Steps of the clock", CLOCK.steps)


class _OfCameras(Collector):
    """The series of some cameras. Those without a camera are left out: they add up all."""

    def __init__(self, registry: CollectorRegistry, cameras: Collection[str]) -> None:
        self._registry = registry
        self._cameras = cameras

    def collect(self) -> Iterable[Metric]:
        for family in map(copy, self._registry.collect()):
            family.samples = [s for s in family.samples if s.labels.get("camera") in self._cameras]
            if family.samples:
                yield family


class ApiMetrics(Collector):
    """The Prometheus collector of the cameras' health, their alerts and the disk.

    Its series are worked out at each scrape, so none outlasts its camera or its freshness.
    """

    def __init__(
        self,
        cameras: CameraRegistry,
        health: HealthTracker,
        database: Database,
        snapshots: SnapshotStore,
    ) -> None:
        self._cameras = cameras
        self._health = health
        self._database = database
        self._snapshots = snapshots

    def collect(self) -> Iterable[Metric]:
        online = GaugeMetricFamily(
            "oddframe_camera_online", "1 while it is scored and its rules run", labels=["camera"]
        )
        degraded = GaugeMetricFamily(
            "oddframe_camera_degraded", "1 while only its rules cannot run", labels=["camera"]
        )
        share = GaugeMetricFamily(
            "oddframe_camera_scored_share",
            "Share of recent time that was scored",
            labels=["camera"],
        )
        tampered = GaugeMetricFamily(
            "oddframe_camera_tampered", "1 while a tamper alert is open", labels=["camera"]
        )
        score = GaugeMetricFamily(
            "oddframe_score", "The latest score; absent when stale", labels=["camera", "detector"]
        )
        shadow = GaugeMetricFamily(
            "oddframe_shadow_score", "The same, of one in shadow", labels=["camera", "detector"]
        )
        age = GaugeMetricFamily(
            "oddframe_last_score_age_seconds", "Age of the latest score", labels=["camera"]
        )
        alerts = CounterMetricFamily("oddframe_alerts", "Alerts opened", labels=["camera", "kind"])
        for camera in self._cameras.live_ids():
            condition = self._health.condition(camera)
            online.add_metric([camera], condition.status == "online")
            degraded.add_metric([camera], condition.status == "degraded")
            tampered.add_metric([camera], condition.tamper is not None)
            if condition.scored_share is not None:
                share.add_metric([camera], condition.scored_share)
            for item in condition.scores:
                (shadow if item.shadow else score).add_metric([camera, item.detector], item.score)
            if condition.score_age_s is not None:
                age.add_metric([camera], condition.score_age_s)
            for kind in ALERT_KINDS:
                alerts.add_metric([camera, kind], condition.alerts[kind])

        lost = CounterMetricFamily(
            "oddframe_snapshots_lost", "Snapshots not saved, or deleted for room", labels=["cause"]
        )
        lost.add_metric(["failed"], self._snapshots.failed)
        lost.add_metric(["deleted"], self._snapshots.media.evicted["snapshot"])
        evicted = CounterMetricFamily(
            "oddframe_videos_evicted",
            "Videos deleted for room on a full disk",
            value=self._snapshots.media.evicted["clip"],
        )
        full = GaugeMetricFamily(
            "oddframe_disk_full",
            "1 while the space held back for alerts is drawn on",
            value=not self._database.reserve.whole,
        )
        return [online, degraded, share, tampered, score, shadow, age, alerts, lost, evicted, full]
