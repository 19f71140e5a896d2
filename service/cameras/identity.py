"""Which stored camera a public id means, as cameras come, go and are renumbered.

Tables are keyed by public id. When an id passes to another camera, the old one's rows move to a
retired id such as `yard~1`, which no user can choose. What cannot move (learned state, the search
index, alerts on a worker's disk) is named by keys that no later camera gets.

An address cannot tell a new camera from one that has moved, so privacy masks are carried over in
either case: a mask too many is seen at once, and a mask too few is not.
"""

import re
from collections.abc import Collection, Mapping
from itertools import count
from secrets import token_hex

from oddframe.models.core.types import Polygon
from oddframe.service.cameras.resolving import joined_masks
from oddframe.service.config.camera import Camera
from oddframe.service.store.cameras import CameraRecord, Move

_MAX_FORMER_ADDRESSES = 64
_NUMBERED = re.compile(r"cam\d+(~\d+)?")


class RecordDraft:
    """A copy of the cameras' records that is being changed, and the moves that this has taken.

    `warnings` tell the user of masks that were carried over, or that perhaps should have been.
    """

    def __init__(self, records: Mapping[str, CameraRecord]) -> None:
        self.records = dict(records)
        self.moves: list[Move] = []
        self.warnings: list[str] = []

    def update(self, id: str, **fields: object) -> None:
        self.records[id] = self.records[id].but(**fields)

    def create(self, camera: Camera) -> None:
        """Gives its id to a camera that has no history."""
        self._retire(camera.id)
        record = CameraRecord(origin=camera.origin, key=camera.key, search_key=camera.id)
        if any(each.search_key == camera.id for each in self.records.values()):
            key = f"{camera.id}-{token_hex(6)}"
            record = record.but(key=key, search_key=key)
        self.records[camera.id] = record

    def follow_config(self, cameras: Mapping[str, Camera]) -> None:
        """A camera that stays in the config is the same one, whatever its address. One that was
        dropped from it is back only at an address that it has had."""
        before = dict(self.records)
        self._renumber([camera for camera in cameras.values() if camera.numbered], cameras)
        for camera in cameras.values():
            self._bring_back(camera)
        arrived = [camera for camera in cameras.values() if not self._is_unchanged(camera)]
        for id, camera in cameras.items():
            record = self.records.get(id)
            if record is None or (record.removed and not is_back(record, camera)):
                self.create(camera)
            elif record.origin != "api":
                self.update(id, origin=camera.origin, removed=False, on_worker=False)
        for id, record in self.records.items():
            if id not in cameras and record.origin != "api" and not record.removed:
                self.update(id, removed=True)
        running = {record.key for record in self.records.values() if not record.removed}
        gone = {id: each for id, each in before.items() if each.key and each.key not in running}
        for camera in arrived:
            self._carry_masks(camera, before.values(), gone.get(camera.id))
        if moved := [camera.id for camera in arrived if camera.numbered]:
            self.warnings += [
                f"the source that was {id} had privacy masks and is gone, and {', '.join(moved)} "
                "has a new address; if that is the same camera, check its masks"
                for id, record in gone.items()
                if _NUMBERED.fullmatch(id) and not record.removed and drawn_masks(record)
            ]

    def _is_unchanged(self, camera: Camera) -> bool:
        record = self.records.get(camera.id)
        return record is not None and not record.removed and record.address == camera.address

    def _bring_back(self, camera: Camera) -> None:
        """A retired camera gets its id again when the config gives that id its address."""
        holder = self.records.get(camera.id)
        if self._has_address(camera.id, camera) or (holder and _is_added(holder)):
            return
        retired = (id for id in self.records if id.startswith(f"{camera.id}~"))
        if former := next((id for id in retired if self._has_address(id, camera)), None):
            self._retire(camera.id)
            self._move(former, camera.id)

    def _carry_masks(
        self, camera: Camera, known: Collection[CameraRecord], last_holder: CameraRecord | None
    ) -> None:
        """Gives it all that were drawn at its address, and those of its id's last holder."""
        masks = drawn_masks(last_holder) if last_holder else ()
        for each in known:
            masks += each.former_masks.get(camera.address, ())
            masks += drawn_masks(each) if each.address == camera.address else ()
        record = self.records[camera.id]
        own = joined_masks(camera, record.settings)
        if carried := tuple(mask for mask in dict.fromkeys(masks) if mask not in own):
            drawn = drawn_masks(record) + carried
            self.update(camera.id, settings=record.settings | {"privacy_masks": drawn})
            self.warnings.append(
                f"camera {camera.id} was given the privacy masks that were drawn for its id or its "
                "address before; check that they fit"
            )

    def _renumber(self, numbered: list[Camera], configured: Mapping[str, Camera]) -> None:
        """A source on the command line takes its history along to its new place in the line."""
        placed = {id for id, camera in configured.items() if not camera.numbered}
        placed |= {camera.id for camera in numbered if self._has_address(camera.id, camera)}
        for camera in numbered:
            holder = self.records.get(camera.id)
            if camera.id in placed or (holder and _is_added(holder)):
                continue
            if former := self._former_id(camera, placed):
                self._retire(camera.id)
                self._move(former, camera.id)
                placed.add(camera.id)

    def _former_id(self, camera: Camera, placed: Collection[str]) -> str | None:
        free = (id for id in self.records if id not in placed and _NUMBERED.fullmatch(id))
        return next((id for id in free if self._has_address(id, camera)), None)

    def _has_address(self, id: str, camera: Camera) -> bool:
        record = self.records.get(id)
        return record is not None and record.origin != "api" and record.address == camera.address

    def _retire(self, id: str) -> None:
        if id in self.records:
            self.update(id, removed=True, on_worker=False)
            self._move(id, next(new for n in count(1) if (new := f"{id}~{n}") not in self.records))

    def _move(self, old: str, new: str) -> None:
        self.records[new] = self.records.pop(old)
        self.moves.append((old, new))


def is_back(record: CameraRecord, camera: Camera) -> bool:
    """A record from before format 5 has no address, and is taken for this camera's."""
    known = record.address in ("", camera.address) or camera.address in record.former_masks
    return record.origin != "api" and known


def at_address(record: CameraRecord, address: str) -> CameraRecord:
    """The record at a new address, which remembers the old one."""
    if record.address in ("", address):
        return record.but(address=address)
    former = [each for each in record.former_masks.items() if each[0] != address]
    former.append((record.address, drawn_masks(record)))
    return record.but(address=address, former_masks=dict(former[-_MAX_FORMER_ADDRESSES:]))


def drawn_masks(record: CameraRecord) -> tuple[Polygon, ...]:
    """Those given through the API. A deleted camera has no settings, and all its masks were."""
    deleted = record.origin == "api" and record.removed
    return record.masks if deleted else joined_masks(None, record.settings)


def _is_added(record: CameraRecord) -> bool:
    return record.origin == "api" and not record.removed
