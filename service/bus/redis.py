"""The bus between processes. Redis holds no only copy, and may be emptied at any time.

Ages are measured on Redis's clock alone, so the roles' machines need not agree on the time.
"""

import logging
import struct
import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial
from threading import Lock
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter
from redis import Redis, ResponseError

from oddframe.models.core.types import Polygon
from oddframe.service.bus import base, scripts
from oddframe.service.bus.base import BusError, CameraClip, NotOwnerError, Requests
from oddframe.service.bus.camera_list import CameraEncryptor
from oddframe.service.bus.connection import RedisConnection
from oddframe.service.bus.leases import CameraLeases, WorkerId, WorkerRole
from oddframe.service.bus.messages import (
    AlertEvent,
    InferenceReport,
    IngestReport,
    Report,
    ScoreItem,
)
from oddframe.service.bus.redis_leases import LEASE_S, RedisLeases
from oddframe.service.bus.wire import decode_clip, encode_clip, unreadable, unwrap, wrap
from oddframe.service.config.camera import Camera

T = TypeVar("T")

SCORES_CHANNEL = "oddframe:scores:"
ALERTS_CHANNEL = "oddframe:alerts"

_PARCELS = "oddframe:queue:parcels:"
_CLIPS = "oddframe:queue:clips:"
_SCORES = "oddframe:queue:scores"
_EVENTS = "oddframe:queue:events"
_EVENT_KEYS = [_EVENTS, "oddframe:events:waiting", "oddframe:events:committed"]
_GROUP = "api"
_REPORTS = "oddframe:reports:"
_REPORTERS: dict[WorkerRole, type[Report]] = {"ingest": IngestReport, "inference": InferenceReport}
_REFUSED_PAUSE_S = 0.05
_CLIP_STREAM_LIFETIME_S = 60
_SCORES_PER_TAKE = 5_000
_TIME = struct.Struct("<d")
_MASKS_JSON = TypeAdapter(tuple[Polygon, ...])

_CAMERAS = "oddframe:cameras:resolved"
_REQUESTS = "oddframe:requests:"
_STATE_AGES = "oddframe:state:ages"
_STATE_FILES = "oddframe:state:files:"
_PART_BYTES = 1 << 20

log = logging.getLogger(__name__)


