"""The steps that Redis must take atomically.

They are sent whole with EVAL: they are short, and a restarted Redis has no script cache to miss.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from redis import Redis

POSTS = "oddframe:posts:"

_NOW_MS = "local t = redis.call('TIME'); local now = t[1] * 1000 + math.floor(t[2] / 1000)\n"
# Whether the caller owns a lock. An empty token stands for a write that needs none.
_OWNS = """
local function owns(lock, token) return token == '' or redis.call('GET', lock) == token end
"""

# The keys are pairs of a lock and the note of who had it last.
RENEW = """
local kept = {}
for i = 1, #KEYS, 2 do
  local ours = (redis.call('GET', KEYS[i]) or redis.call('GET', KEYS[i + 1]) or ARGV[1]) == ARGV[1]
  if ours then
    redis.call('SET', KEYS[i], ARGV[1], 'PX', ARGV[2])
    redis.call('SET', KEYS[i + 1], ARGV[1], 'PX', ARGV[3])
  end
  kept[#kept + 1] = ours and 1 or 0
end
return kept
"""

CAP_LIFETIMES = """
for _, key in ipairs(KEYS) do
  if redis.call('PTTL', key) > tonumber(ARGV[1]) then redis.call('PEXPIRE', key, ARGV[1]) end
end
"""

# An entry's id does not follow a clock that is set back, so the time is a field of its own.
# Answers how many clips were dropped: old ones, or this one if it was refused.
PUT_CLIP = """
if not owns(KEYS[2], ARGV[1]) then return 1 end
redis.call('XADD', KEYS[1], '*', 'clip', ARGV[4], 'captured_at_s', ARGV[5], 'masks', ARGV[6],
  'queued_ms', string.format('%d', now))
redis.call('EXPIRE', KEYS[1], ARGV[2])
return redis.call('XTRIM', KEYS[1], 'MAXLEN', ARGV[3])
"""
# Answers 1 if the clip is the caller's, 0 if it has gone, and -1 if refused.
TAKE_CLIP = """
if not owns(KEYS[2], ARGV[1]) then return -1 end
return redis.call('XDEL', KEYS[1], ARGV[2])
"""
# Each score has a lock, and a token, a channel and JSON. Answers how many were refused or dropped.
PUT_SCORES = """
local refused = 0
for i = 2, #KEYS do
  local at = 3 * i - 3
  if owns(KEYS[i], ARGV[at]) then
    redis.call('XADD', KEYS[1], '*', 'body', ARGV[2] .. ARGV[at + 2])
    redis.call('PUBLISH', ARGV[at + 1], ARGV[at + 2])
  else
    refused = refused + 1
  end
end
return refused + redis.call('XTRIM', KEYS[1], 'MAXLEN', ARGV[1])
"""

# The keys of both event scripts: the stream, a hash of event key to entry id, the committed keys.
# Putting answers 0 if the queue is full, and -1 if refused.
PUT_EVENT = """
if redis.call('HEXISTS', KEYS[2], ARGV[1]) == 1 or redis.call('ZSCORE', KEYS[3], ARGV[1]) then
  return 1
end
if not owns(KEYS[4], ARGV[4]) then return -1 end
if redis.call('XLEN', KEYS[1]) >= tonumber(ARGV[3]) then return 0 end
local id = redis.call('XADD', KEYS[1], '*', 'key', ARGV[1], 'body', ARGV[2])
redis.call('HSET', KEYS[2], ARGV[1], id)
return 1
"""
REMOVE_EVENTS = """
local turn = (redis.call('ZRANGE', KEYS[3], -1, -1, 'WITHSCORES')[2] or 0) + 1
for i = 4, #ARGV do
  local id = redis.call('HGET', KEYS[2], ARGV[i])
  if id then
    redis.call('XACK', KEYS[1], ARGV[1], id)
    redis.call('XDEL', KEYS[1], id)
    redis.call('HDEL', KEYS[2], ARGV[i])
  end
  if ARGV[2] == '1' then redis.call('ZADD', KEYS[3], turn, ARGV[i]) end
end
redis.call('ZREMRANGEBYRANK', KEYS[3], 0, -1 - tonumber(ARGV[3]))
"""

# Hash fields have no expiry of their own before Redis 7.4, so each starts with the times from and
# until which it holds. One from the future was written before the clock was set back.
_PUT_REPORTS = """
local times = string.format('%015d%015d', now, now + ARGV[1])
for i = 2, #KEYS do
  local at = 3 * i - 4
  if owns(KEYS[i], ARGV[at]) then
    redis.call('HSET', KEYS[1], ARGV[at + 1], times .. ARGV[at + 2])
  end
end
redis.call('PEXPIRE', KEYS[1], ARGV[1])
"""
_LIVE_REPORTS = """
local all, live = redis.call('HGETALL', KEYS[1]), {}
for i = 1, #all, 2 do
  local from, to = string.sub(all[i + 1], 1, 15), string.sub(all[i + 1], 16, 30)
  if tonumber(from) <= now + 1000 and (tonumber(to) or 0) > now then
    live[#live + 1] = {all[i], string.sub(all[i + 1], 31)}
  else
    redis.call('HDEL', KEYS[1], all[i])
  end
end
return live
"""


# The keys of both state scripts: the hash of each file's age, and one file.
PUT_STATE = """
local age = tonumber(redis.call('HGET', KEYS[1], ARGV[2]) or -1)
if not owns(KEYS[3], ARGV[1]) or age >= tonumber(ARGV[3]) then return end
redis.call('SET', KEYS[2], ARGV[4], 'EX', ARGV[5])
redis.call('HSET', KEYS[1], ARGV[2], ARGV[3])
"""
GET_STATE = """
local file = redis.call('GET', KEYS[2])
if not file then redis.call('HDEL', KEYS[1], ARGV[1]) end
return file
"""


class Fence(NamedTuple):
    """A lock and a token: a write takes effect only while the one holds the other."""

    lock: str
    token: str


OPEN = Fence("oddframe:locks", "")


def put_reports(
    client: Redis,
    key: str,
    bodies: Mapping[str, bytes],
    lifetime_ms: int,
    fence_of: Callable[[str], Fence] = lambda name: OPEN,
) -> None:
    fences = {name: fence_of(name) for name in bodies}
    rest = chain.from_iterable((fences[name].token, name, body) for name, body in bodies.items())
    run(client, _PUT_REPORTS, [key, *(each.lock for each in fences.values())], lifetime_ms, *rest)


def live_reports(client: Redis, key: str) -> dict[str, bytes]:
    return {name.decode(): body for name, body in run(client, _LIVE_REPORTS, [key])}


def run(client: Redis, script: str, keys: Sequence[str], *arguments: Any) -> Any:
    return client.eval(_NOW_MS + _OWNS + script, len(keys), *keys, *arguments)
