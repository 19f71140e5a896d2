"""The API role behind a real server, with the test playing the workers."""

import json
import socket
import time
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from threading import Thread

import httpx
import uvicorn
from fastapi import FastAPI
from prometheus_client import CollectorRegistry
from websockets.sync.client import connect

from oddframe.service.alerts.health import WatchdogTiming
from oddframe.service.app import ApiRole, create_app
from oddframe.service.bus.base import REPORT_LIFETIME_S
from oddframe.service.bus.memory import MemoryBus, MemoryStreams
from oddframe.service.bus.messages import Alert, AlertEvent, ScoreItem
from oddframe.service.config.settings import Settings
from oddframe.service.config.tokens import Tokens
from support.programs import wait_for

TOKENS = Tokens(admin="admin-token", metrics="metrics-token")
AUTH = {"Authorization": f"Bearer {TOKENS.admin}"}
NOON = datetime(2026, 5, 4, 12, tzinfo=UTC)


def at(seconds):
    return NOON + timedelta(seconds=seconds)


def score(start, camera="yard", detector="scene", **fields):
    fields = {"score": 0.25, "threshold": 0.5, "skipped": False, **fields}
    end = start + timedelta(seconds=1.6)
    return ScoreItem(camera=camera, detector=detector, start=start, end=end, **fields)


def event(id, revision=0, closed=False, jpeg=None, **fields):
    fields = {"camera": "yard", "kind": "anomaly", "start": NOON, "label": "fight", **fields}
    state, end = ("closed", at(9)) if closed else ("open", None)
    alert = Alert(id=id, revision=revision, state=state, end=end, **fields)
    type = "closed" if closed else "updated" if revision else "opened"
    return AlertEvent(type=type, alert=alert, snapshot_jpeg=jpeg)


def receive(websocket, count=1):
    return [json.loads(websocket.recv(timeout=30)) for _ in range(count)]


class Clock:
    """Moves only when told to. Its Unix time starts at the real one."""

    def __init__(self):
        self.now_s = 0.0
        self._started_s = time.time()

    def monotonic(self):
        return self.now_s

    def unix(self):
        return self._started_s + self.now_s

    def timing(self):
        return WatchdogTiming(tick_s=0.02, monotonic=self.monotonic, unix=self.unix)

    def score(self, age_s=0.0, **fields):
        return score(datetime.fromtimestamp(self.unix() - age_s - 1.6, UTC), **fields)


class ClockedStreams(MemoryStreams):
    """Its reports expire by a `Clock`."""

    def __init__(self, clock):
        super().__init__()
        self._clock = clock
        self._heard = {}

    def put_reports(self, reports):
        self._heard |= {(type(each), each.camera): (self._clock.now_s, each) for each in reports}

    def reports(self):
        oldest = self._clock.now_s - REPORT_LIFETIME_S
        return [report for at, report in self._heard.copy().values() if at > oldest]


class ClockedBus(MemoryBus):
    def __init__(self, clock):
        super().__init__(ClockedStreams(clock))


@dataclass
class Api:
    role: ApiRole
    bus: MemoryBus
    clock: Clock
    registry: CollectorRegistry
    http: httpx.Client
    port: int
    app: FastAPI

    def get(self, path, **params):
        reply = self.http.get(path, params=params)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def everything(self, path, **params):
        page = self.get(path, **params)
        items = page["items"]
        while page["next"]:
            page = self.get(path, cursor=page["next"], **params)
            items += page["items"]
        return items

    def websocket(self, path, headers=AUTH, **options):
        url = f"ws://127.0.0.1:{self.port}/api/v1/ws/{path}"
        return connect(url, additional_headers=headers, proxy=None, **options)

    def token(self, name, **rights):
        """Makes a named token, and gives the headers that send it."""
        reply = self.http.post("/api/v1/tokens", json={"name": name, **rights})
        assert reply.status_code == 201, reply.text
        return {"Authorization": f"Bearer {reply.json()['token']}"}

    def ask(self, method, path, headers=(), **options):
        """With only these headers: no admin token, and no cookie from an earlier reply."""
        url = self.http.base_url.join(path)
        return self.http.send(httpx.Request(method, url, headers=dict(headers), **options))

    def commit(self, *events):
        for each in events:
            self.bus.streams.put_event(each)
        keys = {each.key for each in events}
        wait_for(lambda: self.bus.streams.committed(keys) == keys)

    def metric(self, name, **labels):
        return self.registry.get_sample_value(f"oddframe_{name}", labels)


@contextmanager
def serving(app):
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    thread = Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        wait_for(lambda: server.started)
        port = listener.getsockname()[1]
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}", headers=AUTH, timeout=30, trust_env=False
        ) as http:
            yield http, port
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def running_api(data_dir, tokens=TOKENS, **settings):
    clock, registry = Clock(), CollectorRegistry()
    bus = ClockedBus(clock)
    role = ApiRole(Settings(data_dir=data_dir, **settings), bus, registry, clock.timing())
    role.start()
    try:
        app = create_app(tokens, registry, {"api": role}, role)
        with serving(app) as (http, port):
            http.headers["Authorization"] = f"Bearer {tokens.admin}"
            yield Api(role, bus, clock, registry, http, port, app)
    finally:
        bus.close()
        role.stop()
