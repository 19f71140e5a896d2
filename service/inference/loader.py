"""Fetches and loads models beside the scoring, and keeps trying those that it cannot."""

import logging
import math
import shutil
import time
import uuid
from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any, Generic, TypeVar

from oddframe.models.backbones.backbone import Backbone
from oddframe.models.checkpoints.checkpoint import CheckpointBundle
from oddframe.models.core.errors import UserError, cause_of
from oddframe.models.detectors.base import Detector, DetectorSpec
from oddframe.models.detectors.catalogue import find_detector
from oddframe.models.detectors.vetting import vet
from oddframe.service.bus.base import Bus
from oddframe.service.bus.requests import CheckpointRequest
from oddframe.service.config.camera import Assignment
from oddframe.service.runtime.loop import Loop

# Of those that no camera has, so that a rollback need not wait for a copy.
_SPARE_COPIES = 16

T = TypeVar("T")

_MOST_RETRY_FACTOR = 8
_KEPT_S = 30.0

log = logging.getLogger(__name__)


class CheckpointCache:
    """Keeps copies of deployed checkpoints, and asks the API for those that are missing.

    `news` rises whenever a copy has come, or has failed to.
    """

    def __init__(self, root: Path, bus: Bus, every_s: float) -> None:
        self.news = 0
        self._root = root.absolute()
        self._requests = bus.requests
        self._asker = uuid.uuid4().hex
        self._every_s = every_s
        self._missing: Collection[Assignment] = ()
        self._in_use: Collection[Assignment] = ()
        self._problems: dict[Path, str] = {}
        self._loop = Loop("fetch checkpoints", self._step, every_s)

    def start(self) -> None:
        self._loop.start()

    def stop(self) -> None:
        self._loop.stop()

    def folder(self, assignment: Assignment) -> Path:
        """Its last name is the detector's."""
        return self._root / assignment.digest / assignment.checkpoint

    def holds(self, assignment: Assignment) -> bool:
        with suppress(OSError, UserError):
            return CheckpointBundle.read(self.folder(assignment)).digest() == assignment.digest
        return False

    def problem(self, assignment: Assignment) -> str:
        return self._problems.get(self.folder(assignment), "")

    def want(self, missing: Collection[Assignment], in_use: Collection[Assignment]) -> None:
        self._missing, self._in_use = missing, in_use

    def _step(self) -> None:
        by_folder = {self.folder(each): each for each in self._missing}
        missing = [each for each in by_folder.values() if not self.holds(each)]
        requests = [CheckpointRequest(digest=each.digest) for each in missing]
        self._requests.ask(CheckpointRequest, requests, self._asker)
        for assignment, request in zip(missing, requests, strict=True):
            # One at a time, as each may be large.
            if not self._loop.stopping and (archive := self._requests.answers([request])[0]):
                self._loop.beat()
                self._save(assignment, archive)

    def _save(self, assignment: Assignment, archive: bytes) -> None:
        folder, name = self.folder(assignment), assignment.checkpoint
        try:
            if (bundle := CheckpointBundle.unzip(archive)).digest() != assignment.digest:
                raise UserError("its digest differs")
            self._prune()
            bundle.write(folder)
            problem = ""
        except UserError as error:
            problem = f"{name} arrived damaged ({error}), and will be sent again"
        except OSError as error:
            problem = f"{name} cannot be saved in {self._root} ({error.strerror}); free some space"
        known = self.problem(assignment)
        self._problems = {key: each for key, each in self._problems.items() if key != folder}
        if problem:
            self._problems[folder] = problem
            # Each try moves the whole checkpoint again.
            time.sleep(8 * self._every_s * (problem == known))
        self.news += 1

    def _prune(self) -> None:
        needed = {each.digest for each in self._in_use}
        spare = [path for path in self._root.glob("?" * 64) if path.name not in needed]
        for path in sorted(spare, key=lambda path: path.stat().st_mtime)[:-_SPARE_COPIES]:
            shutil.rmtree(path)