class RedisStreams:
    """The `Streams` between processes. `fence` gives the lock that a role's write depends on."""

    def __init__(
        self,
        connection: RedisConnection,
        fence: Callable[[WorkerRole, str], scripts.Fence],
        clip_lifetime_s: float,
        report_lifetime_s: float,
    ) -> None:
        self._redis = connection
        self._fence = fence
        self._clip_lifetime_s = clip_lifetime_s
        self._report_lifetime_ms = round(report_lifetime_s * 1000)
        self._discarded: Counter[str] = Counter()
        self._discarded_lock = Lock()

    def put_parcels(self, queue: str, parcels: Sequence[bytes]) -> int:
        if not parcels:
            return 0
        with self._redis.use() as client, client.pipeline() as pipe:
            pipe.rpush(_PARCELS + queue, *(wrap("") + parcel for parcel in parcels))
            pipe.ltrim(_PARCELS + queue, -base.MAX_WAITING_PARCELS, -1)
            return max(0, int(pipe.execute()[0]) - base.MAX_WAITING_PARCELS)

    def take_parcels(self, queue: str) -> list[bytes]:
        with self._redis.use() as client, client.pipeline() as pipe:
            pipe.lrange(_PARCELS + queue, 0, -1)
            pipe.unlink(_PARCELS + queue)
            parcels, _ = pipe.execute()
        return _parse_all(bytes, parcels)

    def put_clip(self, item: CameraClip) -> int:
        lock, token = self._fence("ingest", item.camera)
        keys = [_CLIPS + item.camera, lock]
        limits = _CLIP_STREAM_LIFETIME_S, base.CLIPS_PER_CAMERA
        clip, captured = encode_clip(item.clip), _TIME.pack(item.captured_at_s)
        fields = clip, captured, _MASKS_JSON.dump_json(item.masks)
        with self._redis.use() as client:
            return int(scripts.run(client, scripts.PUT_CLIP, keys, token, *limits, *fields))

    def take_clips(self, cameras: Collection[str], timeout_s: float) -> list[CameraClip]:
        # A stream that is never written lets a worker with no cameras wait like any other.
        streams: Any = {_CLIPS + camera: 0 for camera in cameras or [""]}
        for block_ms in self._redis.blocks_ms(timeout_s):
            while found := self._pop_clips(streams, block_ms):
                if clips := [clip for entry in found if (clip := self._read_clip(*entry))]:
                    return clips
                block_ms = None
        return []

    def _pop_clips(self, streams: Any, block_ms: int | None) -> list[tuple[str, float, Any]]:
        """Each stream's first entry, as camera, age and fields."""
        with self._redis.use() as client, client.pipeline(transaction=False) as pipe:
            found: Any = client.xread(streams, count=1, block=block_ms)
            if not found:
                return []
            for key, [(entry_id, _)] in found:
                lock, token = self._fence("inference", key.decode().removeprefix(_CLIPS))
                scripts.run(pipe, scripts.TAKE_CLIP, [key, lock], token, entry_id)
            pipe.time()
            *deleted, (seconds, microseconds) = pipe.execute()
        if block_ms and max(deleted) < 0:
            # The refused clips are still there, so the next read would not block.
            time.sleep(_REFUSED_PAUSE_S)
        now_ms = seconds * 1000 + microseconds / 1000
        return [
            (key.decode().removeprefix(_CLIPS), _age_s(fields, now_ms), fields)
            # An entry that was trimmed meanwhile has been counted as dropped.
            for (key, [(_, fields)]), ours in zip(found, deleted, strict=True)
            if ours > 0
        ]

    def _read_clip(self, camera: str, age_s: float, fields: Any) -> CameraClip | None:
        if age_s <= self._clip_lifetime_s:
            try:
                clip = decode_clip(fields.get(b"clip", b""))
                (captured_at_s,) = _TIME.unpack(fields[b"captured_at_s"])
                masks = _MASKS_JSON.validate_json(fields.get(b"masks", b""))
                return CameraClip(camera, clip, captured_at_s, masks, time.monotonic() - age_s)
            except ValueError as error:
                log.error("%s", unreadable(f"a clip of {camera}", error))
        with self._discarded_lock:
            self._discarded[camera] += 1
        return None

    def discarded_clips(self) -> dict[str, int]:
        with self._discarded_lock:
            counts, self._discarded = self._discarded, Counter()
        return dict(counts)

    def put_scores(self, scores: Sequence[ScoreItem]) -> int:
        keys, arguments = [_SCORES], [base.MAX_WAITING_SCORES, wrap("")]
        for score in scores:
            lock, token = self._fence("inference", score.camera)
            keys.append(lock)
            arguments += [token, SCORES_CHANNEL + score.camera, score.model_dump_json()]
        with self._redis.use() as client:
            return int(scripts.run(client, scripts.PUT_SCORES, keys, *arguments))

    def take_scores(self, timeout_s: float) -> list[ScoreItem]:
        for block_ms in self._redis.blocks_ms(timeout_s):
            with self._redis.use() as client:
                found: Any = client.xread({_SCORES: 0}, count=_SCORES_PER_TAKE, block=block_ms)
                if found:
                    entries = found[0][1]
                    client.xdel(_SCORES, *(entry_id for entry_id, _ in entries))
                    bodies = [fields.get(b"body", b"") for _, fields in entries]
                    return _parse_all(ScoreItem.model_validate_json, bodies)
        return []

    def put_event(self, event: AlertEvent) -> None:
        with self._redis.use() as client:
            # Asking first saves sending the snapshot again every second while the API is down.
            if client.hexists(_EVENT_KEYS[1], event.key):
                return
            body = wrap(event.model_dump_json())
            camera = event.alert.camera
            lock, token = scripts.OPEN if event.late else self._fence("inference", camera)
            arguments = event.key, body, base.MAX_WAITING_EVENTS, token
            taken = scripts.run(client, scripts.PUT_EVENT, [*_EVENT_KEYS, lock], *arguments)
            if taken < 0:
                raise NotOwnerError(f"this worker does not hold the lock of camera {camera}")
            if not taken:
                raise BusError(f"{base.MAX_WAITING_EVENTS} alert events are waiting for the API")

    def take_events(self, timeout_s: float) -> list[AlertEvent]:
        for block_ms in self._redis.blocks_ms(timeout_s):
            with self._redis.use() as client:
                entries = self._read_group(client, block_ms)
                bodies = [fields.get(b"body", b"") for _, fields in entries]
                events = _parse_all(AlertEvent.model_validate_json, bodies)
                # Its sender keeps an unreadable event, so the queue need not stop for it.
                keys = {fields.get(b"key", b"").decode() for _, fields in entries}
                if damaged := keys - {event.key for event in events}:
                    _remove_events(client, damaged, committed=False)
            if events:
                return events
        return []

    def _read_group(self, client: Redis, block_ms: int | None) -> list[Any]:
        """What was read before and never committed, or else what is new."""
        try:
            for start in ("0", ">"):
                found: Any = client.xreadgroup(
                    _GROUP, _GROUP, {_EVENTS: start}, base.EVENTS_PER_TAKE, block_ms
                )
                if found and found[0][1]:
                    return list(found[0][1])
        except ResponseError as error:
            if not str(error).startswith(("NOGROUP", "UNBLOCKED")):
                raise
            client.xgroup_create(_EVENTS, _GROUP, id="0", mkstream=True)
            return self._read_group(client, None)
        return []

    def commit_events(self, events: Sequence[AlertEvent]) -> None:
        with self._redis.use() as client:
            _remove_events(client, [event.key for event in events], committed=True)

    def committed(self, keys: Collection[str]) -> set[str]:
        with self._redis.use() as client:
            found: Any = client.zmscore(_EVENT_KEYS[2], list(keys)) if keys else []
        return {key for key, score in zip(keys, found, strict=True) if score is not None}

    def announce(self, event_json: str) -> None:
        with self._redis.use() as client:
            client.publish(ALERTS_CHANNEL, event_json)

    def put_reports(self, reports: Sequence[Report]) -> None:
        for role, kind in _REPORTERS.items():
            if bodies := {r.camera: wrap(r.model_dump_json()) for r in reports if type(r) is kind}:
                with self._redis.use() as client:
                    fence_of, lifetime_ms = partial(self._fence, role), self._report_lifetime_ms
                    scripts.put_reports(client, _REPORTS + role, bodies, lifetime_ms, fence_of)

    def reports(self) -> list[Report]:
        reports: list[Report] = []
        with self._redis.use() as client:
            for role, kind in _REPORTERS.items():
                bodies = scripts.live_reports(client, _REPORTS + role).values()
                reports += _parse_all(kind.model_validate_json, bodies)
        return reports


