"""A real API process that is killed again and again while alerts go down a chain of receivers."""

import json
import random
import signal
import time
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest

from oddframe.service.bus.redis import RedisBus
from support.api import event
from support.programs import wait_for
from support.receivers import SECRET, http_receiver, mosquitto
from support.redis_server import redis_server
from support.service import TOKEN, serve

OWED = {
    "guard": [("opened", None), ("repeated", 1), ("repeated", 2)],
    "home": [("escalated", None), ("repeated", 1)],
    "boss": [("escalated", None)],
}


class Tally(NamedTuple):
    """`doubled` were queued twice. `sent_again` are the same bytes once more, with the same id."""

    owed: int
    lost: int
    doubled: int
    stray: int
    sent_again: int


def drill(folder, kills, alerts_per_kill, seed):
    """Every other kill comes while an HTTP receiver holds a reminder that it has not answered."""
    rng = random.Random(seed)
    with (
        redis_server() as redis,
        closing(RedisBus(redis.url, TOKEN, None)) as bus,
        http_receiver() as guard,
        http_receiver() as boss,
        mosquitto(folder) as broker,
        broker.listener() as listener,
    ):
        waits, standby = {"acknowledge_within_s": 1}, {"escalations_only": True}
        receivers = {
            "guard": {"webhook": guard.url, "secret": SECRET, "repeats": 2, "escalate_to": "home"}
            | waits,
            "home": broker.login | {"escalate_to": "boss"} | waits | standby,
            "boss": {"webhook": boss.url, "secret": SECRET} | standby,
        }
        (folder / "site.yml").write_text(json.dumps({"notifications": receivers}))
        options = ("--config", "site.yml", "--role", "api", "--redis", redis.url)
        ids, victims = [], []

        def answer(request):
            if request.event[1] in ("repeated", "escalated") and victims:
                victims.pop().process.kill()
            return time.sleep(0.005) or 200

        def tallies():
            bodies = {
                "guard": [each.body for each in guard.accepted],
                "home": listener.on("oddframe/alerts"),
                "boss": [each.body for each in boss.accepted],
            }
            return {name: _tally(ids, OWED[name], bodies[name]) for name in OWED}

        guard.answer = boss.answer = answer
        for number in range(kills):
            with serve(folder, *options) as service:
                service.wait_until("/healthz")
                for _ in range(alerts_per_kill):
                    ids.append(f"a{len(ids)}")
                    for each in _incident(ids[-1], rng):
                        bus.streams.put_event(each)
                    time.sleep(rng.uniform(0, 1 / alerts_per_kill))
                time.sleep(rng.uniform(0, 2) if number % 2 == 0 else 0)
                if number % 2:
                    victims.append(service)
                    service.process.wait(60)
                else:
                    service.stop(signal.SIGKILL)
        with serve(folder, *options) as service:
            service.wait_until("/healthz")
            with suppress(pytest.fail.Exception):
                wait_for(lambda: time.sleep(0.2) or not any(t.lost for t in tallies().values()), 90)
            # Long enough for one more step, if there were one too many.
            time.sleep(2.5)
        return tallies()


def _incident(id, rng):
    """Some have an entry delay, and some end at once."""
    now = datetime.now(UTC)
    entry_until = now + timedelta(seconds=1.5) if rng.random() < 0.3 else None
    fields = {"kind": "rule", "subject": id, "label": id, "start": now, "entry_until": entry_until}
    return [event(id, n, closed=bool(n), **fields) for n in range(rng.choice((1, 2)))]


def _tally(ids, steps, bodies):
    def step(body):
        message = json.loads(body)
        return message["data"]["id"], message["type"][6:], message["data"].get("repeat")

    bodies = [body for body in bodies if step(body)[1] != "closed"]
    owed, got = {(id, *each) for id in ids for each in steps}, set(map(step, bodies))
    distinct = len(set(bodies))
    return Tally(
        len(owed), len(owed - got), distinct - len(got), len(got - owed), len(bodies) - distinct
    )
