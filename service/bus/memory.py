"""The bus of a single process."""

import time
from collections import Counter, OrderedDict, deque
from collections.abc import Collection, Sequence
from itertools import islice
from threading import Condition, Lock

from oddframe.service.bus import base
from oddframe.service.bus.base import BusError, CameraClip, Requests
from oddframe.service.bus.leases import CameraLeases, WorkerRole
from oddframe.service.bus.messages import AlertEvent, Report, ScoreItem
from oddframe.service.config.camera import Camera


class MemoryStreams:
    """The `Streams` of one process. Clips are passed by reference, never copied."""

    def __init__(
        self,
        *,
        clip_lifetime_s: float = base.CLIP_LIFETIME_S,
        report_lifetime_s: float = base.REPORT_LIFETIME_S,
    ) -> None:
        self._clip_lifetime_s = clip_lifetime_s
        self._report_lifetime_s = report_lifetime_s
        self._closed = False
        self._parcels_lock = Lock()
        self._parcels: dict[str, deque[bytes]] = {}
        self._clip_ready = Condition()
        self._clips: dict[str, deque[tuple[float, CameraClip]]] = {}
        self._discarded: Counter[str] = Counter()
        self._score_ready = Condition()
        self._scores: deque[ScoreItem] = deque(maxlen=base.MAX_WAITING_SCORES)
        self._event_ready = Condition()
        self._events: dict[str, AlertEvent] = {}
        self._committed: OrderedDict[str, None] = OrderedDict()
        self._reports_lock = Lock()
        self._reports: dict[tuple[type, str], tuple[float, Report]] = {}

    def put_parcels(self, queue: str, parcels: Sequence[bytes]) -> int:
        with self._parcels_lock:
            waiting = self._parcels.setdefault(queue, deque(maxlen=base.MAX_WAITING_PARCELS))
            dropped = max(0, len(waiting) + len(parcels) - base.MAX_WAITING_PARCELS)
            waiting.extend(parcels)
        return dropped

    def take_parcels(self, queue: str) -> list[bytes]:
        with self._parcels_lock:
            return list(self._parcels.pop(queue, ()))

    def put_clip(self, item: CameraClip) -> int:
        with self._clip_ready:
            waiting = self._clips.setdefault(item.camera, deque(maxlen=base.CLIPS_PER_CAMERA))
            dropped = int(len(waiting) == base.CLIPS_PER_CAMERA)
            waiting.append((time.monotonic() + self._clip_lifetime_s, item))
            self._clip_ready.notify_all()
        return dropped

    def take_clips(self, cameras: Collection[str], timeout_s: float) -> list[CameraClip]:
        with self._clip_ready:
            self._discard_stale_clips()
            self._clip_ready.wait_for(lambda: self._closed or self._ready(cameras), timeout_s)
            return [self._clips[name].popleft()[1] for name in self._ready(cameras)]

    def _ready(self, cameras: Collection[str]) -> list[str]:
        """By the cameras that have a clip, which are few at any moment."""
        return [name for name, waiting in self._clips.items() if waiting and name in cameras]

    def _discard_stale_clips(self) -> None:
        """Covers every camera, so that a removed one does not hold its clips for ever."""
        now = time.monotonic()
        for camera, waiting in list(self._clips.items()):
            while waiting and waiting[0][0] < now:
                waiting.popleft()
                self._discarded[camera] += 1
            if not waiting:
                del self._clips[camera]

    def discarded_clips(self) -> dict[str, int]:
        with self._clip_ready:
            counts, self._discarded = self._discarded, Counter()
        return dict(counts)

    def put_scores(self, scores: Sequence[ScoreItem]) -> int:
        with self._score_ready:
            dropped = max(0, len(self._scores) + len(scores) - base.MAX_WAITING_SCORES)
            self._scores.extend(scores)
            self._score_ready.notify_all()
        return dropped

    def take_scores(self, timeout_s: float) -> list[ScoreItem]:
        with self._score_ready:
            self._score_ready.wait_for(lambda: self._closed or self._scores, timeout_s)
            scores = list(self._scores)
            self._scores.clear()
        return scores

    def put_event(self, event: AlertEvent) -> None:
        with self._event_ready:
            if event.key in self._events or event.key in self._committed:
                return
            if len(self._events) >= base.MAX_WAITING_EVENTS:
                raise BusError(f"{base.MAX_WAITING_EVENTS} alert events are waiting for the API")
            self._events[event.key] = event
            self._event_ready.notify_all()

    def take_events(self, timeout_s: float) -> list[AlertEvent]:
        with self._event_ready:
            self._event_ready.wait_for(lambda: self._closed or self._events, timeout_s)
            return list(islice(self._events.values(), base.EVENTS_PER_TAKE))

    def commit_events(self, events: Sequence[AlertEvent]) -> None:
        with self._event_ready:
            for event in events:
                self._events.pop(event.key, None)
                self._committed[event.key] = None
            while len(self._committed) > base.MAX_COMMITTED_KEYS:
                self._committed.popitem(last=False)

    def committed(self, keys: Collection[str]) -> set[str]:
        with self._event_ready:
            return {key for key in keys if key in self._committed}

    def announce(self, event_json: str) -> None:
        """One process has no public channel: its clients use the websocket."""

    def put_reports(self, reports: Sequence[Report]) -> None:
        expires_at = time.monotonic() + self._report_lifetime_s
        with self._reports_lock:
            self._reports |= {(type(each), each.camera): (expires_at, each) for each in reports}

    def reports(self) -> list[Report]:
        now = time.monotonic()
        with self._reports_lock:
            self._reports = {key: held for key, held in self._reports.items() if held[0] > now}
            return [report for _, report in self._reports.values()]

    def close(self) -> None:
        self._closed = True
        for condition in (self._clip_ready, self._score_ready, self._event_ready):
            with condition:
                condition.notify_all()