def _remove_events(client: Redis, keys: Collection[str], *, committed: bool) -> None:
    arguments = _GROUP, int(committed), base.MAX_COMMITTED_KEYS, *keys
    scripts.run(client, scripts.REMOVE_EVENTS, _EVENT_KEYS, *arguments)


def _age_s(fields: Any, now_ms: float) -> float:
    """A clip from the future has waited since before the clock was set back."""
    return abs(now_ms - int(fields.get(b"queued_ms", now_ms))) / 1000


def _parse_all(parse: Callable[[bytes], T], bodies: Collection[bytes]) -> list[T]:
    messages, problems = [], []
    for body in bodies:
        try:
            messages.append(parse(unwrap(body)))
        except ValueError as error:
            problems.append(error)
    if problems:
        log.error("%s", unreadable(f"{len(problems)} of {len(bodies)} messages", problems[0]))
    return messages


class RedisRequests(Requests):
    """The `Requests` between processes."""

    def __init__(self, connection: RedisConnection) -> None:
        super().__init__()
        self._redis = connection

    def post(self, key: str, value: bytes, lifetime_s: float) -> None:
        with self._redis.use() as client, client.pipeline() as pipe:
            pipe.set(scripts.POSTS + key, wrap(""), px=round(lifetime_s * 1000))
            # The socket's timeout is for each part, which suits a slow network.
            for first in range(0, len(value), _PART_BYTES):
                pipe.append(scripts.POSTS + key, value[first : first + _PART_BYTES])
            pipe.execute()

    def is_posted(self, key: str) -> bool:
        with self._redis.use() as client:
            return bool(client.exists(scripts.POSTS + key))

    def read(self, keys: Sequence[str]) -> list[bytes | None]:
        with self._redis.use() as client:
            found: Any = client.mget([scripts.POSTS + key for key in keys]) if keys else []
        try:
            return [None if data is None else unwrap(data) for data in found]
        except ValueError as error:
            raise BusError(unreadable("what another role posted", error)) from None

    def unpost(self, key: str) -> None:
        with self._redis.use() as client:
            client.unlink(scripts.POSTS + key)

    def _put_list(self, topic: str, asker: str, lines: str, lifetime_s: float) -> None:
        with self._redis.use() as client:
            lifetime_ms = round(lifetime_s * 1000)
            scripts.put_reports(client, _REQUESTS + topic, {asker: wrap(lines)}, lifetime_ms)

    def _lists(self, topic: str) -> list[bytes]:
        with self._redis.use() as client:
            return list(map(unwrap, scripts.live_reports(client, _REQUESTS + topic).values()))


