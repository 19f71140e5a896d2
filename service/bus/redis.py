"""The bus between processes. Redis holds no only copy, and may be emptied at any time."""

import uuid
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, cast

from oddframe.service.bus import base, scripts
from oddframe.service.bus.base import BusError, Requests
from oddframe.service.bus.connection import RedisConnection
from oddframe.service.bus.leases import CameraLeases, WorkerId, WorkerRole
from oddframe.service.bus.redis_leases import LEASE_S, RedisLeases
from oddframe.service.bus.redis_streams import RedisStreams
from oddframe.service.bus.wire import unreadable, unwrap, wrap
from oddframe.service.config.camera import Camera
from oddframe.service.config.sealing import CameraEncryptor

_CAMERAS = "oddframe:cameras:resolved"
_POSTS = scripts.POSTS
_REQUESTS = "oddframe:requests:"
_STATE_AGES = "oddframe:state:ages"
_STATE_FILES = "oddframe:state:files:"
_PART_BYTES = 1 << 20


class RedisRequests(Requests):
    """The `Requests` between processes."""

    def __init__(self, connection: RedisConnection) -> None:
        super().__init__()
        self._redis = connection

    def post(self, key: str, value: bytes, lifetime_s: float) -> None:
        with self._redis.use() as client, client.pipeline() as pipe:
            pipe.set(_POSTS + key, wrap(""), px=round(lifetime_s * 1000))
            # The socket's timeout is for each part, which suits a slow network.
            for first in range(0, len(value), _PART_BYTES):
                pipe.append(_POSTS + key, value[first : first + _PART_BYTES])
            pipe.execute()

    def is_posted(self, key: str) -> bool:
        with self._redis.use() as client:
            return bool(client.exists(_POSTS + key))

    def read(self, keys: Sequence[str]) -> list[bytes | None]:
        with self._redis.use() as client:
            found: Any = client.mget([_POSTS + key for key in keys]) if keys else []
        try:
            return [None if data is None else unwrap(data) for data in found]
        except ValueError as error:
            raise BusError(unreadable("what another role posted", error)) from None

    def unpost(self, key: str) -> None:
        with self._redis.use() as client:
            client.unlink(_POSTS + key)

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
        with self._redis.use() as client:
            keys = [_STATE_AGES, _STATE_FILES + name, lock]
            scripts.run(
                client, scripts.PUT_STATE, keys, token, name, age, file, base.STATE_LIFETIME_S
            )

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
        self._sealer = CameraEncryptor(token)
        self._sealed: tuple[list[Camera], bytes] | None = None
        # The list is read every second and seldom changes.
        self._unseal = lru_cache(maxsize=1)(lambda data: self._sealer.unseal(unwrap(data)))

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
            self._sealed = listed, wrap(self._sealer.seal(listed))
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
