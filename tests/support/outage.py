"""A real API process, raising alerts while its receivers fail and it is killed."""

import json
import signal
import time
from collections import Counter
from contextlib import closing

from oddframe.service.bus.redis import RedisBus
from support.api import event
from support.programs import wait_for
from support.receivers import SECRET, http_receiver, mosquitto
from support.redis_server import redis_server
from support.service import TOKEN, serve


def drill(folder, rounds, alerts_per_round):
    """Each round ends in a kill -9: in turn during an outage, and in the middle of delivery.

    Returns what each receiver was owed and what it got, and everything that the service said.
    """
    with (
        redis_server() as redis,
        closing(RedisBus(redis.url, TOKEN, None)) as bus,
        http_receiver(started=False) as hook,
        http_receiver(started=False) as phone,
        mosquitto(folder) as broker,
        broker.listener() as listener,
    ):
        receivers = {
            "hook": {"webhook": f"{hook.url}/hidden-path", "secret": "${SIGNING}"},
            "phone": {"apprise": f"ntfy://hidden-user:hidden-pass@127.0.0.1:{phone.port}/hidden"},
            "home": broker.login,
        }
        receivers["phone"]["apprise"] += "?mode=private"
        for each in receivers.values():
            each["kinds"] = "anomaly"
        (folder / "site.yml").write_text(json.dumps({"notifications": receivers}))
        options = ("--config", "site.yml", "--role", "api", "--redis", redis.url)
        hook.answer = phone.answer = lambda request: time.sleep(0.01) or 200
        ids, said = [], ""

        for number in range(rounds + 1):
            with serve(folder, *options, SIGNING=SECRET, ODDFRAME_LOG_LEVEL="debug") as service:
                service.wait_until("/healthz")
                wait_for(lambda: listener.latest().get("oddframe/status") == b"online")
                last, outage = number == rounds, number % 2 == 0
                for receiver in (hook, phone):
                    receiver.stop()
                    if last or not outage:
                        receiver.start()
                before = len(hook.accepted)
                new = [] if last else [f"a{number}-{n}" for n in range(alerts_per_round)]
                events = [event(id, n, closed=bool(n), label=id) for id in new for n in (0, 1)]
                for each in events:
                    bus.streams.put_event(each)
                ids += new
                _wait(service, last, outage, lambda n=before: len(hook.accepted) > n + 2)
                for path in ("/api/v1/notifications", "/readyz", "/metrics"):
                    said += service.get(path).text if outage else ""
                service.stop(signal.SIGKILL)
                said += service.log
            wait_for(lambda: listener.latest()["oddframe/status"] == b"offline")

        events = [(id, step) for id in ids for step in ("opened", "closed")]
        titles = [request.json["title"] for request in phone.accepted]
        assert all(request.signed for request in hook.accepted)
        return {
            "hook": (events, hook.events()),
            "phone": ([f"yard: {id}" for id in ids], titles),
            "home": (events, listener.events()),
        }, said


def _wait(service, last, outage, delivering):
    def count(key):
        return Counter(each[key] for each in service.items("notifications"))

    if last:
        calm = []
        # The outbox is also empty for a moment before the rest of the log has been read.
        wait_for(
            lambda: time.sleep(0.2) or calm.append(count("waiting")[0]) or calm[-4:] == [3] * 4, 600
        )
    elif outage:
        wait_for(lambda: count("status")["failing"] == 2)
    else:
        wait_for(delivering)
