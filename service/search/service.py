"""Takes the workers' clips into the index, for as long as the disk can spare the room."""

import errno
import shutil
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Gauge
from pydantic import ValidationError

from oddframe.service.bus.base import REPORT_LIFETIME_S, Bus
from oddframe.service.bus.messages import SEARCH_CLIPS, UNWANTED, SearchClip
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.settings import Settings
from oddframe.service.runtime.loop import Loop
from oddframe.service.search.index import SearchIndex
from oddframe.service.search.searcher import Searcher
from oddframe.service.store.database import Database

# Search stops this far short of a full disk, so that alerts and their videos never meet one of
# its making.
SPARE_BYTES = 512 << 20
TAKE_EVERY_S = 0.5


class Search:
    """Takes the workers' clips into the `index`, which `searcher` searches."""

    def __init__(
        self,
        settings: Settings,
        bus: Bus,
        registry: CollectorRegistry,
        database: Database,
        cameras: CameraRegistry,
    ) -> None:
        self.index = index = SearchIndex(
            settings.data_dir / "search",
            retention_s=settings.search_retention_days * 86400,
            max_bytes=settings.search_max_gb * 1e9,
        )
        self.searcher = Searcher(index, bus, cameras, database)
        self.loops = [Loop("keep clips for search", self._take, TAKE_EVERY_S)]
        self._settings = settings
        self._bus = bus
        self._database = database
        self._cameras = cameras
        self._problem = ""
        self._dropped = Counter(
            "oddframe_search_clips_dropped",
            "Clips that reached the API and were not kept, or were deleted early for disk space",
            ["reason"],
            registry=registry,
        )
        for reason in ("unreadable", "unwritten", "evicted"):
            self._dropped.labels(reason)
        clips = Gauge("oddframe_search_clips", "Clips kept for search", registry=registry)
        clips.set_function(lambda: sum(segment.count for segment in index.segments))
        size = Gauge("oddframe_search_bytes", "Their size on disk", registry=registry)
        size.set_function(lambda: index.size_bytes)

    def problems(self) -> list[str]:
        return [*self.index.refused[:1], *filter(None, [self._problem])]

    def _take(self) -> None:
        # Before the bus is asked: making room must not depend on it.
        self.index.prune()
        has_room = self._make_room()
        parcels = self._bus.streams.take_parcels(SEARCH_CLIPS)
        if not self._settings.search_retention_days:
            self._bus.requests.post(UNWANTED, b"", REPORT_LIFETIME_S)
        elif parcels:
            self._problem = ""
            self._keep(self._parse(parcels), has_room=has_room)
        elif has_room:
            self._problem = ""

    def _parse(self, parcels: list[bytes]) -> list[SearchClip]:
        clips = []
        for parcel in parcels:
            with suppress(ValidationError):
                sent = SearchClip.model_validate_json(parcel)
                # Its id may have gone to another camera while it was on its way.
                id = self._cameras.current_id(sent.camera, sent.camera_key)
                clips.append(sent.model_copy(update={"camera": self._cameras.search_key(id)}))
        if unreadable := len(parcels) - len(clips):
            self._dropped.labels("unreadable").inc(unreadable)
            self._problem = "search cannot read what a worker sends; run one version in every role"
        return clips

    def _keep(self, clips: list[SearchClip], *, has_room: bool) -> None:
        before, cause = self.index.appended, "the disk is nearly full"
        try:
            if has_room:
                self.index.add(clips)
        except OSError as error:
            cause = error.strerror or str(error)
            # A quota does not show in the disk's free space.
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                self._give_way(1)
        if lost := len(clips) - (self.index.appended - before):
            self._dropped.labels("unwritten").inc(lost)
            folder = self._settings.data_dir
            self._problem = f"search keeps no new clips: {cause}; check the disk of {folder}"

    def _make_room(self) -> bool:
        whole = self._database.reserve.whole
        self._give_way(max(self._shortfall_bytes(), int(not whole)))
        return whole and self._shortfall_bytes() <= 0

    def _shortfall_bytes(self) -> int:
        disk = shutil.disk_usage(self._settings.data_dir)
        return min(SPARE_BYTES, disk.total // 4) - disk.free

    def _give_way(self, wanted_bytes: int) -> None:
        self._dropped.labels("evicted").inc(self.index.give_way(wanted_bytes))
