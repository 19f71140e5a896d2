"""The steps that Redis must take atomically.

They are sent whole with EVAL: they are short, and a restarted Redis has no script cache to miss.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import Any

from redis import Redis

from oddframe.service.bus import base

_NOW_MS = "local t = redis.call('TIME'); local now = t[1] * 1000 + math.floor(t[2] / 1000)\n"

# The keys of both event scripts: the stream, a hash of event key to entry id, the committed keys.
_PUT_EVENT = """
if redis.call('HEXISTS', KEYS[2], ARGV[1]) == 1 or redis.call('ZSCORE', KEYS[3], ARGV[1]) then
  return 1
end
if redis.call('XLEN', KEYS[1]) >= tonumber(ARGV[3]) then return 0 end
local id = redis.call('XADD', KEYS[1], '*', 'key', ARGV[1], 'body', ARGV[2])
redis.call('HSET', KEYS[2], ARGV[1], id)
return 1
"""
_REMOVE_EVENTS = """
for i = 4, #ARGV do
  local id = redis.call('HGET', KEYS[2], ARGV[i])
  if id then
    redis.call('XACK', KEYS[1], ARGV[1], id)
    redis.call('XDEL', KEYS[1], id)
    redis.call('HDEL', KEYS[2], ARGV[i])
  end
  if ARGV[2] == '1' then redis.call('ZADD', KEYS[3], now, ARGV[i]) end
end
redis.call('ZREMRANGEBYRANK', KEYS[3], 0, -1 - tonumber(ARGV[3]))
"""

# Hash fields have no expiry of their own before Redis 7.4, so each starts with its deadline.
_PUT_REPORTS = """
local deadline = string.format('%015d', now + ARGV[1])
for i = 2, #ARGV, 2 do redis.call('HSET', KEYS[1], ARGV[i], deadline .. ARGV[i + 1]) end
redis.call('PEXPIRE', KEYS[1], ARGV[1])
"""
_LIVE_REPORTS = """
local all, live = redis.call('HGETALL', KEYS[1]), {}
for i = 1, #all, 2 do
  if tonumber(string.sub(all[i + 1], 1, 15)) > now then
    live[#live + 1] = string.sub(all[i + 1], 16)
  else
    redis.call('HDEL', KEYS[1], all[i])
  end
end
return live
"""


def put_event(client: Redis, keys: Sequence[str], event_key: str, body: bytes) -> bool:
    """Queue an event unless it is waiting or committed. False if the queue is full."""
    return bool(_run(client, _PUT_EVENT, keys, event_key, body, base.MAX_WAITING_EVENTS))


def remove_events(
    client: Redis, keys: Sequence[str], group: str, event_keys: Collection[str], *, committed: bool
) -> None:
    _run(client, _REMOVE_EVENTS, keys, group, int(committed), base.MAX_COMMITTED_KEYS, *event_keys)


def put_reports(client: Redis, key: str, bodies: Mapping[str, bytes], lifetime_ms: int) -> None:
    _run(client, _PUT_REPORTS, [key], lifetime_ms, *chain.from_iterable(bodies.items()))


def live_reports(client: Redis, key: str) -> list[bytes]:
    return list(_run(client, _LIVE_REPORTS, [key]))


def _run(client: Redis, script: str, keys: Sequence[str], *arguments: Any) -> Any:
    return client.eval(_NOW_MS + script, len(keys), *keys, *arguments)
