"""A whole run: a small trial, then one fixed trial or a search, then what it is compared with.

A trial is a fresh `oddframe serve` on some cameras, watched from outside as a client would.
"""

import json
import logging
import os
import secrets
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection, connect

from oddframe.models.backbones.i3d import find_i3d
from oddframe.models.core.errors import UserError
from oddframe.models.core.parallel import CORES
from oddframe.models.core.settings import DEFAULT_DETECTORS
from oddframe.models.video.clip import CLIP_FPS, CLIP_S
from oddframe.service.bench.cameras import Cameras, bare_decoding_cores, cameras
from oddframe.service.bench.child import ChildProcess, child, free_port, python_module
from oddframe.service.bench.footage import FPS, KEYFRAME_EVERY
from oddframe.service.bench.motion import motion_cores
from oddframe.service.bench.stages import REST
from oddframe.service.bench.verdict import (
    FULL,
    GRACE_S,
    Arrival,
    BenchTrial,
    clips_due,
    lags_s,
    missing_clips,
    search,
)

SMALL_CAMERAS = 2
_SMALL_S = 5 * CLIP_S
_BARE_DECODING_S, _PEER_S = 8.0, 15.0

# It scores every clip once, and only after the backbone has had its turn.
_DETECTOR = "events"
_FIRST_SCORE_S = 60.0
_JOIN_S = 20.0
_SETTLE_S = 2 * CLIP_S
# Clips pile up while the detectors start, and a nearly full machine is slow to clear them.
_CATCH_UP_S = 8.0
_CAUGHT_UP_S = 1.0
_POLL_S = 0.25
# A still camera takes this long to fall asleep.
_UNTIL_ASLEEP_S = 14.0
# It must keep up, or it would seem cheaper than it is.
_MOTION_CAMERAS = 4 * CORES

# The client logs a traceback when its socket is closed under it, as at the end of every trial.
_QUIET = logging.Logger("scores", logging.CRITICAL)


@dataclass(frozen=True, slots=True)
class Bench:
    """Runs trials to find how many cameras this machine sustains.

    `main_module` runs the command line after `start_meter`. `tell` hears of each trial as it ends.
    `settings` are ODDFRAME_ variables for `serve`. No others reach it: they may name a live Redis.
    The cameras take turns at `rules`, each a camera's zones, lines and rules. If they `rest`, a
    trial starts once the still ones are asleep.
    """

    main_module: str
    reel: Path
    mediamtx: str | None
    seconds: float
    settings: Mapping[str, str]
    tell: Callable[[str, BenchTrial], None]
    checkpoints: Sequence[Path] = ()
    rules: Sequence[Mapping[str, object]] = ()
    rest: bool = False

    def small_trial(self) -> BenchTrial:
        """Gives the search its start, and the memory that further cameras add to."""
        return replace(self, seconds=min(self.seconds, _SMALL_S)).trial(SMALL_CAMERAS)

    def trial(self, count: int) -> BenchTrial:
        with cameras(self.reel, count, self.mediamtx) as playing:
            trial = _serve_trial(self, playing)
        self.tell("oddframe", trial)
        return trial

    def search(self, small: BenchTrial) -> list[BenchTrial]:
        if not small.sustained:
            return search(self.trial, 1, CORES)
        # Most of the rest is the same for any number of cameras.
        fixed = small.stage_cores[REST]
        each = (small.cores - fixed + small.publisher_cores) / small.cameras
        return search(self.trial, int((FULL * CORES - fixed) / each), CORES)

    def bare_decoding_cores(self, count: int) -> float:
        with cameras(self.reel, count, self.mediamtx) as playing:
            return bare_decoding_cores(playing.sources, min(self.seconds, _BARE_DECODING_S))

    def motion_cores(self, program: str, count: int) -> float:
        with cameras(self.reel, min(count, _MOTION_CAMERAS), self.mediamtx) as playing:
            return motion_cores(program, playing.sources, min(self.seconds, _PEER_S))

    def baseline_search(self) -> list[BenchTrial]:
        """Raises `UserError` with the reason if the baseline cannot run here."""
        if missing := [name for name in ("torch", "transformers") if find_spec(name) is None]:
            raise UserError(f"it needs {' and '.join(missing)}, which this installation lacks")
        if find_i3d(self.settings["ODDFRAME_BACKBONE"]):
            raise UserError("it is written for X-CLIP, and the backbone is I3D")
        model = self.settings["ODDFRAME_BACKBONE"], self.settings["ODDFRAME_DEVICE"]
        command = python_module("oddframe.service.bench.baseline", *model)
        with child("the baseline", command, os.environ) as process:

            def run(count: int) -> BenchTrial:
                with cameras(self.reel, count, self.mediamtx) as playing:
                    cpu_s, began_s = playing.cpu_s(), time.monotonic()
                    answer = process.ask({"sources": playing.sources, "seconds": self.seconds})
                    cores = (playing.cpu_s() - cpu_s) / (time.monotonic() - began_s)
                trial = replace(BenchTrial(**answer), publisher_cores=cores)
                self.tell("baseline", trial)
                return trial

            return search(run, int(CLIP_S / process.ask(None)), CORES)


