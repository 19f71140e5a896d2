"""One detector of one watch."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from oddframe.models.alerting import Alerting
from oddframe.models.detectors.base import Detector, Score, Scorer, State
from oddframe.models.detectors.catalogue import Entry
from oddframe.models.errors import UserError, cause_of
from oddframe.models.memory import Memory
from oddframe.models.thresholds import Kind
from oddframe.models.zones import WHOLE_AREA

_FROZEN_EARLY = "it cannot alert: learning is frozen before it has learned enough; set it to `on`"

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class DetectorStatus:
    name: str
    status: Literal["loading", "learning", "running", "unavailable"]
    progress: float = 1.0
    detail: str = ""
    shadow: bool = False


@dataclass(slots=True, eq=False)
class Slot:
    """It has no scorer until what it needs is loaded. `area` is the part that it has learned.

    `alerting` is the camera's or, for a slot in `shadow`, one of its own that nobody hears.
    `failed`: its `problem` came as it ran, and not as it was built.
    """

    entry: Entry
    alerting: Alerting
    shadow: bool = False
    expendable: bool = False
    detector: Detector[Any] | None = None
    scorer: Scorer[Any] | None = None
    problem: str = ""
    failed: bool = False
    pending: list[Score] = field(default_factory=list)
    area: int = WHOLE_AREA

    @property
    def kind(self) -> Kind:
        """`scene` is the kind of every detector that has learned what is usual in one view."""
        if self.entry.build is None:
            return "scene"
        return "prompts" if self.entry.name == "prompts" else "trained"

    @property
    def fingerprint(self) -> str:
        """Changes with the checkpoint or the prompts."""
        return hashlib.sha256(ascii(self.entry.identity).encode()).hexdigest()

    def join(self, detector: Detector[Any], memory: Memory) -> None:
        self.scorer, area = memory.recall(self.entry.name, detector.start, self.entry.origin)
        self.detector, self.problem = detector, ""
        self.area = int(area, 16) if area else WHOLE_AREA

    def leave(self) -> None:
        """The backbone has gone. It joins again once that is back."""
        self.drain()
        self.detector = self.scorer = None

    def forget(self) -> None:
        """Start from nothing: a checkpoint knows the old view too."""
        if self.entry.costly:
            self.drain()
        if self.detector and self.kind == "scene":
            self.scorer = self.detector.start(State())

    def drain(self) -> None:
        if self.scorer:
            with self.guarded():
                self.pending += self.scorer.flush()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """A detector that fails stops alone. Only the failure of a plain `scene` is the camera's"""
        try:
            yield
        except Exception as error:
            name = self.entry.name
            if self.entry.costly:
                log.debug("%s failed", name, exc_info=True)
                cause = error if isinstance(error, UserError) else cause_of(error)
                self.problem = f"{name} has stopped: {cause}"
            elif self.expendable or self.entry.build:
                log.exception("%s failed, and has stopped", name)
                self.problem = f"{name} failed with {error!r}; see the log"
            else:
                raise
            self.detector = self.scorer = None
            self.failed = True

    def take_scores(self) -> list[Score]:
        scores, self.pending = self.pending, []
        return scores

    def state(self, memory: Memory) -> State | None:
        if self.scorer is None:
            return None
        state = self.scorer.state()
        # Having forgotten everything is worth saving, or the old view would come back.
        if state.arrays or state.values or self.kind == "scene":
            return memory.stamped(state, self.entry.origin, f"{self.area:x}")
        return None

    def status(self, *, frozen: bool) -> DetectorStatus:
        name = self.entry.name
        if self.scorer is None:
            stage: Literal["unavailable", "loading"] = "unavailable" if self.problem else "loading"
            return DetectorStatus(name, stage, 0.0, self.problem, self.shadow)
        if (progress := self.scorer.progress()) < 1:
            detail = _FROZEN_EARLY if frozen else ""
            return DetectorStatus(name, "learning", progress, detail, self.shadow)
        return DetectorStatus(name, "running", progress, "", self.shadow)
