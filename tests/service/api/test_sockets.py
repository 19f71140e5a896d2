import socket
from threading import Thread

import pytest
from websockets.exceptions import InvalidStatus

from oddframe.service.api import sockets
from oddframe.service.api.sockets import RECENT_SCORES
from support.api import at, event, receive, running_api, score
from support.programs import wait_for


def test_an_alert_is_one_flat_message_for_each_event(api):
    api.commit(event("before"))
    with api.websocket("alerts") as everything, api.websocket("alerts?camera=door") as door:
        api.commit(event("a"), event("a", 1), event("a", 2, closed=True), event("b", camera="door"))
        messages = receive(everything, 4)
        assert receive(door) == messages[3:]

    assert [(m["seq"], m["type"], m["id"], m["state"]) for m in messages] == [
        (2, "opened", "a", "open"),
        (3, "updated", "a", "open"),
        (4, "closed", "a", "closed"),
        (5, "opened", "b", "open"),
    ]
    assert messages[2] == {"seq": 4, "type": "closed", **api.get("/api/v1/alerts/a")}
    wait_for(lambda: api.metric("websocket_clients", stream="alerts") == 0)


def test_a_client_that_keeps_reconnecting_gets_each_event_once(api):
    api.commit(*(event(f"a{number}") for number in range(250)))
    writer = Thread(target=lambda: [api.commit(event(f"b{number}")) for number in range(50)])
    writer.start()
    seen = [0]
    for count in (230, 25, 10, 1, 1, 13, 20):
        with api.websocket(f"alerts?after={seen[-1]}", max_queue=None) as alerts:
            seen += [message["seq"] for message in receive(alerts, count)]
    writer.join()

    assert seen == list(range(301))


def test_a_filtered_replay_passes_over_other_cameras(api):
    api.commit(*(event(f"a{number}") for number in range(450)), event("b", camera="door"))

    with api.websocket("alerts?after=0&camera=door&camera=shed") as alerts:
        assert receive(alerts)[0]["seq"] == 451


def test_a_position_beyond_the_log_hides_nothing_new(api):
    with api.websocket("alerts?after=1000") as alerts:
        api.commit(event("a"))
        assert receive(alerts)[0]["id"] == "a"


def test_resuming_works_across_a_restart(tmp_path):
    with running_api(tmp_path) as api, api.websocket("scores") as scores:
        api.commit(event("a"), event("b"))
        api.bus.streams.put_scores([api.clock.score()])
        [last] = receive(scores)

    with running_api(tmp_path) as api:
        api.commit(event("a"), event("c"))
        api.bus.streams.put_scores([api.clock.score()])
        with api.websocket("alerts?after=1") as alerts:
            assert [(m["seq"], m["id"]) for m in receive(alerts, 2)] == [(2, "b"), (3, "c")]
        with api.websocket(f"scores?after={last['seq']}") as scores:
            [first] = receive(scores)
    assert (first["seq"] > last["seq"], first["gap"]) == (True, True)


def test_scores_are_filtered_and_resumed_and_a_loss_is_marked(api):
    with api.websocket("scores?camera=yard") as scores:
        api.bus.streams.put_scores(
            [score(at(s), camera) for s in range(3) for camera in ("door", "yard")]
        )
        live = receive(scores, 3)
    assert [(m["camera"], "gap" in m) for m in live] == [("yard", False)] * 3
    with api.websocket(f"scores?camera=yard&after={live[0]['seq']}") as scores:
        assert receive(scores, 2) == live[1:]

    with api.websocket("scores?camera=yard") as scores:
        flood = [score(at(s), "door") for s in range(RECENT_SCORES)]
        api.bus.streams.put_scores([*flood, score(at(8)), score(at(9))])
        receive(scores, 2)
    with api.websocket(f"scores?camera=yard&after={live[2]['seq']}") as scores:
        assert [message.get("gap") for message in receive(scores, 2)] == [True, None]
    assert api.metric("websocket_messages_dropped_total", stream="scores") == 2


def test_a_client_that_never_reads_is_cut_off_and_delays_nobody(api, monkeypatch):
    monkeypatch.setattr(sockets, "SEND_TIMEOUT_S", 0.5)
    narrow = socket.socket()
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    narrow.connect(("127.0.0.1", api.port))
    options = {"sock": narrow, "max_queue": 1, "compression": None, "close_timeout": 0.1}

    with api.websocket("scores", **options), api.websocket("alerts") as alerts:
        api.bus.streams.put_scores([score(at(s), reason="x" * 100_000) for s in range(200)])
        api.commit(event("a"))
        assert receive(alerts)[0]["id"] == "a"
        wait_for(
            lambda: api.metric("websocket_clients_dropped_total", stream="scores", cause="stalled")
        )
        assert api.metric("websocket_clients", stream="scores") == 0


def test_clients_past_the_limit_and_bad_positions_are_refused(api, monkeypatch):
    for after in ("-1", "x", "9" * 30):
        with pytest.raises(InvalidStatus, match="422"):
            api.websocket(f"alerts?after={after}")

    monkeypatch.setattr(sockets, "MAX_CLIENTS", 1)
    with api.websocket("alerts"), pytest.raises(InvalidStatus, match="429"):
        api.websocket("scores")
    assert api.metric("websocket_clients_dropped_total", stream="scores", cause="limit") == 1
