"""The faults, and a drill that injects them in rounds and audits the outcome."""

import json
import random
import signal
import socket
import subprocess
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import combinations

import httpx
import pytest

from oddframe.models.video.clip import CLIP_S
from oddframe.service.bus.redis_leases import LEASE_S
from support.faults_audit import audit_client, audit_record, audit_states, evidence
from support.faults_cluster import PERIOD_S
from support.programs import wait_for
from support.service import TOKEN

# A round has one of the first kind, and beside it up to two of the second.
MAIN = (
    *(f"{verb} {role}" for verb in ("kill", "pause", "cut") for role in ("inference", "ingest")),
    "restart redis",
    "empty redis",
    "strand inference",
    "step clock",
    "step clocks",
)
BESIDE = ("kill api", "cut api", "stall camera", "fill disk", "deaf client", "stall clients")
# Its alert is timed, so it comes alone, and before other faults have raised any.
FIRST = "flap camera"
KINDS = (FIRST, *MAIN, *BESIDE)
NOTICED_WITHIN_S = 60.0
# Past every retention, to 1970, and two ordinary corrections.
_STEPS_DAYS = (40, -56 * 365, -365, -1)
PAST_LEASE_S = LEASE_S + 2
RECOVERY_S = 90.0
_SPREAD_S = 2.0


class NotRecoveredError(Exception):
    """A wait that ran out. The message says what it was for."""


@dataclass
class Outcome:
    """`problems` names each thing that went wrong, by kind. `takeovers_s` is by role killed.

    `noticed_s` is how long each flapping camera took to get its alert.
    """

    faults: Counter = field(default_factory=Counter)
    counts: Counter = field(default_factory=Counter)
    takeovers_s: dict = field(default_factory=lambda: defaultdict(list))
    noticed_s: list = field(default_factory=list)
    problems: dict = field(default_factory=lambda: defaultdict(list))


def plan(faults, seed, clusters=1):
    """Rounds that add up to so many faults, with every kind about as often as its fellows."""
    chance, rounds, main, beside = random.Random(seed), [[FIRST]] * min(clusters, faults), [], []
    pairs = list(combinations(BESIDE, 2))
    while (left := faults - sum(map(len, rounds))) > 0:
        main = main or chance.sample(MAIN, len(MAIN))
        beside = beside or chance.sample(pairs, len(pairs))
        rounds.append([main.pop(), *beside.pop()][:left])
    return rounds


