"""The cameras that this inference replica owns, as they come and go."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from oddframe.service.bus.leases import CameraLeases, Lease
from oddframe.service.config.camera import Camera
from oddframe.service.inference.events import Output
from oddframe.service.inference.states import StateSync
from oddframe.service.inference.worker import CameraWorker


class OwnedCameras:
    """Keeps a worker for each camera whose lease this replica holds. For the scoring thread."""

    def __init__(
        self,
        leases: CameraLeases,
        states: StateSync,
        output: Output,
        new_worker: Callable[[Camera, bool], CameraWorker],
        on_gone: Callable[[str], None],
    ) -> None:
        self.workers: dict[str, CameraWorker] = {}
        self._leases, self._states, self._output = leases, states, output
        self._new_worker, self._on_gone = new_worker, on_gone
        self._parting: set[str] = set()

    def follow(self, cameras: Sequence[Camera], *, able: bool) -> None:
        known = {camera.id: camera for camera in cameras}
        parting = set(self._parting)
        leases = self._leases.current({each.id: each.node for each in cameras}, able=able)
        for name in [*leases, *(self.workers.keys() - leases.keys())]:
            if name in parting:
                continue
            lease = leases.get(name, Lease())
            if name in known and lease.state == "held":
                self._keep(known[name], lease)
            else:
                self._let_go(name, lease)

    def release_all(self) -> None:
        """The process is stopping. Another replica goes on with a camera's alerts, if one can."""
        for name, worker in self.workers.items():
            with isolated(worker):
                worker.release(handing_over=self._leases.has_successor(name))

    def _keep(self, camera: Camera, lease: Lease) -> None:
        name, inherited = camera.id, lease.inherited
        if worker := self.workers.get(name):
            if camera.key != worker.camera.key:
                # Another camera has taken the id.
                self._close(name, handing_over=False)
                self._states.forget(name)
                self._on_gone(name)
            elif worker.states.outdated():
                # A copy that has learned more has come from another disk, and takes over here.
                del self.workers[name]
                inherited = True
            else:
                if camera is not worker.camera:
                    with isolated(worker):
                        worker.change(camera)
                return
        if self._states.has_fetched(camera):
            self.workers[name] = self._new_worker(camera, inherited)
            self._output.add_camera(name)

    def _let_go(self, name: str, lease: Lease) -> None:
        lost = lease.state == "lost"
        if lost:
            self.workers.pop(name, None)
            self._output.remove_camera(name)
        elif name in self.workers:
            self._close(name, handing_over=lease.state == "leaving")
        self._output.outbox.part_with(name, lost=lost)
        self._on_gone(name)
        self._parting.add(name)
        # The lease goes last, so that the next owner finds what was learned.
        self._states.after_sending(partial(self._free, name))

    def _close(self, name: str, *, handing_over: bool) -> None:
        worker = self.workers.pop(name)
        self._output.remove_camera(name)
        with isolated(worker):
            worker.release(handing_over=handing_over)

    def _free(self, name: str) -> None:
        self._states.forget(name)
        self._leases.release(name)
        self._parting.discard(name)


@contextmanager
def isolated(worker: CameraWorker) -> Iterator[None]:
    """An error fails this camera alone."""
    try:
        yield
    except Exception as error:
        worker.fail(error)
