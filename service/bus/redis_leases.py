"""One Redis lock for each camera and role, and the thread that takes, renews and frees them.

Every write is a Lua script that checks the lock first, so a paused worker that wakes changes
nothing. There is no leader: each replica works out the same assignment from the locks and the
others' heartbeats.
"""

import logging
import math
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from redis import Redis
from redis.exceptions import LockError
from redis.lock import Lock

from oddframe.service.bus import scripts
from oddframe.service.bus.base import BusError
from oddframe.service.bus.connection import RedisConnection
from oddframe.service.bus.leases import (
    CameraLeases,
    Lease,
    Replica,
    WorkerId,
    WorkerRole,
    assign_cameras,
)
from oddframe.service.bus.wire import unwrap, wrap
from oddframe.service.runtime.clock import STEP_S
from oddframe.service.runtime.loop import Loop

LEASE_S = 6.0
_ROUNDS_PER_LEASE = 6
# A dead replica must be out of the plan by the time that its locks are free.
_HEARD_FOR = 4 / 6
# After Redis has failed, the owners get this share of a lease to take their locks again.
_OWNERS_FIRST_FOR = 5 / 6
# After a longer outage, what is seen is news, and must not be joined to an old alert.
_INHERITED_WITHIN_S = 15.0
_LAST_OWNER_MS = 86_400_000
# A worker whose own thread has hung must not keep its cameras from the others.
_HUNG_S = 120.0
_STOP_S = 1.0
_POSTS_OUTLIVE_S = 60.0

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Held:
    """A lease, and the lock behind it."""

    lock: Lock
    lease: Lease
    renewed_at: float
    released: bool = False