def _serve_trial(bench: Bench, playing: Cameras) -> BenchTrial:
    count = len(playing.sources)
    with _serving(bench, playing) as service:
        service.warm_up(count)
        service.listen(_UNTIL_ASLEEP_S * bench.rest)
        before, stages_before = service.counters(), service.process.ask("stages")
        publisher_s, start_s, memory_mb = playing.cpu_s(), time.time(), []
        for tenth in range(1, 11):
            service.listen(start_s + bench.seconds * tenth / 10 - time.time())
            memory_mb.append(service.process.memory_mb())
        stages, end_s = service.process.ask("stages"), time.time()
        publisher_s = playing.cpu_s() - publisher_s
        after = service.counters()
        service.listen(GRACE_S, lambda: service.cameras_past(end_s) == count)

    def rise(name: str) -> int:
        return round(after[f"oddframe_{name}_total"] - before[f"oddframe_{name}_total"])

    took_s = end_s - start_s
    stage_cores = {name: (spent - stages_before[name]) / took_s for name, spent in stages.items()}
    missing = missing_clips(service.arrivals, count, start_s, end_s)
    shed = rise("clips_shed")
    return BenchTrial(
        count,
        took_s,
        clips_due(count, took_s),
        max(rise("clips_dropped") + rise("clips_discarded"), missing - shed),
        *lags_s(service.arrivals, start_s, end_s),
        cores=sum(stage_cores.values()),
        publisher_cores=publisher_s / took_s,
        shed=shed,
        still_share=rise("clips_skipped") / max(1, rise("clips_scored")),
        alerts=rise("alerts"),
        stage_cores=stage_cores,
        memory_mb_by_tenth=tuple(memory_mb),
    )


