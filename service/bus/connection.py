"""A Redis client that fails quickly, in words fit for a log."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from oddframe.models.core.errors import UserError
from oddframe.service.bus.base import BusError
from oddframe.service.config.settings import MAX_CAMERAS, redis_display, redis_secrets

SOCKET_TIMEOUT_S = 3.0
# A blocking read must end before the socket gives up on it.
_MAX_BLOCK_S = 1.0
_REMIND_EVERY_S = 30.0

log = logging.getLogger(__name__)


class RedisConnection:
    """A Redis client. `with connection.use() as client:` turns its failures into `BusError`."""

    def __init__(self, url: str, password: str | None = None) -> None:
        self.display = redis_display(url)
        self._secrets = [secret for secret in (*redis_secrets(url), password) if secret]
        self._closed = False
        self._failing = False
        self._remind_at = 0.0
        self.client = _client(url, password)

    @contextmanager
    def use(self) -> Iterator[redis.Redis]:
        if self._closed:
            raise BusError("the bus is closed")
        try:
            yield self.client
        except redis.RedisError as error:
            problem = self._explain(error)
            if time.monotonic() >= self._remind_at:
                self._remind_at, self._failing = time.monotonic() + _REMIND_EVERY_S, True
                log.warning("%s; waiting for it", problem)
            raise BusError(problem) from None
        if self._failing:
            self._failing = False
            log.info("Redis at %s answers", self.display)

    def blocks_ms(self, timeout_s: float) -> Iterator[int | None]:
        """BLOCK arguments that add up to the timeout. None does not block; 0 would for ever."""
        deadline = time.monotonic() + timeout_s
        while (left_s := deadline - time.monotonic()) >= 0.001 and not self._closed:
            yield int(min(left_s, _MAX_BLOCK_S) * 1000)
        yield None

    def close(self) -> None:
        self._closed = True
        self.client.connection_pool.disconnect(inuse_connections=False)

    def _explain(self, error: redis.RedisError) -> str:
        if isinstance(error, redis.AuthenticationError):
            return f"Redis at {self.display} refused the login; check its password"
        # A pipeline's error starts with the command's arguments, which may be a whole clip.
        cause = str(error).rpartition("caused error: ")[2][:200].rstrip(".")
        for secret in self._secrets:
            cause = cause.replace(secret, "***")
        return f"Redis at {self.display} cannot be used ({cause})"


def _client(url: str, password: str | None) -> redis.Redis:
    try:
        client = redis.Redis.from_url(
            url,
            password=password,
            protocol=2,
            socket_timeout=SOCKET_TIMEOUT_S,
            socket_connect_timeout=SOCKET_TIMEOUT_S,
            # A retry after a timeout would add the same stream entry twice.
            retry=Retry(NoBackoff(), 0),
            max_connections=MAX_CAMERAS + 64,
        )
        # This opens no socket. It finds an unknown option now, and not later in every thread.
        client.connection_pool.make_connection()
    except (TypeError, ValueError, redis.RedisError):
        raise UserError("the Redis URL has an option after ? that redis-py does not take") from None
    return client
