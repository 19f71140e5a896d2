"""What one camera's detectors have learned, on disk."""

import hashlib
import logging
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor, Future
from pathlib import Path

from oddframe.models.checkpoints.state import load_state, save_state
from oddframe.models.detectors.base import State
from oddframe.models.errors import UserError
from oddframe.service.config.camera import Camera

log = logging.getLogger(__name__)


class LearnedStates:
    """One file for each state, in a folder named for the camera's id and its view.

    An id that is reused for another URL therefore starts afresh, and a new password does not.
    `disk` has one thread: writes stay off the scoring path, and a read follows earlier writes.
    """

    def __init__(self, root: Path, camera: Camera, disk: Executor) -> None:
        self._camera = camera.id
        view = hashlib.sha256(f"{camera.id} {camera.view}".encode()).hexdigest()[:12]
        self._folder = root / f"{camera.id}-{view}"
        self._disk = disk
        self._writing: Future[None] | None = None
        self._protected: dict[str, str] = {}
        self._write_problem = ""

    def load(self, detectors: Iterable[str]) -> dict[str, State]:
        return self._disk.submit(self._read, list(detectors)).result()

    def save(self, states: Mapping[str, State], *, last: bool = False) -> None:
        """On a disk that is still busy with the previous save, only the `last` one queues up."""
        if last or self._writing is None or self._writing.done():
            self._writing = self._disk.submit(self._write, states)

    def protect(self, detector: str, why: str) -> None:
        """Never write this detector's file while it is there."""
        path = self._path(detector)
        if detector not in self._protected and path.exists():
            problem = (
                f"{detector} started afresh and is not being saved: {why.rstrip('.')}. "
                f"Saving resumes once {path} is deleted"
            )
            self._protected[detector] = problem
            log.error("camera %s: %s", self._camera, problem)

    def problem(self, detector: str) -> str:
        return self._protected.get(detector, "")

    def problems(self) -> list[str]:
        return [problem for problem in (*self._protected.values(), self._write_problem) if problem]

    def _path(self, detector: str) -> Path:
        return self._folder / f"{detector}.safetensors"

    def _read(self, detectors: list[str]) -> dict[str, State]:
        states = {}
        for detector in detectors:
            if self._path(detector).exists():
                try:
                    states[detector] = load_state(self._path(detector))
                except UserError as error:
                    self.protect(detector, str(error))
        return states

    def _write(self, states: Mapping[str, State]) -> None:
        try:
            for detector, state in states.items():
                if detector in self._protected and self._path(detector).exists():
                    continue
                self._protected.pop(detector, None)
                if state.arrays or state.values:
                    save_state(self._path(detector), state)
        except Exception as error:
            cause = error.strerror if isinstance(error, OSError) else repr(error)
            problem = f"what it has learned cannot be saved in {self._folder} ({cause})"
            if problem != self._write_problem:
                log.error("camera %s: %s; scoring goes on", self._camera, problem)
            self._write_problem = problem
        else:
            self._write_problem = ""
