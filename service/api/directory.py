"""Every camera that the API knows of, wherever it was defined."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from threading import RLock
from typing import Literal

from oddframe.models.errors import UserError
from oddframe.models.settings import Polygon
from oddframe.service.api.camera_fields import Fields, build_camera, changed, source_in
from oddframe.service.bus.base import REPORT_LIFETIME_S
from oddframe.service.config.camera import Camera
from oddframe.service.config.settings import MAX_CAMERAS, Settings
from oddframe.service.ingest.source import DEMO, Source
from oddframe.service.store.cameras import CameraStore

Origin = Literal["config", "api", "worker", "demo"]

NO_SUCH_CAMERA = "there is no such camera; it may have been removed"
_DEMO_ID = "demo"

# Workers need a moment to hear of a removal, and their last reports outlive it.
_ECHO_S = 3 * REPORT_LIFETIME_S


class Conflict(UserError):
    """The request is well formed, but the camera list does not allow it."""


class NotFound(UserError):
    pass


@dataclass(frozen=True, slots=True)
class Entry:
    """`camera` is None if only its id is known, or if `fault` says why it cannot run."""

    id: str
    origin: Origin
    camera: Camera | None
    fault: str = ""


class Directory:
    """The API's config comes first, then cameras added through the API, then the workers' own.

    Writers take turns and replace whole maps, so that readers never wait for the disk.
    """

    def __init__(self, settings: Settings, store: CameraStore, clock: Callable[[], float]) -> None:
        self._settings = settings
        self._store = store
        self._clock = clock
        self._lock = RLock()
        self._config = {id: Entry(id, "config", each) for id, each in settings.cameras.items()}
        self._fields = store.added()
        self._added = {id: self._restore(id, fields) for id, fields in self._fields.items()}
        self._remembered = store.of_ingest()
        self._of_workers = {id: Entry(id, "worker", None) for id in self._remembered}
        self._reported: set[str] = set()
        self._removed_at: dict[str, float] = {}

    def ids(self) -> list[str]:
        return sorted({*self._config, *self._added, *self._of_workers})

    def find(self, id: str) -> Entry | None:
        return self._config.get(id) or self._added.get(id) or self._of_workers.get(id)

    def get(self, id: str) -> Entry:
        if entry := self.find(id):
            return entry
        raise NotFound(NO_SUCH_CAMERA)

    def fault(self, id: str) -> str:
        entry = self.find(id)
        return entry.fault if entry else ""

    def masks(self, id: str) -> tuple[Polygon, ...]:
        """All that hold now: `Entry.camera` lacks those laid over it."""
        entry, control = self.find(id), self._store.controls().get(id)
        own = entry.camera.privacy_masks if entry and entry.camera else ()
        return own + ((control and control.overrides.privacy_masks) or ())

    def masks_of_view(self, view: str) -> tuple[Polygon, ...]:
        """Those of every camera with this URL."""
        entries = filter(None, map(self.find, self.ids()))
        same = [each.id for each in entries if each.camera and each.camera.view == view]
        return tuple(mask for id in same for mask in self.masks(id))

    def for_workers(self) -> list[Camera]:
        return [entry.camera for entry in (self._added | self._config).values() if entry.camera]

    def problems(self) -> list[str]:
        return [
            f"the config file's camera {id} hides the one of that id added through the API"
            for id in self._added
            if id in self._config
        ]

    def add(self, id: str, given: Fields) -> Entry:
        with self._lock:
            ids = self.ids()
            # Ids name files, and some file systems ignore case.
            if taken := [other for other in ids if other.lower() == id.lower()]:
                raise Conflict(f"there is already a camera {taken[0]}; choose another id")
            if len(ids) >= MAX_CAMERAS:
                raise Conflict(f"there are {MAX_CAMERAS} cameras, the limit; remove one first")
            entry = self._put(id, changed({}, given))
            if entry.camera and entry.camera.source().kind != "demo":
                self._stop_demo()
            return entry

    def start_demo(self) -> bool:
        """Only on a site with no camera. It is not stored, and makes way for the first real one."""
        with self._lock:
            if self._config or self._added:
                return False
            camera = self._settings.defaults.camera(id=_DEMO_ID, url=DEMO)
            self._config = {_DEMO_ID: Entry(_DEMO_ID, "demo", camera)}
            return True

    def source_after(self, id: str, change: Fields) -> Source:
        """What a camera would connect to after a change, which is not stored."""
        return source_in(changed(self._fields.get(self.get(id).id, {}), change))

    def change(self, id: str, change: Fields) -> Entry:
        with self._lock:
            self._refuse_unless_added(self.get(id))
            return self._put(id, changed(self._fields[id], change))

    def remove(self, id: str) -> None:
        with self._lock:
            entry = self.get(id)
            if entry.origin == "worker" and id not in self._reported:
                # Its worker is gone, perhaps for good, and no file is left to edit.
                self._remember(self._remembered - {id})
            elif entry.origin == "demo":
                self._stop_demo()
            else:
                self._refuse_unless_added(entry)
                self._store.remove(id)
                del self._fields[id]
                self._added = {key: each for key, each in self._added.items() if key != id}
                self._removed_at[id] = self._clock()
            self._of_workers = {key: each for key, each in self._of_workers.items() if key != id}

    def hear(
        self, of_ingest: Sequence[Camera] | None, reported: Collection[str], silent: Collection[str]
    ) -> None:
        """Ingest's own cameras stay listed while it is silent: it is then that they are blind."""
        with self._lock:
            now = self._clock()
            self._removed_at = {id: at for id, at in self._removed_at.items() if now - at < _ECHO_S}
            own = {*self._config, *self._added}
            listed = {each.id: each for each in of_ingest or () if each.id not in own}
            lasting = self._remembered - own if of_ingest is None else set(listed)
            lasting |= self._remembered.intersection(silent) - own
            self._reported = {*listed, *reported} - own - (self._removed_at.keys() - listed.keys())
            known = {id: entry.camera for id, entry in self._of_workers.items()} | listed
            self._of_workers = {
                id: Entry(id, "worker", known.get(id)) for id in lasting | self._reported
            }
            self._remember(lasting)

    def _stop_demo(self) -> None:
        if (entry := self._config.get(_DEMO_ID)) and entry.origin == "demo":
            self._config = {}
            self._removed_at[_DEMO_ID] = self._clock()

    def _remember(self, ids: set[str]) -> None:
        if ids != self._remembered:
            self._store.put_of_ingest(ids)
            self._remembered = ids

    def _put(self, id: str, fields: Fields) -> Entry:
        entry = Entry(id, "api", build_camera(self._settings, id, fields))
        self._store.put(id, fields)
        self._fields[id] = fields
        self._added = self._added | {id: entry}
        return entry

    def _restore(self, id: str, fields: Fields) -> Entry:
        try:
            return Entry(id, "api", build_camera(self._settings, id, fields))
        except UserError as error:
            return Entry(id, "api", None, f"its settings no longer fit, so change them: {error}")

    @staticmethod
    def _refuse_unless_added(entry: Entry) -> None:
        if entry.origin == "demo":
            raise Conflict("the demo camera cannot be edited; add a camera of your own")
        if entry.origin != "api":
            whose = "the" if entry.origin == "config" else "a worker's"
            raise Conflict(
                f"{entry.id} comes from {whose} config file or command line; "
                "change or remove it there, and restart; only its learning and its tuning "
                "(zones, masks, prompts and sensitivity) can be set here"
            )