class RedisExchange:
    """The `StateExchange` between processes. Each file carries its own format version."""

    def __init__(self, redis: RedisConnection, fence_of: Callable[[str], scripts.Fence]) -> None:
        self._redis = redis
        self._fence_of = fence_of

    def ages(self) -> dict[str, int]:
        with self._redis.use() as client:
            found: Any = client.hgetall(_STATE_AGES)
        return {name.decode(): int(age) for name, age in found.items()}

    def put(self, name: str, age: int, file: bytes, owned_camera: str | None) -> None:
        lock, token = self._fence_of(owned_camera) if owned_camera else scripts.OPEN
        keys, lifetime_s = [_STATE_AGES, _STATE_FILES + name, lock], base.STATE_LIFETIME_S
        with self._redis.use() as client:
            scripts.run(client, scripts.PUT_STATE, keys, token, name, age, file, lifetime_s)

    def get(self, name: str) -> bytes | None:
        with self._redis.use() as client:
            keys = [_STATE_AGES, _STATE_FILES + name]
            return cast(bytes | None, scripts.run(client, scripts.GET_STATE, keys, name))


class RedisBus:
    """The `Bus` between processes. `token` seals the cameras' logins."""

    def __init__(
        self,
        url: str,
        token: str,
        password: str | None = None,
        *,
        clip_lifetime_s: float = base.CLIP_LIFETIME_S,
        report_lifetime_s: float = base.REPORT_LIFETIME_S,
        worker: WorkerId | None = None,
        lease_s: float = LEASE_S,
    ) -> None:
        self._worker = worker or WorkerId(uuid.uuid4().hex)
        self._lease_s = lease_s
        self._leases: dict[WorkerRole, RedisLeases] = {}
        self._redis = RedisConnection(url, password)
        self.streams = RedisStreams(self._redis, self._fence, clip_lifetime_s, report_lifetime_s)
        self.requests = RedisRequests(self._redis)
        self._encryptor = CameraEncryptor(token)
        self._sealed: tuple[list[Camera], bytes] | None = None
        # The list is read every second and seldom changes.
        self._unseal = lru_cache(maxsize=1)(lambda data: self._encryptor.unseal(unwrap(data)))

    def leases(self, role: WorkerRole) -> CameraLeases:
        self._leases[role] = RedisLeases(self._redis, role, self._worker, self._lease_s)
        return self._leases[role]

    def state_exchange(self) -> base.StateExchange | None:
        return RedisExchange(self._redis, partial(self._fence, "inference"))

    def _fence(self, role: WorkerRole, camera: str) -> scripts.Fence:
        return self._leases[role].fence(camera) if role in self._leases else scripts.OPEN

    def put_cameras(self, cameras: Sequence[Camera]) -> None:
        listed = list(cameras)
        if self._sealed is None or self._sealed[0] != listed:
            self._sealed = listed, wrap(self._encryptor.seal(listed))
        with self._redis.use() as client:
            client.set(_CAMERAS, self._sealed[1])

    def cameras(self) -> list[Camera] | None:
        with self._redis.use() as client:
            data: Any = client.get(_CAMERAS)
        try:
            return None if data is None else list(self._unseal(data))
        except ValueError as error:
            raise BusError(unreadable("the camera list", error)) from None

    def close(self) -> None:
        self._redis.close()
