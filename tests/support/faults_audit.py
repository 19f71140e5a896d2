"""Compares what was raised with what the record holds and a client got."""

import re
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing

from oddframe.models.checkpoints.state import load_state
from oddframe.models.core.errors import UserError
from support.faults_clock import unstepped
from support.faults_cluster import PERIOD_S
from support.faults_witness import unix


def audit_record(first_dash_s, offered, alarming, alerts):
    """Returns the dashes that raised an alert, and those joined, lost and doubled.

    A dash is a camera and a number. It is joined if only an earlier alert spans it, lost if none
    does, and doubled if two start in it. One that nothing saw, during a fault, was not raised.
    """

    def periods(camera, at_s):
        return (unstepped(at_s, first_dash_s[camera]) - first_dash_s[camera]) / PERIOD_S

    def number(camera, at_s):
        return round(periods(camera, at_s))

    starts, spanned = Counter(), set()
    for alert in (each for each in alerts if each["kind"] == "anomaly"):
        camera = alert["camera"]
        first = number(camera, unix(alert["start"]))
        starts[camera, first] += 1
        # A worker that takes over an open alert may carry it on into the next dash.
        last = periods(camera, unix(alert["end"] or alert["start"])) // 1
        spanned |= {(camera, each) for each in range(first, max(first, int(last)) + 1)}
    raised = {(camera, number(camera, at_s)) for camera, at_s in (*offered, *alarming)}
    doubled = sorted(dash for dash in starts if starts[dash] > 1)
    return raised, sorted(raised & spanned - starts.keys()), sorted(raised - spanned), doubled


def audit_client(messages, alerts):
    """The ids of the alerts of which a client missed an event, and of which it got one twice."""
    got = defaultdict(list)
    for message in messages:
        got[message["id"]].append(message)
    lost, doubled = [], []
    for alert in alerts:
        types = Counter(message["type"] for message in got[alert["id"]])
        revisions = [message["revision"] for message in got[alert["id"]]]
        if not types["opened"] or alert["revision"] not in revisions:
            lost.append(alert["id"])
        if max(types["opened"], types["closed"]) > 1 or revisions != sorted(set(revisions)):
            doubled.append(alert["id"])
    return lost, doubled


def evidence(data_dir):
    """Every snapshot, video and score that is kept."""
    with closing(sqlite3.connect(data_dir / "oddframe.db")) as db:
        scores = {f"score {row}" for row in db.execute("SELECT series, start_us FROM scores")}
    media = (path for kind in ("jpg", "mp4") for path in data_dir.rglob(f"[!.]*.{kind}"))
    names = (str(path.relative_to(data_dir)) for path in media if "parts" not in path.parts)
    # A video's parts give way to the whole, and a revision to a longer one.
    return scores | {re.sub(r"-\d+(?=\.mp4$)", "", name) for name in names}


def audit_states(cluster):
    """How many learned states there are, and what is wrong with any of them or the database."""
    paths = list(cluster.disk.glob("*/state/*/*.safetensors"))
    problems = []
    for path in paths:
        try:
            load_state(path)
        except UserError as error:
            problems.append(str(error))
    # A state that was damaged for a while may since have been replaced.
    for node in cluster.workers:
        problems += re.findall(r".*started afresh.*", node.log)
    with closing(sqlite3.connect(cluster.api.data_dir / "oddframe.db")) as db:
        problems += [row for (row,) in db.execute("PRAGMA integrity_check") if row != "ok"]
    return len(paths), problems