class Loader(Generic[T]):
    """A thread that loads one model. `problem` says why the last attempt failed."""

    def __init__(self, name: str, load: Callable[[], T], retry_s: float) -> None:
        self.value: T | None = None
        self.problem = ""
        self.wanted_at: float | None = None
        self._name, self._load, self._retry_s = name, load, retry_s
        self._loaded = False
        self._due_at = self._wait_s = 0.0
        # A download takes as long as the network makes it.
        self._loop = Loop(f"load {name}", self._step, None, stuck_s=math.inf)

    @property
    def loading(self) -> bool:
        """True during the first attempt only: a retry must not make the service unready."""
        return self.wanted_at is not None and not self._loaded and not self.problem

    def want(self) -> None:
        if self.wanted_at is None:
            self._loop.start()
        self.wanted_at = time.monotonic()

    def stop(self) -> None:
        """Does not wait: a download cannot be interrupted."""
        self._loop.stop()

    def reload(self, problem: str) -> None:
        """The model has failed in use."""
        if self._loaded:
            self._fail(problem)
            self._loop.wake()

    def _step(self) -> None:
        if not (self._loaded or self._loop.stopping) and time.monotonic() >= self._due_at:
            try:
                self.value = self._load()
                self.problem, self._loaded = "", True
            except UserError as error:
                self._fail(str(error))
            except Exception as error:
                self._fail(f"{self._name} failed to load: {cause_of(error)}", error)
        self._loop.pause_s = None if self._loaded else max(0.0, self._due_at - time.monotonic())

    def _fail(self, problem: str, unexpected: Exception | None = None) -> None:
        if problem != self.problem:
            log.error("%s", problem, exc_info=unexpected)
        self._due_at = time.monotonic() + self._wait_s
        self._wait_s = min(2 * self._wait_s or self._retry_s, _MOST_RETRY_FACTOR * self._retry_s)
        self.value, self.problem, self._loaded = None, problem, False


class ModelLoaders:
    """Loads the checkpoints and prompts that cameras have asked for lately, a `Loader` each.

    Asking never waits: it gives None while the model loads, and raises `UserError` if that failed.
    """

    def __init__(self, retry_s: float) -> None:
        self.news = 0
        self._retry_s = retry_s
        self._loaders: dict[Hashable, Loader[Any]] = {}
        # Hundreds of graphs that open at once would take the cores and the memory.
        self._one_at_a_time = Lock()

    def checkpoint(self, source: str, backbone: Backbone | None) -> DetectorSpec | None:
        def load() -> DetectorSpec:
            with self._one_at_a_time:
                vet(Path(source), backbone)
                spec = find_detector(source, ())
            if spec.prepare:
                spec.prepare()
            return spec

        return self._ask((source, backbone and backbone.fingerprint), Path(source).name, load)

    def build(self, spec: DetectorSpec, backbone: Backbone | None) -> Detector[Any] | None:
        """Only a detector that reads prompts is slow: they go through the text tower."""
        if "prompts" not in spec.inputs:
            return spec.build(backbone)

        def load() -> Detector[Any]:
            with self._one_at_a_time:
                return spec.build(backbone)

        return self._ask(spec.identity, spec.name, load)

    def poll(self) -> None:
        """Drop what nobody wants. `news` changes if a model has loaded, or has failed to."""
        unwanted_at = time.monotonic() - _KEPT_S - 2 * self._retry_s
        for key, loader in list(self._loaders.items()):
            if loader.loading:
                loader.want()
            elif (loader.wanted_at or 0) < unwanted_at:
                self._loaders.pop(key).stop()
        self.news = hash(
            tuple((each, each.loading, each.problem) for each in self._loaders.values())
        )

    def stop(self) -> None:
        for loader in list(self._loaders.values()):
            loader.stop()

    def _ask(self, key: Hashable, name: str, load: Callable[[], T]) -> T | None:
        if key not in self._loaders:
            self._loaders[key] = Loader(name, load, self._retry_s)
        loader: Loader[T] = self._loaders[key]
        loader.want()
        if problem := loader.problem:
            raise UserError(problem)
        return loader.value