class RedisLeases(CameraLeases):
    """`CameraLeases` as Redis locks. Each holds the worker's name and a random part."""

    def __init__(
        self, redis: RedisConnection, role: WorkerRole, worker: WorkerId, lease_s: float
    ) -> None:
        self._redis, self._role, self._worker, self._lease_s = redis, role, worker, lease_s
        self._lease_ms = round(lease_s * 1000)
        self._token = f"{worker.name}:{uuid.uuid4().hex}"
        self._replicas_key = f"oddframe:replicas:{role}"
        self._held: dict[str, _Held] = {}
        self._nodes: Mapping[str, str | None] = {}
        self._able = False
        self._others: list[Replica] = []
        self._owned_at: dict[str, float] = {}
        self._evicted = False
        self._era: bytes | None = None
        self._started_at = self._asked_at = self._round_at = time.monotonic()
        self._wait_until = 0.0
        self._on_change: Callable[[], None] = lambda: None
        self._redis_offset_s: float | None = None
        self._loop = Loop(
            f"hold the cameras for {role}",
            self._step,
            lease_s / _ROUNDS_PER_LEASE,
            on_stop=self._leave,
        )

    def start(self, on_change: Callable[[], None] = lambda: None) -> None:
        self._on_change = on_change
        self._loop.start()

    def stop(self) -> None:
        self._loop.stop()
        self._loop.join(_STOP_S)

    def current(self, nodes: Mapping[str, str | None], *, able: bool = True) -> dict[str, Lease]:
        self._asked_at, self._able = time.monotonic(), able
        if nodes != self._nodes:
            self._nodes = dict(nodes)
            self._loop.wake()
        return {id: each.lease for id, each in self._held.copy().items() if not each.released}

    def release(self, camera: str) -> None:
        if held := self._held.get(camera):
            held.released = True
            self._loop.wake()

    def is_sure(self, camera: str) -> bool:
        if (held := self._held.get(camera)) is None or held.lease.state == "lost":
            return False
        return time.monotonic() < held.renewed_at + self._lease_s

    def has_successor(self, camera: str) -> bool:
        return any(camera in each.known for each in self._others)

    def fence(self, camera: str) -> scripts.Fence:
        return scripts.Fence(self._key(camera), self._token)

    def _key(self, camera: str) -> str:
        return f"oddframe:locks:{self._role}:{camera}"

    def _last_key(self, camera: str) -> str:
        return f"oddframe:last-owners:{self._role}:{camera}"

    def _step(self) -> None:
        if self._loop.stopping or time.monotonic() - self._asked_at >= _HUNG_S:
            return
        before = [(id, each.lease) for id, each in self._held.items()]
        try:
            with self._redis.use() as client:
                self._round(client)
        except BusError:
            self._let_owners_go_first()
        finally:
            if before != [(id, each.lease) for id, each in self._held.items()]:
                self._on_change()

    def _leave(self) -> None:
        with suppress(BusError), self._redis.use() as client:
            client.hdel(self._replicas_key, self._token)
            for camera in list(self._held):
                self._free(camera)

    def _let_owners_go_first(self) -> None:
        # A process that has never reached Redis knows of no owner to wait for.
        if self._era is not None:
            self._wait_until = time.monotonic() + _OWNERS_FIRST_FOR * self._lease_s

    def _round(self, client: Redis) -> None:
        for camera in [id for id, each in self._held.items() if each.released]:
            self._free(camera)
        self._renew(client)
        me = self._greet(client)
        cameras = sorted(me.known.union(*(each.known for each in self._others)))
        locks = [self._key(camera) for camera in cameras]
        with client.pipeline() as pipe:
            # Read with the locks, this tells an emptied Redis from one whose owners have died.
            pipe.set("oddframe:era", uuid.uuid4().hex, nx=True)
            pipe.mget(["oddframe:era", *locks])
            pipe.time()
            # After Redis's clock was set back, a dead owner's lock would last as much longer.
            scripts.run(pipe, scripts.CAP_LIFETIMES, locks, self._lease_ms)
            _, (era, *tokens), (redis_s, _), _ = pipe.execute()
        now = time.monotonic()
        self._follow_clock(client, redis_s - now)
        if era != self._era or now - self._round_at > _HEARD_FOR * self._lease_s:
            self._let_owners_go_first()
        self._era, self._round_at = era, now
        owners = {id: token.decode() for id, token in zip(cameras, tokens, strict=True) if token}
        self._owned_at = {id: self._owned_at.get(id, -math.inf) for id in cameras}
        self._owned_at |= dict.fromkeys(owners, now)
        self._evict(client, owners)
        if now < self._wait_until:
            return
        for camera, token in assign_cameras([me, *self._others], owners).items():
            held = self._held.get(camera)
            if held is None and token == self._token and camera not in owners:
                self._acquire(client, camera)
            elif held and token != self._token and held.lease.state == "held":
                log.info("camera %s: handing it to another %s replica", camera, self._role)
                held.lease = replace(held.lease, state="leaving")

    def _follow_clock(self, client: Redis, offset_s: float) -> None:
        """A step forward ends every lock at once. A step back keeps old posts from expiring."""
        before_s, self._redis_offset_s = self._redis_offset_s, offset_s
        if before_s is not None and abs(offset_s - before_s) > STEP_S:
            self._let_owners_go_first()
            if offset_s < before_s - _POSTS_OUTLIVE_S:
                for key in client.scan_iter(scripts.POSTS + "*", 1000):
                    client.unlink(key)

    def _greet(self, client: Redis) -> Replica:
        nodes, own = self._nodes, self._worker.node
        me = Replica(
            token=self._token,
            known=frozenset(nodes),
            pinned=frozenset(id for id, node in nodes.items() if node and node == own),
            able=self._able,
            # One that crashes as it starts must not draw cameras away each time.
            settled=time.monotonic() - self._started_at >= self._lease_s / 2,
        )
        lifetime_ms = round(_HEARD_FOR * self._lease_s * 1000)
        body = {self._token: wrap(me.model_dump_json())}
        scripts.put_reports(client, self._replicas_key, body, lifetime_ms)
        heard = scripts.live_reports(client, self._replicas_key)
        others = []
        for token in heard.keys() - {self._token}:
            # One of another version is left out of the plan, and its locks are still respected.
            with suppress(ValueError):
                others.append(Replica.model_validate_json(unwrap(heard[token])))
        self._others = others
        return me

    def _evict(self, client: Redis, owners: dict[str, str]) -> None:
        """This process has the name, so one that had it before is dead, and need not time out.

        Only once: one that comes back is alive, on a machine with the same name and paths.
        """
        tokens = {*owners.values(), *(each.token for each in self._others)} - {self._token}
        namesakes = {token for token in tokens if token.rpartition(":")[0] == self._worker.name}
        predecessors = set() if self._evicted else namesakes
        for token in predecessors:
            client.hdel(self._replicas_key, token)
        self._others = [each for each in self._others if each.token not in predecessors]
        for camera, token in list(owners.items()):
            # A lock of this very process has no lease if the answer to taking it was lost.
            if token in predecessors or (token == self._token and camera not in self._held):
                client.eval(Lock.LUA_RELEASE_SCRIPT, 1, self._key(camera), token)
                del owners[camera]
        self._evicted = True

    def _acquire(self, client: Redis, camera: str) -> None:
        lock = Lock(client, self._key(camera), self._lease_s, blocking=False, thread_local=False)
        now = time.monotonic()
        if lock.acquire(token=self._token):
            with client.pipeline() as pipe:
                pipe.pttl(self._last_key(camera))
                pipe.set(self._last_key(camera), self._token, px=_LAST_OWNER_MS)
                left_ms, _ = pipe.execute()
            unowned_s = min((_LAST_OWNER_MS - left_ms) / 1000, now - self._owned_at[camera])
            lease = Lease(inherited=unowned_s < _INHERITED_WITHIN_S)
            self._held[camera] = _Held(lock, lease, now)
            log.info("camera %s: this %s replica has it", camera, self._role)

    def _renew(self, client: Redis) -> None:
        """A lock that has only vanished is taken again, unless another has had it meanwhile."""
        live = {id: each for id, each in self._held.items() if each.lease.state != "lost"}
        keys = [key for id in live for key in (self._key(id), self._last_key(id))]
        now = time.monotonic()
        kept = scripts.run(client, scripts.RENEW, keys, self._token, self._lease_ms, _LAST_OWNER_MS)
        for (camera, held), ours in zip(live.items(), kept, strict=True):
            if ours:
                held.renewed_at = now
            else:
                log.warning("camera %s: another %s replica has taken it", camera, self._role)
                held.lease = replace(held.lease, state="lost")

    def _free(self, camera: str) -> None:
        with suppress(LockError):
            self._held[camera].lock.release()
        del self._held[camera]
