"""Puts what a replay finds into the data directory, with the stores that `serve` uses."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from prometheus_client import CollectorRegistry

from oddframe.models.alerting.rules import QUIET_S
from oddframe.models.core.errors import UserError
from oddframe.models.video.clip import CLIP_S
from oddframe.service.bus.memory import MemoryBus
from oddframe.service.bus.messages import AlertEvent, ScoreItem, SearchClip
from oddframe.service.bus.requests import VideoRequest
from oddframe.service.cameras.recorded import portable_settings
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.config.camera import Camera
from oddframe.service.config.settings import Settings
from oddframe.service.evidence.service import VideoCollector
from oddframe.service.evidence.videos import VideoAssembler
from oddframe.service.ingest.packet_buffer import MAX_BYTES, PacketBuffer
from oddframe.service.ingest.video_exporter import cut
from oddframe.service.replay.folder import Listing
from oddframe.service.replay.reader import Gap
from oddframe.service.replay.resuming import Resumption
from oddframe.service.runtime.clock import CLOCK
from oddframe.service.search.index import SearchIndex, camera_key
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.cameras import CameraRecord, CameraStore, ReplayRecord
from oddframe.service.store.database import Database
from oddframe.service.store.fixed_objects import FixedObjectStore
from oddframe.service.store.replays import close_interrupted
from oddframe.service.store.scores import ScoreStore

_SCORES_PER_WRITE = 1_000
# Frames come out of the decoder a little after those that follow them have gone in.
_REORDER_S = 0.5
# A score that overlaps a stored one by less is the next one.
_OVERLAP_S = 0.2
_SETTLES_S = QUIET_S + 2 * CLIP_S


class _OneCameraStore(CameraStore):
    """A registry takes the cameras that its config lacks for removed, so it is shown no others."""

    def __init__(self, database: Database, id: str) -> None:
        super().__init__(database)
        self._id = id

    def records(self) -> dict[str, CameraRecord]:
        every = super().records()
        return {id: each for id, each in every.items() if id.partition("~")[0] == self._id}


class ReplayStore:
    """One camera's record. Scores wait for `flush`, and alerts are stored as they come.

    `now_s` is how far the video has been scored. `gap` is its latest. `done` is on the disk.
    """

    def __init__(
        self, settings: Settings, database: Database, camera: Camera, listing: Listing
    ) -> None:
        self.scores, self.alerts = ScoreStore(database), AlertStore(database, past=True)
        self._records = _OneCameraStore(database, camera.id)
        self._reached_s = self.scores.reached_s(camera.id)
        known = self._records.records().get(camera.id)
        replayed_s = known.replayed.until_s if known and known.replayed else -math.inf
        if max(self._reached_s.values(), default=-math.inf) > replayed_s + _OVERLAP_S:
            raise UserError(
                f"{camera.id} has been watched live in {settings.data_dir}, and recordings would "
                "mix with that; give another --data-dir or another --camera"
            )
        replayed_before = bool(known and known.replayed and known.replayed.learned_s)
        done = known.replayed if known and (self._reached_s or replayed_before) else None
        if done and listing.zone and done.zone not in ("", listing.zone):
            raise UserError(
                f"the names of {camera.id}'s files were read in {done.zone}, and in {listing.zone} "
                "they would be replayed twice; give the same --timezone, or a new --data-dir"
            )
        close_interrupted(database)
        own = settings.model_copy(update={"cameras": {camera.id: camera}})
        registry = CameraRegistry(own, self._records, CLOCK.now)
        entry = registry.get(camera.id)
        if entry.camera is None:
            raise UserError(f"camera {camera.id}: {entry.fault}")
        # Arming by hand is of the present. Its own address has a live camera check the view.
        fixed = FixedObjectStore(database).by_camera().get(camera.id, ())
        changes = {"by_hand": None, "address": camera.address, "fixed_objects": fixed}
        self.camera = entry.camera.model_copy(update=changes)
        self._record = entry.record
        since_s = listing.recordings[0].start_s
        fresh = ReplayRecord(settings={}, at_s=0, since_s=since_s, until_s=since_s)
        self.done = (done and entry.record.replayed) or fresh
        self._note(settings=portable_settings(camera), zone=listing.zone or self.done.zone)
        self.resumption = Resumption(database, self.alerts, self.camera, self.done)
        self.now_s = -math.inf
        self.gap = Gap(0.0, 0.0)

        self.buffer = PacketBuffer(MAX_BYTES)
        self.buffer.masks = self.camera.privacy_masks
        videos = VideoAssembler(database, self.alerts.snapshots.media)
        self._videos = VideoCollector(MemoryBus(), CollectorRegistry(), registry, videos)
        self._owes_video = True
        self._index = SearchIndex(
            settings.data_dir / "search", math.inf, settings.search_max_gb * 1e9, replayed=True
        )
        self._searches = bool(settings.search_retention_days)
        self._waiting_scores: list[ScoreItem] = []
        self._waiting_clips: list[SearchClip] = []

    def send_scores(self, scores: Sequence[ScoreItem]) -> None:
        self._waiting_scores += [
            each
            for each in scores
            if each.start.timestamp() > self._reached_s.get(each.detector, 0.0) - _OVERLAP_S
        ]
        if len(self._waiting_scores) >= _SCORES_PER_WRITE:
            self.flush()

    def send_events(self, events: Sequence[AlertEvent]) -> None:
        for event in events:
            if sifted := self.resumption.sift(self._before_gap(event), self.now_s):
                # An alert that is found open is closed at the time that the record has reached.
                if sifted.type != "updated":
                    self.flush()
                self.alerts.record([sifted])
                self._owes_video = True

    def things_reached_us(self) -> int:
        """The end of the last of this camera's things that an earlier run has indexed."""
        key = camera_key(self._record.search_key)
        rows = (each.rows(0, each.count) for each in self._index.segments if each.things)
        return max((int(x["end_us"][x["camera"] == key].max(initial=0)) for x in rows), default=0)

    def send_clip(self, clip: SearchClip) -> None:
        stored_s = max(self._reached_s.values(), default=0.0)
        if self._searches and (clip.thing or clip.start_us / 1e6 > stored_s - _OVERLAP_S):
            self._waiting_clips.append(clip.model_copy(update={"camera": self._record.search_key}))

    def cut_videos(self, gap_until_s: float = -math.inf) -> None:
        """Those that are due. No video comes before `gap_until_s`."""
        buffer = self.buffer

        def answer(request: VideoRequest) -> bytes | None:
            seen = request.end_s <= min(buffer.latest_s - _REORDER_S, self.now_s)
            if not seen and request.end_s > gap_until_s:
                return None
            made, mp4 = cut(buffer, request, 0.0)
            return made.pack(mp4)

        if self._owes_video:
            buffer.held_from_s = self._videos.collect(self.camera.id, answer)
            self._owes_video = buffer.held_from_s < math.inf

    def flush(self, **fields: Any) -> None:
        """The record goes first: scores beyond it would pass for a live camera's."""
        self._note(until_s=max(self.done.until_s, self.now_s), **fields)
        self._index.add(self._waiting_clips)
        self.scores.add(self._waiting_scores)
        self._waiting_clips, self._waiting_scores = [], []

    def _before_gap(self, event: AlertEvent) -> AlertEvent:
        """A rule's alert outlasts a gap. If its cause is gone by then, it ends at the gap."""
        alert, gap = event.alert, self.gap
        if not (alert.end and alert.start.timestamp() < gap.since_s < gap.until_s - _SETTLES_S):
            return event
        if not gap.since_s < alert.end.timestamp() < gap.until_s + _SETTLES_S:
            return event
        end = datetime.fromtimestamp(gap.since_s, UTC)
        return event.model_copy(update={"alert": alert.model_copy(update={"end": end})})

    def _note(self, **fields: Any) -> None:
        self.done = self.done.model_copy(update=fields | {"at_s": CLOCK.now()})
        self._records.save({self.camera.id: self._record.but(replayed=self.done)}, ())