class Drill:
    def __init__(self, cluster, seed, outcome):
        self._cluster, self._outcome = cluster, outcome
        self._chance = random.Random(seed)
        self._stalled, self._load, self._diary = None, {}, []
        self._restart_api, self._video_url = False, None

    def run(self, rounds):
        """A round that does not recover is the last. What went before it is still audited."""
        for number, faults in enumerate(rounds, 1):
            try:
                self._round(faults)
            except NotRecoveredError as error:
                self._never_recovered(f"round {number} ({', '.join(faults)})", error)
                break
        self._audit()

    def _never_recovered(self, stage, error):
        self._diary.append(f"{time.strftime('%T')}: {stage}: {error}")
        site = self._cluster.disk.parent.name
        self._outcome.problems["never_recovered"].append(f"{site}, {stage}: {error}")

    def _round(self, faults):
        cameras = list(self._cluster.cameras)
        self._stalled = self._chance.choice(cameras) if "stall camera" in faults else None
        # A worker that has no camera would not be missed.
        before = {node: node.link.carried_bytes for node in self._cluster.workers}
        time.sleep(CLIP_S)
        self._load = {node: node.link.carried_bytes - count + 1 for node, count in before.items()}
        # A full disk rightly costs evidence.
        stepped = any(f.startswith("step") for f in faults) and "fill disk" not in faults
        kept = evidence(self._cluster.api.data_dir) if stepped else set()
        self._restart_api = "kill api" not in faults
        if "stall clients" in faults:
            # Asked now, as a fault beside it may kill the API.
            self._video_url = _stored_video(self._cluster.api)
        self._outcome.faults.update(faults)
        try:
            with ThreadPoolExecutor(len(faults)) as pool:
                seeds = [self._chance.random() for _ in faults]
                list(pool.map(self._inject, faults, map(random.Random, seeds)))
            for node in (self._cluster.api, *self._cluster.workers):
                _until_ready(node)
            self._until_scored(cameras, time.time())
        finally:
            if stepped:
                left = evidence(self._cluster.api.data_dir)
                self._outcome.counts["evidence_checked"] += len(kept)
                self._outcome.problems["deleted"] += sorted(kept - left)

    def _until_scored(self, cameras, since_s):
        """Returns how long after that time the last of the cameras scored later video."""

        def scored_s(camera):
            return self._cluster.witness.scored_after(camera, since_s)

        def unscored():
            return sorted(camera for camera in cameras if not scored_s(camera))

        with _waiting(lambda: f"scores of {', '.join(unscored())}"):
            wait_for(lambda: not unscored(), RECOVERY_S)
        return max(map(scored_s, cameras)) - since_s

    def _inject(self, fault, chance):
        time.sleep(chance.uniform(0, _SPREAD_S))
        verb, target = fault.split()
        if replicas := self._cluster.replicas(target):
            most = max(self._load[node] for node in replicas)
            target = chance.choice([node for node in replicas if self._load[node] > most / 5])
        elif target == "api":
            target = self._cluster.api
        began = time.strftime("%T")
        done = f"{verb} {getattr(target, 'name', target)}"
        try:
            getattr(self, f"_{verb}")(target, chance)
        except NotRecoveredError as error:
            raise NotRecoveredError(f"during {done}, {error}") from None
        finally:
            self._diary.append(f"{began} to {time.strftime('%T')}: {done}")

    def _kill(self, node, chance):
        node.kill()
        killed_s = time.time()
        try:
            if len(self._cluster.replicas(node.role)) > 1:
                # It stays dead until then, so that what is timed is a takeover and not a restart.
                cameras = self._cluster.cameras.keys() - {self._stalled}
                takeover_s = self._until_scored(cameras, killed_s)
                self._outcome.takeovers_s[node.role].append(takeover_s)
            else:
                time.sleep(chance.uniform(0, 3))
        finally:
            node.start()

    def _pause(self, node, chance):
        node.process.send_signal(signal.SIGSTOP)
        time.sleep(chance.uniform(PAST_LEASE_S, 2 * PAST_LEASE_S))
        node.process.send_signal(signal.SIGCONT)

    def _cut(self, node, chance):
        node.link.cut()
        time.sleep(chance.uniform(2, 2 * PAST_LEASE_S))
        node.link.mend()

    def _strand(self, node, chance):
        """It is cut off just as it raises an alert, and dies with the only copy."""
        node.link.cut_at(b'"type":"opened"')
        deadline = time.monotonic() + 2 * PERIOD_S
        while not node.link.is_cut and time.monotonic() < deadline:
            time.sleep(0.1)
        self._outcome.counts["stranded_alerts"] += node.link.is_cut
        time.sleep(chance.uniform(1, PAST_LEASE_S))
        node.kill()
        node.link.mend(lose=True)
        node.start()

    def _step(self, target, chance):
        """One machine's clock or all are wrong for a while, and are then corrected."""
        clocks, days = self._cluster.clocks, chance.choice(_STEPS_DAYS)
        names = list(clocks) if target == "clocks" else [chance.choice(list(clocks))]
        self._diary.append(f"{time.strftime('%T')}: {days:+d} days on {', '.join(names)}")
        for name in names:
            clocks[name].set(days)
        try:
            time.sleep(chance.uniform(4, 8))
            if days > 0 and "api" in names and self._restart_api:
                # Old evidence is looked for at a start.
                self._kill(self._cluster.api, chance)
                _until_ready(self._cluster.api)
            time.sleep(chance.uniform(4, 8))
        finally:
            for name in names:
                clocks[name].set(0)
        time.sleep(2)

    def _flap(self, _, chance):
        """Away for 6 s and back for 7, until two turns after its alert."""
        camera, link = chance.choice(list(self._cluster.cameras.items()))
        messages, began = self._cluster.witness.messages, time.monotonic()
        first, noticed_s, until_s = len(messages), None, NOTICED_WITHIN_S + 13

        def alerts():
            wanted = (camera, "offline", "opened")
            return [m for m in messages[first:] if (m["camera"], m["kind"], m["type"]) == wanted]

        while (elapsed_s := time.monotonic() - began) < until_s:
            link.cut() if elapsed_s % 13 < 6 else link.mend()
            if noticed_s is None and alerts():
                noticed_s, until_s = elapsed_s, elapsed_s + 26
                self._outcome.noticed_s.append(noticed_s)
            time.sleep(0.1)
        link.mend()
        if noticed_s is None or noticed_s > NOTICED_WITHIN_S:
            self._outcome.problems["unnoticed"].append(camera)
        if len(alerts()) > 1:
            self._outcome.problems["doubled"].append(f"{camera} flapping")

    def _stall_clients(self, chance):
        """More than half of the API's descriptors: 530 paused downloads and 70 silent sockets."""
        self._outcome.counts["stalls_on_a_video"] += self._video_url is not None
        request = (
            f"GET {self._video_url or '/openapi.json'} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
            f"Authorization: Bearer {TOKEN}\r\n\r\n"
        )
        with ExitStack() as clients:
            for number in range(600):
                client = clients.enter_context(socket.socket())
                client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
                client.settimeout(0.05)
                # The API may refuse it, or be dead just now.
                with suppress(OSError):
                    client.connect(("127.0.0.1", self._cluster.api.port))
                    client.sendall(request.encode() * (number < 530))
            time.sleep(chance.uniform(5, 12))

    def _stall(self, target, chance):
        if target == "clients":
            self._stall_clients(chance)
            return
        link = self._cluster.cameras[self._stalled]
        link.cut()
        time.sleep(chance.uniform(2, 12))
        link.mend()

    def _restart(self, _, chance):
        self._cluster.redis.stop()
        time.sleep(chance.uniform(0, 5))
        self._cluster.redis.start()

    def _empty(self, *_):
        self._cluster.redis.client.flushall()

    def _fill(self, _, chance):
        """Like a runaway log, it also takes whatever space is released meanwhile."""
        if not self._cluster.disk.is_mount():
            raise RuntimeError(f"{self._cluster.disk} is on a shared disk; mount a small one there")
        path, until = self._cluster.disk / "filler", time.monotonic() + chance.uniform(5, 12)
        with path.open("wb", buffering=0) as filler:
            while time.monotonic() < until:
                with suppress(OSError):
                    while True:
                        filler.write(bytes(1 << 16))
                time.sleep(1)
        path.unlink()

    def _deaf(self, *_):
        """It asks for everything and reads nothing, for as long as that API process lives."""
        address = ("127.0.0.1", self._cluster.api.port)
        for stream in ("alerts", "scores"):
            deaf = self._cluster.stack.enter_context(closing(socket.socket()))
            deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            with _waiting(lambda: "a connection to api"):
                wait_for(lambda deaf=deaf: deaf.connect_ex(address) == 0, RECOVERY_S)
            # The API may be killed at this very moment.
            with suppress(ConnectionError):
                deaf.sendall(
                    f"GET /api/v1/ws/{stream}?after=0 HTTP/1.1\r\nHost: 127.0.0.1\r\n"
                    f"Authorization: Bearer {TOKEN}\r\nConnection: Upgrade\r\n"
                    "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
                    f"Sec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode()
                )

    def _stop(self, role):
        for node in self._cluster.replicas(role):
            node.process.terminate()
        for node in self._cluster.replicas(role):
            with suppress(subprocess.TimeoutExpired):
                node.process.wait(RECOVERY_S)
            node.kill()
            if code := node.process.returncode:
                self._outcome.problems["crashed"].append(f"{node.name} stopped with status {code}")

    def _name(self, dash):
        camera, number = dash
        at = time.localtime(self._cluster.first_dash_s[camera] + number * PERIOD_S)
        return f"{self._cluster.disk.parent.name} {camera} {time.strftime('%T', at)}"

    def _audit(self):
        cluster, witness, problems = self._cluster, self._cluster.witness, self._outcome.problems
        try:
            with _waiting(lambda: "a first alert"):
                wait_for(lambda: witness.offered and witness.alarming, RECOVERY_S)
        except NotRecoveredError as error:
            self._never_recovered("audit", error)
        # Without video the open alerts close, and an orderly stop saves what was learned.
        self._stop("ingest")
        try:
            alerts = self._audit_alerts()
        except (NotRecoveredError, httpx.HTTPError) as error:
            self._never_recovered("audit", f"the alerts could not be read: {error}")
            alerts = None
        self._stop("inference")
        seen = {key: getattr(witness, key) for key in ("offered", "alarming", "messages")}
        seen |= {"first_dash_s": cluster.first_dash_s, "faults": self._diary, "alerts": alerts}
        (cluster.disk.parent / "seen.json").write_text(json.dumps(seen, indent=1))
        states, damaged = audit_states(cluster)
        problems["damaged"] += damaged
        problems["crashed"] += [
            f"{node.name} logged a traceback"
            for node in (cluster.api, *cluster.workers)
            if "Traceback" in node.log
        ]
        if "Too many open files" in cluster.api.log:
            problems["starved"].append("the API ran out of descriptors")
        self._outcome.counts.update(client_events=len(witness.messages), states=states)

    def _audit_alerts(self):
        """Compares the record with what the witness saw. Returns the record's alerts."""
        cluster, witness, problems = self._cluster, self._cluster.witness, self._outcome.problems
        if (code := cluster.api.process.poll()) is not None:
            problems["crashed"].append(f"api stopped with status {code}")
            cluster.api.start()
            _until_ready(cluster.api)
        deadline = time.monotonic() + RECOVERY_S / 2
        while True:
            time.sleep(1)
            alerts = _all_alerts(cluster.api)
            raised, joined, lost, doubled = audit_record(
                cluster.first_dash_s, list(witness.offered.values()), witness.alarming, alerts
            )
            unsent, repeated = audit_client(witness.messages, alerts)
            left_open = [a["id"] for a in alerts if (a["kind"], a["state"]) == ("anomaly", "open")]
            if not (lost or unsent or left_open) or time.monotonic() > deadline:
                break
        problems["lost"] += map(self._name, lost)
        problems["doubled"] += map(self._name, doubled)
        problems["left_open"] += left_open
        problems["client_lost"] += unsent
        problems["client_doubled"] += repeated
        self._outcome.counts.update(raised=len(raised), joined=len(joined))
        return alerts


