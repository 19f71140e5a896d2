"""Inference's own copies of deployed checkpoints, which come over the bus."""

import shutil
import time
import uuid
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from oddframe.models.checkpoints.bundle import CheckpointBundle
from oddframe.models.core.errors import UserError
from oddframe.service.bus.base import Bus
from oddframe.service.bus.messages import Assignment
from oddframe.service.bus.requests import CheckpointRequest
from oddframe.service.runtime.loop import Loop

# Of those that no camera has, so that a rollback need not wait for a copy.
_SPARE_COPIES = 16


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
