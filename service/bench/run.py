"""A whole run: a small trial, then one fixed trial or a search, then what it is compared with."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from oddframe.models.backbones.i3d import find_i3d
from oddframe.models.core.errors import UserError
from oddframe.models.core.parallel import CORES
from oddframe.models.video.clip import CLIP_S
from oddframe.service.bench.cameras import cameras
from oddframe.service.bench.child import child, python_module
from oddframe.service.bench.decoding import bare_decoding_cores
from oddframe.service.bench.search import FULL, search
from oddframe.service.bench.stages import REST
from oddframe.service.bench.trial import serve_trial
from oddframe.service.bench.verdict import BenchTrial

SMALL_CAMERAS = 2
_SMALL_S = 5 * CLIP_S
_BARE_DECODING_S = 8.0


@dataclass(frozen=True, slots=True)
class Bench:
    """Runs trials to find how many cameras this machine sustains.

    `settings` are ODDFRAME_ variables for `serve`. `tell` hears of each trial as it ends.
    """

    reel: Path
    mediamtx: str | None
    seconds: float
    settings: Mapping[str, str]
    tell: Callable[[str, BenchTrial], None]
    checkpoints: Sequence[Path] = ()

    def small_trial(self) -> BenchTrial:
        """Gives the search its start, and the memory that further cameras add to."""
        return replace(self, seconds=min(self.seconds, _SMALL_S)).trial(SMALL_CAMERAS)

    def trial(self, count: int) -> BenchTrial:
        with cameras(self.reel, count, self.mediamtx) as playing:
            trial = serve_trial(playing, self.seconds, self.settings, self.checkpoints)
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

    def baseline_search(self) -> list[BenchTrial]:
        """Raises `UserError` with the reason if the baseline cannot run here."""
        if missing := [name for name in ("torch", "transformers") if find_spec(name) is None]:
            raise UserError(f"it needs {' and '.join(missing)}, which this installation lacks")
        if find_i3d(self.settings["ODDFRAME_BACKBONE"]):
            raise UserError("it is written for X-CLIP, and the backbone is I3D")
        model = self.settings["ODDFRAME_BACKBONE"], self.settings["ODDFRAME_DEVICE"]
        with child("the baseline", python_module("baseline", *model), os.environ) as process:

            def run(count: int) -> BenchTrial:
                with cameras(self.reel, count, self.mediamtx) as playing:
                    cpu_s, began_s = playing.cpu_s(), time.monotonic()
                    answer = process.ask({"sources": playing.sources, "seconds": self.seconds})
                    cores = (playing.cpu_s() - cpu_s) / (time.monotonic() - began_s)
                trial = replace(BenchTrial(**answer), publisher_cores=cores)
                self.tell("baseline", trial)
                return trial

            return search(run, int(CLIP_S / process.ask(None)), CORES)