@contextmanager
def _waiting(describe):
    """Gives a wait that fails its subject, as `describe` then finds it."""
    try:
        yield
    except (AssertionError, pytest.fail.Exception):
        raise NotRecoveredError(f"waited up to {RECOVERY_S:g} s for {describe()}") from None


def _until_ready(node):
    with _waiting(lambda: f"/readyz of {node.name}: {_why_unready(node)}"):
        node.wait_until("/readyz", RECOVERY_S)


def _why_unready(node):
    if (code := node.process.poll()) is not None:
        return f"it ended with status {code}, and its log with {node.log[-300:]!r}"
    try:
        reply = node.get("/readyz")
    except httpx.TransportError as error:
        return f"it does not answer ({type(error).__name__})"
    return f"it answers {reply.status_code} {reply.text}"


def _stored_video(api):
    """The URL of an alert's video, if one is stored."""
    with suppress(httpx.HTTPError):
        return next((alert["clip_url"] for alert in _all_alerts(api) if alert["clip_url"]), None)


def _all_alerts(api):
    page = api.get("/api/v1/alerts").raise_for_status().json()
    alerts = page["items"]
    while page["next"]:
        page = api.get("/api/v1/alerts", cursor=page["next"]).raise_for_status().json()
        alerts += page["items"]
    return alerts
