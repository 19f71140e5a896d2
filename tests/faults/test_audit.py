"""The drill's verdict is worth something only if its audit can fail."""

import socket
from contextlib import closing
from datetime import UTC, datetime

import pytest

from support.faults import KINDS, plan
from support.faults_audit import audit_client, audit_record
from support.faults_cluster import PERIOD_S
from support.faults_link import Link
from support.faults_witness import Witness
from support.programs import wait_for
from support.service import alert_event


def alert(start_s, end_s):
    start, end = (datetime.fromtimestamp(at_s, UTC).isoformat() for at_s in (start_s, end_s))
    return {"camera": "door", "kind": "anomaly", "start": start, "end": end}


@pytest.mark.parametrize(
    ("spans", "joined", "lost", "doubled"),
    [
        ([(0.4, 2), (PERIOD_S, PERIOD_S + 2)], [], [], []),
        ([(0.4, PERIOD_S + 2)], [("door", 1)], [], []),
        ([(0.4, PERIOD_S - 1)], [], [("door", 1)], []),
        ([(-0.2, 1), (1.2, 2), (PERIOD_S, PERIOD_S + 2)], [], [], [("door", 0)]),
        ([], [], [("door", 0), ("door", 1)], []),
        ([(0.4, 2), (40 * 86_400 + PERIOD_S, PERIOD_S + 2)], [], [], []),
    ],
)
def test_each_raised_dash_needs_exactly_one_alert(spans, joined, lost, doubled):
    offered, alarming = [("door", 0.4)], [("door", PERIOD_S + 0.8)]
    alerts = [alert(*span) for span in spans]

    assert audit_record({"door": 0}, offered, alarming, alerts)[1:] == (joined, lost, doubled)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([("opened", 0), ("updated", 1), ("closed", 2)], ([], [])),
        ([("opened", 0), ("updated", 1)], (["a"], [])),
        ([("closed", 2)], (["a"], [])),
        ([("opened", 0), ("updated", 1), ("updated", 1), ("closed", 2)], ([], ["a"])),
    ],
)
def test_a_client_needs_each_alert_once_from_opening_to_end(events, expected):
    messages = [{"id": "a", "type": type, "revision": revision} for type, revision in events]

    assert audit_client(messages, [{"id": "a", "revision": 2}]) == expected


@pytest.mark.parametrize("seed", range(5))
def test_a_plan_is_seeded_and_has_every_kind(seed):
    faults = [fault for each in plan(101, seed) for fault in each]

    assert (len(faults), set(faults)) == (101, set(KINDS))
    assert plan(101, seed) == plan(101, seed) != plan(101, seed + 1)


def test_a_cut_link_holds_an_event_back_and_the_witness_still_sees_it():
    witness, event = Witness(), alert_event("a").model_dump_json().encode()
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        closing(Link(server.getsockname()[1], witness.overhear)) as link,
        socket.create_connection(("127.0.0.1", link.port)) as client,
        server.accept()[0] as far,
    ):
        link.cut()
        client.sendall(event)
        assert list(wait_for(lambda: witness.offered)) == ["a"]
        far.settimeout(0.2)
        with pytest.raises(TimeoutError):
            far.recv(1)

        link.mend()
        far.settimeout(30)
        assert far.recv(len(event)) == event
