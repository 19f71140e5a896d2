"""Which stored camera a public id means, as cameras come, go and are renumbered.

Tables are keyed by public id. When an id passes to another camera, the old one's rows move to a
retired id such as `yard~1`, which no user can choose. What cannot move (learned state, the search
index, alerts on a worker's disk) is named by keys that no later camera gets.
"""

import re
from collections.abc import Collection, Mapping
from itertools import count
from secrets import token_hex

from oddframe.service.config.camera import Camera
from oddframe.service.store.cameras import CameraRecord, Move

_NUMBERED = re.compile(r"cam\d+(~\d+)?")


class RecordDraft:
    """A copy of the cameras' records that is being changed, and the moves that this has taken."""

    def __init__(self, records: Mapping[str, CameraRecord]) -> None:
        self.records = dict(records)
        self.moves: list[Move] = []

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
        dropped from it is back only if its address is."""
        self._renumber([camera for camera in cameras.values() if camera.numbered], cameras)
        for id, camera in cameras.items():
            record = self.records.get(id)
            if record is None or (record.removed and not _is_back(record, camera)):
                self.create(camera)
            elif record.origin != "api":
                self.update(id, origin=camera.origin, removed=False)
        for id, record in self.records.items():
            if id not in cameras and record.origin != "api" and not record.removed:
                self.update(id, removed=True)

    def _renumber(self, numbered: list[Camera], configured: Mapping[str, Camera]) -> None:
        """A source on the command line takes its history along to its new place in the line."""
        placed = {id for id, camera in configured.items() if not camera.numbered}
        placed |= {camera.id for camera in numbered if self._has_address(camera.id, camera)}
        for camera in numbered:
            holder = self.records.get(camera.id)
            if camera.id in placed or (holder and holder.origin == "api" and not holder.removed):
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
            self.update(id, removed=True)
            self._move(id, next(new for n in count(1) if (new := f"{id}~{n}") not in self.records))

    def _move(self, old: str, new: str) -> None:
        self.records[new] = self.records.pop(old)
        self.moves.append((old, new))


def _is_back(record: CameraRecord, camera: Camera) -> bool:
    """A record from before format 5 has no address, and is taken for this camera's."""
    return record.origin != "api" and record.address in ("", camera.address)