class MemoryRequests(Requests):
    """The `Requests` of one process."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = Lock()
        self._posts: dict[str, tuple[float, bytes]] = {}
        self._asked: dict[tuple[str, str], tuple[float, bytes]] = {}

    def post(self, key: str, value: bytes, lifetime_s: float) -> None:
        with self._lock:
            self._posts[key] = (time.monotonic() + lifetime_s, value)

    def is_posted(self, key: str) -> bool:
        return self.read([key]) != [None]

    def read(self, keys: Sequence[str]) -> list[bytes | None]:
        now, posts = time.monotonic(), map(self._posts.get, keys)
        return [post[1] if post and post[0] > now else None for post in posts]

    def unpost(self, key: str) -> None:
        with self._lock:
            self._posts.pop(key, None)

    def _put_list(self, topic: str, asker: str, lines: str, lifetime_s: float) -> None:
        with self._lock:
            self._asked[topic, asker] = (time.monotonic() + lifetime_s, lines.encode())

    def _lists(self, topic: str) -> list[bytes]:
        now = time.monotonic()
        with self._lock:
            # This is called all the time, and an answer that has arrived is never read again.
            self._posts = {key: post for key, post in self._posts.items() if post[0] > now}
            self._asked = {key: each for key, each in self._asked.items() if each[0] > now}
            return [lines for (of, _), (_, lines) in self._asked.items() if of == topic]


class MemoryBus:
    """The `Bus` of one process."""

    def __init__(self, streams: MemoryStreams | None = None, **lifetimes_s: float) -> None:
        self.streams = streams or MemoryStreams(**lifetimes_s)
        self.requests: Requests = MemoryRequests()
        self._cameras: list[Camera] | None = None

    def leases(self, role: WorkerRole) -> CameraLeases:
        return CameraLeases()

    def state_exchange(self) -> base.StateExchange | None:
        return None

    def put_cameras(self, cameras: Sequence[Camera]) -> None:
        self._cameras = list(cameras)

    def cameras(self) -> list[Camera] | None:
        return None if self._cameras is None else list(self._cameras)

    def close(self) -> None:
        self.streams.close()
