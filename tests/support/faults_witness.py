"""What was raised and what was delivered, seen from outside the processes."""

import json
import re
import time
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from threading import Event, Thread

from redis import RedisError
from websockets.exceptions import WebSocketException

from support.faults_clock import unstepped

_EVENT = re.compile(
    rb'"alert":\{"id":"([^"]+)","camera":"([^"]+)","kind":"anomaly",[^{}]*?"start":"([^"]+)"'
)
# The client also drops its own connection this often, so that it resumes at all kinds of moments.
_RECONNECT_S = 3.0


def unix(text):
    return datetime.fromisoformat(text).timestamp()


class Witness:
    """Three views, of which only the last passes through the API.

    `offered` has the camera and start of each anomaly that a worker put on the wire, by id.
    `alarming` has the camera and start of each published score that reached its threshold.
    `messages` is what a websocket client got, resuming with `after`.
    """

    def __init__(self):
        self.offered, self.alarming, self.messages = {}, [], []
        self._scored = defaultdict(list)
        self._closed = Event()

    def start(self, redis, api):
        for step, source in ((self._hear_scores, redis), (self._follow, api)):
            Thread(target=self._repeat, args=(step, source), daemon=True).start()

    def close(self):
        self._closed.set()

    def overhear(self, data):
        for id, camera, start in _EVENT.findall(data):
            self.offered[id.decode()] = (camera.decode(), unix(start.decode()))

    def scored_after(self, camera, since_s):
        """When the first score of video later than this time was published, if one has been."""
        return next((at_s for at_s, end_s in self._scored[camera] if end_s > since_s), None)

    def _repeat(self, step, source):
        while not self._closed.wait(0.05):
            with suppress(OSError, RedisError, WebSocketException):
                step(source)

    def _hear_scores(self, redis):
        with redis.client.pubsub(ignore_subscribe_messages=True) as channel:
            channel.psubscribe("oddframe:scores:*")
            while not self._closed.is_set():
                if message := channel.get_message(timeout=0.5):
                    item = json.loads(message["data"])
                    now_s = time.time()
                    end_s = unstepped(unix(item["end"]), now_s)
                    self._scored[item["camera"]].append((now_s, end_s))
                    if item["score"] >= item["threshold"] and not item["learning"]:
                        self.alarming.append((item["camera"], unix(item["start"])))

    def _follow(self, api):
        after = self.messages[-1]["seq"] if self.messages else 0
        with api.messages(f"alerts?after={after}", _RECONNECT_S) as messages:
            for message in messages:
                self.messages.append(message)
