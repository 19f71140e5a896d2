"""Every camera that there is or has been, each resolved into the one value that workers get."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from threading import RLock

from oddframe.models.core.errors import UserError
from oddframe.models.core.types import FixedObject, Polygon
from oddframe.service.cameras.identity import RecordDraft, at_address, is_back
from oddframe.service.cameras.recorded import RECORDED, inherited_settings, recorded_cameras
from oddframe.service.cameras.resolving import (
    Fields,
    build_camera,
    changed,
    joined_masks,
    override,
    source_in,
    still_fitting,
    tuning_beyond,
)
from oddframe.service.config.camera import EDITABLE_KEYS, Assignment, Camera, Origin
from oddframe.service.config.settings import MAX_CAMERAS, Settings
from oddframe.service.config.source import DEMO, Source, tls_server
from oddframe.service.runtime.errors import NO_SUCH_CAMERA, Conflict, NotFound
from oddframe.service.store.cameras import ArmingRecord, AuditRow, CameraRecord, CameraStore

_DEMO_ID = "demo"
_LEAST_STEP_S = 0.001
_KEPT_KEYS = {"key", "view_key", "name", "timezone", "false_alerts_per_day"}


@dataclass(frozen=True, slots=True)
class CameraEntry:
    """A camera that exists. `camera` is None if `fault` says why its settings cannot run."""

    id: str
    origin: Origin
    record: CameraRecord
    camera: Camera | None
    fault: str = ""


class CameraRegistry:
    """Joins the config file, added cameras and operators' changes, and stores all but the first.

    Writers take turns and replace whole maps, so that readers never wait for the disk.
    `on_change` hears that `for_workers` has changed, and `on_move` that an id has lost its history.
    """

    def __init__(self, settings: Settings, store: CameraStore, unix: Callable[[], float]) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self.on_move: Callable[[str], None] = lambda id: None
        self._settings = settings
        self._store = store
        self._unix = unix
        self._lock = RLock()
        self._in_batch = False
        self._records = store.records()
        self._configured = recorded_cameras(self._records) | settings.cameras
        self._entries: dict[str, CameraEntry] = {}
        self._real_cues: Mapping[str, tuple[str, ...]] = {}
        self._fixed_objects: Mapping[str, tuple[FixedObject, ...]] = {}
        self._certificates: Mapping[str, str] = {}
        self._for_workers: list[Camera] = []
        self._warnings: list[str] = []
        self._follow_config()

    def ids(self) -> list[str]:
        return sorted(self._entries)

    def live_ids(self) -> list[str]:
        """Without the cameras that are only recordings."""
        return sorted(id for id, entry in self._entries.items() if entry.origin != "replay")

    def find(self, id: str) -> CameraEntry | None:
        return self._entries.get(id)

    def get(self, id: str) -> CameraEntry:
        if entry := self.find(id):
            return entry
        raise NotFound(NO_SUCH_CAMERA)

    def fault(self, id: str) -> str:
        entry = self.find(id)
        return entry.fault if entry else ""

    def node(self, id: str) -> str | None:
        entry = self.find(id)
        return entry.camera.node if entry and entry.camera else None

    def group(self, id: str) -> str | None:
        """Also of one that cannot run, as its group's receivers must hear that it is offline."""
        if (entry := self.find(id)) is None:
            return None
        base = entry.camera or self._configured.get(id) or self._settings.defaults
        return base.group if entry.camera else entry.record.settings.get("group", base.group)

    def disarmed_between(self, id: str, since_s: float, until_s: float) -> bool:
        """Whether it was disarmed in that time, even if it was armed again, or is so at its end."""
        entry = self.find(id)
        if not (entry and entry.camera):
            return False
        return entry.record.arming.disarmed_between(entry.camera, since_s, until_s)

    def fixed_objects(self, id: str) -> tuple[FixedObject, ...]:
        return self._fixed_objects.get(id, ())

    def for_workers(self) -> list[Camera]:
        return self._for_workers

    def records(self) -> Mapping[str, CameraRecord]:
        """Those of removed cameras too, which `name`, `masks` and `search_key` also know."""
        return self._records

    def name(self, id: str) -> str:
        return (id in self._records and self._records[id].name) or id

    def masks(self, id: str) -> tuple[Polygon, ...]:
        record = self._records.get(id)
        return record.masks if record else ()

    def masks_of_view(self, view: str) -> tuple[Polygon, ...]:
        """Those of every camera with this URL."""
        same = [camera for camera in self._for_workers if camera.view == view]
        return tuple(mask for camera in same for mask in camera.privacy_masks)

    def search_key(self, id: str) -> str:
        record = self._records.get(id)
        return record.search_key if record else id

    def current_id(self, id: str, key: str) -> str:
        """The id of the camera with this key, which had `id` when a worker last heard of it."""
        if id in self._records and self._records[id].key == key:
            return id
        owners = (now for now, record in self._records.items() if key and record.key == key)
        return next(owners, id)

    def problems(self) -> list[str]:
        lacking = [
            f"camera {id} was in a worker's config, and is not watched because only the API "
            "defines cameras; add it to the API's config or through the API (if it is gone for "
            "good, add it and remove it)"
            for id, record in self._records.items()
            if record.on_worker
        ]
        hiding = [
            f"the config file's camera {id} hides the one of that id added through the API, and "
            "has its history and tuning; if they are two cameras, give the file's another id"
            for id, entry in self._entries.items()
            if entry.origin == "config" and entry.record.origin == "api"
        ]
        return lacking + hiding + self._warnings

    def base(self, id: str) -> Camera:
        """What the camera's tuning returns to: its file's, or else the defaults."""
        if (camera := self.get(id).camera) is None:
            raise Conflict(f"{id} cannot be tuned now: {self.fault(id)}")
        return self._configured.get(id) or self._settings.defaults.camera(
            id=id, url=camera.url, detectors=camera.detectors, shadow=camera.shadow
        )

    def tried(self, id: str, change: Fields) -> Camera:
        """The camera as it would be after a change, which is checked but not stored."""
        record = self.get(id).record
        if (configured := self._configured.get(id)) is None:
            camera = build_camera(self._settings, id, changed(record.settings, change))
        elif change.keys() - EDITABLE_KEYS:
            raise _not_added(configured)
        else:
            fitting = still_fitting(configured, record.settings)
            camera = override(configured, _given(fitting | change))
        return _identified(camera, record)

    def source_after(self, id: str, change: Fields) -> Source:
        """What a camera would connect to after a change, which is not stored."""
        entry = self.get(id)
        return source_in(changed(entry.record.settings if entry.origin == "api" else {}, change))

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Many changes, of which the workers hear once. Other writers wait."""
        with self._lock:
            self._in_batch = True
            try:
                yield
            finally:
                self._in_batch = False
                self._publish()

    def add(self, id: str, given: Fields) -> CameraEntry:
        with self._lock:
            # Ids name files, and some file systems ignore case.
            recorded = id in self._entries and self._entries[id].origin == "replay"
            taken = [other for other in self._entries if other.lower() == id.lower()]
            if taken and not recorded:
                raise Conflict(f"there is already a camera {taken[0]}; choose another id")
            if len(self._entries) >= MAX_CAMERAS:
                raise Conflict(f"there are {MAX_CAMERAS} cameras, the limit; remove one first")
            fields, draft = changed({}, given), RecordDraft(self._records)
            camera, record = build_camera(self._settings, id, fields), self._records.get(id)
            if record and (recorded or (record.origin == "config" and is_back(record, camera))):
                # It has moved here from the config file, whose masks must come along.
                masks = tuple(dict.fromkeys(record.masks + camera.privacy_masks))
                kept = still_fitting(camera, inherited_settings(record) | record.settings)
                fields = kept | fields | {"privacy_masks": masks}
                build_camera(self._settings, id, fields)
                draft.update(id, origin="api", removed=False, on_worker=False)
            else:
                draft.create(camera)
            draft.update(id, settings=fields)
            self._commit(draft)
            if camera.source().kind != "demo":
                self._stop_demo()
            return self.get(id)

    def change(self, id: str, change: Fields) -> CameraEntry:
        """None returns a setting to its file's value, or to the default."""
        with self._lock:
            self.tried(id, change)
            stored = self._records[id].settings
            fields = _given(stored | change) if id in self._configured else changed(stored, change)
            self._update(id, settings=fields)
            return self.get(id)

    def tune(self, id: str, change: Fields) -> CameraEntry:
        """Like `change`, but a value that `base` has too goes on following `base`."""
        with self._lock:
            base = self.base(id)
            beyond = tuning_beyond(self.tried(id, change), base)
            return self.change(id, {key: beyond[key] for key in change})

    def reset(self, id: str) -> CameraEntry:
        """A reset is a time that is repeated to the workers, not a command that could be lost or
        obeyed twice. It is later than the last one, even if the clock has gone back."""
        with self._lock:
            after_s = self.get(id).record.reset_at_s + _LEAST_STEP_S
            self._update(id, reset_at_s=max(self._unix(), after_s), view_key="")
            return self.get(id)

    def set_deployments(self, histories: Mapping[str, tuple[tuple[Assignment, ...], ...]]) -> None:
        with self._lock:
            draft = RecordDraft(self._records)
            for id, history in histories.items():
                draft.update(id, deployments=history)
            self._commit(draft)

    def set_arming(self, by_id: Mapping[str, ArmingRecord], audited: Sequence[AuditRow]) -> None:
        with self._lock:
            draft = RecordDraft(self._records)
            for id in by_id.keys() & self._entries.keys():
                draft.update(id, arming=by_id[id])
            self._commit(draft, audited)

    def remove(self, id: str) -> None:
        with self._lock:
            if (origin := self.get(id).origin) == "config":
                raise _not_added(self._configured[id])
            if origin == "demo":
                self._stop_demo()
            else:
                self._update(id, removed=True, settings={}, deployments=((),))
                self._configured.pop(id, None)

    def start_demo(self) -> bool:
        """Only on a site with no camera. It makes way for the first real one."""
        with self._lock:
            if self._entries:
                return False
            demo = self._settings.defaults.camera(id=_DEMO_ID, url=DEMO, origin="demo")
            self._configured = {_DEMO_ID: demo}
            self._follow_config()
            return True

    def set_real_cues(self, by_camera: Mapping[str, tuple[str, ...]]) -> None:
        with self._lock:
            if by_camera != self._real_cues:
                self._real_cues = by_camera
                self._publish()

    def set_fixed_objects(self, by_camera: Mapping[str, tuple[FixedObject, ...]]) -> None:
        with self._lock:
            if by_camera != self._fixed_objects:
                self._fixed_objects = by_camera
                self._publish()

    def set_certificates(self, by_server: Mapping[str, str]) -> None:
        with self._lock:
            self._certificates = by_server
            self._publish()

    def _stop_demo(self) -> None:
        if (entry := self.find(_DEMO_ID)) and entry.origin == "demo":
            self._update(_DEMO_ID, removed=True)
            self._configured = {}

    def _follow_config(self) -> None:
        draft = RecordDraft(self._records)
        draft.follow_config(self._configured)
        self._commit(draft)
        self._warnings = draft.warnings

    def _update(self, id: str, **fields: object) -> None:
        draft = RecordDraft(self._records)
        draft.update(id, **fields)
        self._commit(draft)

    def _commit(self, draft: RecordDraft, audited: Sequence[AuditRow] = ()) -> None:
        """The one write path. Nothing changes in memory unless it is on the disk."""
        entries = {}
        for id, record in draft.records.items():
            if not record.removed:
                known = self._entries.get(id)
                entries[id] = (
                    known if known and known.record is record else self._resolve(id, record)
                )
        records = draft.records | {id: entry.record for id, entry in entries.items()}
        moved = {id for move in draft.moves for id in move}
        news = {
            id: record
            for id, record in records.items()
            if id in moved or (record is not (old := self._records.get(id)) and record != old)
        }
        if news:
            self._store.save(news, draft.moves, audited)
        self._records, self._entries = records, entries
        added = {id for id, entry in entries.items() if entry.origin == "api"}
        self._configured = {id: each for id, each in self._configured.items() if id not in added}
        self._real_cues = {id: cues for id, cues in self._real_cues.items() if id not in moved}
        self._fixed_objects = {id: at for id, at in self._fixed_objects.items() if id not in moved}
        self._publish()
        for former, _ in draft.moves:
            self.on_move(former)

    def _resolve(self, id: str, record: CameraRecord) -> CameraEntry:
        configured = self._configured.get(id)
        if configured and configured.origin == "replay" and record.origin == "api":
            configured = None
        origin = configured.origin if configured else "api"
        masks = joined_masks(configured, record.settings)
        # Before format 5 a worker could add masks of its own, which only this record still has.
        if not record.key and (inherited := [each for each in record.masks if each not in masks]):
            drawn = [*record.settings.get("privacy_masks", ()), *inherited]
            record = record.but(settings=record.settings | {"privacy_masks": drawn})
        record = record.but(masks=joined_masks(configured, record.settings))
        try:
            if configured:
                camera = override(configured, still_fitting(configured, record.settings))
            else:
                camera = build_camera(self._settings, id, record.settings)
        except UserError as error:
            fault = f"its settings no longer fit, so change them: {error}"
            return CameraEntry(id, origin, record, None, fault)
        camera = _identified(camera, record)
        record = at_address(record, camera.address)
        record = record.but(**camera.model_dump(include=_KEPT_KEYS))
        return CameraEntry(id, origin, record, camera, RECORDED if origin == "replay" else "")

    def _publish(self) -> None:
        if self._in_batch:
            return
        self._for_workers = [
            camera.model_copy(
                update={
                    "real_cues": self._real_cues.get(id, ()),
                    "fixed_objects": self.fixed_objects(id),
                    "certificate": self._certificates.get(tls_server(camera.display)),
                }
            )
            for id, entry in self._entries.items()
            if (camera := entry.camera) and entry.origin != "replay"
        ]
        self.on_change()


def _identified(camera: Camera, record: CameraRecord) -> Camera:
    stored = record.model_dump(include={"key", "view_key", "reset_at_s"})
    by_hand = None if record.arming.lapsed_at_s else record.arming.by_hand
    return Camera(
        **dict(camera) | stored | {"deployed": record.deployments[-1], "by_hand": by_hand}
    )


def _given(fields: Fields) -> Fields:
    return {key: value for key, value in fields.items() if value is not None}


def _not_added(camera: Camera) -> Conflict:
    if camera.origin == "replay":
        return Conflict(f"{camera.id} is a recording: {RECORDED}")
    if camera.origin == "demo":
        return Conflict("the demo camera cannot be edited; add a camera of your own")
    return Conflict(
        f"{camera.id} comes from the config file or command line; change or remove it there, and "
        f"restart; only these can be set here: {', '.join(EDITABLE_KEYS)}"
    )