class _ServeClient:
    """A client of the `oddframe serve` under test."""

    def __init__(
        self, process: ChildProcess, http: httpx.Client, scores: ClientConnection, *, rest: bool
    ) -> None:
        self.process, self._http, self._scores = process, http, scores
        self._keyframe_wait_s = rest * KEYFRAME_EVERY / FPS
        self.arrivals: list[Arrival] = []
        self._latest: dict[str, Arrival] = {}

    def warm_up(self, count: int) -> None:
        """The first run downloads and builds the networks, for as long as that takes."""
        deadline_s, ready = time.monotonic() + _FIRST_SCORE_S, False
        while not (self.arrivals and ready):
            camera = self._http.get("/api/v1/cameras/cam1").json()
            for report in camera.get("detector_reports", ()):
                if report["status"] == "unavailable":
                    raise UserError(f"`{report['name']}` cannot run: {report['detail']}")
            if not (ready := self._http.get("/readyz").is_success):
                deadline_s = time.monotonic() + _FIRST_SCORE_S
            if time.monotonic() > deadline_s:
                return
            self.listen(2 * _POLL_S)
        # Cameras would go on without it, and the figures flatter.
        for problem in self._http.get("/readyz").json()["problems"]:
            if "object detector" in problem and "overloaded" not in problem:
                raise UserError(problem)
        self.listen(_JOIN_S, lambda: self.cameras_past(0) == count)
        self.listen(_SETTLE_S)
        self.listen(_CATCH_UP_S, lambda: all(a.lag_s < _CAUGHT_UP_S for a in self._latest.values()))

    def listen(self, seconds: float, done: Callable[[], bool] = lambda: False) -> None:
        deadline_s = time.monotonic() + seconds
        while (left_s := deadline_s - time.monotonic()) > 0 and not done():
            try:
                score = json.loads(self._scores.recv(left_s))
            except TimeoutError:
                return
            if score["detector"] == _DETECTOR:
                start_s, end_s = (
                    datetime.fromisoformat(score[key]).timestamp() for key in ("start", "end")
                )
                # A clip's last frame is the one at the start of its last tenth of a second.
                lag_s = time.time() - (end_s - 1 / CLIP_FPS)
                # A sleeping camera's clip is not due before the keyframe that confirms it.
                lag_s = max(0.0, lag_s - score["skipped"] * self._keyframe_wait_s)
                self.arrivals.append(Arrival(score["camera"], start_s, end_s, lag_s))
                self._latest[score["camera"]] = self.arrivals[-1]

    def cameras_past(self, time_s: float) -> int:
        return sum(each.end_s >= time_s for each in self._latest.values())

    def counters(self) -> dict[str, float]:
        totals: dict[str, float] = defaultdict(float)
        for family in text_string_to_metric_families(self._http.get("/metrics").text):
            for sample in family.samples:
                totals[sample.name] += sample.value
        return totals


@contextmanager
def _serving(bench: Bench, playing: Cameras) -> Iterator[_ServeClient]:
    port, token = free_port(), secrets.token_urlsafe(24)
    address, headers = f"127.0.0.1:{port}", {"Authorization": f"Bearer {token}"}
    environ = {key: value for key, value in os.environ.items() if not key.startswith("ODDFRAME_")}
    environ |= {**bench.settings, "ODDFRAME_TOKEN": token}
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="oddframe-bench-"))
        config = Path(folder, "bench.yml")
        config.write_text(json.dumps(_config(bench, playing.sources), ensure_ascii=False), "utf-8")
        options = ["--port", str(port), "--data-dir", folder, "--config", str(config)]
        command = python_module(bench.main_module, "serve", *options)
        process = stack.enter_context(child("oddframe serve", command, environ))
        http = stack.enter_context(
            httpx.Client(
                base_url=f"http://{address}", headers=headers, timeout=120, trust_env=False
            )
        )
        while not _answers(http):
            process.check()
            time.sleep(_POLL_S)
        try:
            scores = connect(
                f"ws://{address}/api/v1/ws/scores",
                additional_headers=headers,
                proxy=None,
                open_timeout=120,
                ping_interval=None,
                close_timeout=0,
                max_queue=None,
                logger=_QUIET,
            )
            yield _ServeClient(process, http, stack.enter_context(scores), rest=bench.rest)
        except (ConnectionClosed, httpx.TransportError) as error:
            time.sleep(_POLL_S)
            process.check()
            raise UserError(
                f"oddframe serve stopped answering with {len(playing.sources)} cameras "
                f"({type(error).__name__}); try fewer with --cameras"
            ) from None


def _config(bench: Bench, sources: Sequence[str]) -> dict[str, object]:
    detectors = [*DEFAULT_DETECTORS, *(str(each.absolute()) for each in bench.checkpoints)]
    given = enumerate(zip(sources, cycle(bench.rules or [{}])), 1)
    listed = {f"cam{number}": {"url": source, **rules} for number, (source, rules) in given}
    return {"defaults": {"detectors": detectors}, "cameras": listed}


def _answers(http: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return http.get("/healthz").is_success
    return False
