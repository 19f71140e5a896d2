"""What /healthz and /readyz say of the process's threads, its database and its clock."""

import sqlite3

import pytest

from oddframe.service.bus.base import BusError
from support.api import event, running_api
from support.programs import wait_for


@pytest.fixture
def api(tmp_path):
    with running_api(tmp_path) as api:
        yield api


def failing(error):
    def fail(*_):
        raise error

    return fail


def statuses(api):
    return [api.ask("GET", path).status_code for path in ("/healthz", "/readyz")]


def test_a_broken_thread_fails_both_until_it_works_again(api, monkeypatch):
    monkeypatch.setattr(api.bus.streams, "take_scores", failing(RuntimeError("secret")))
    wait_for(lambda: statuses(api) == [503, 503], 10)
    assert "cannot take scores: see the log" in api.ask("GET", "/healthz").json()["problems"]

    monkeypatch.undo()
    wait_for(lambda: statuses(api) == [200, 200])


def test_an_outage_of_the_bus_asks_for_no_restart(api, monkeypatch):
    monkeypatch.setattr(api.bus.streams, "take_events", failing(BusError("Redis cannot be used")))

    wait_for(lambda: statuses(api) == [200, 503])


def test_a_database_that_cannot_store_alerts_fails_both(api, tmp_path):
    db = sqlite3.connect(tmp_path / "oddframe.db", isolation_level=None, timeout=30)
    db.execute("CREATE TRIGGER no BEFORE INSERT ON alerts BEGIN SELECT raise(FAIL, 'no'); END")
    api.bus.streams.put_event(event("a"))
    wait_for(lambda: statuses(api) == [503, 503], 15)
    assert api.ask("GET", "/healthz?storage=false").status_code == 200

    db.execute("DROP TRIGGER no")
    db.close()
    wait_for(lambda: statuses(api) == [200, 200])
    assert api.get("/api/v1/alerts/a")


def test_a_step_of_the_clock_is_shown_and_fails_nothing(api, monkeypatch):
    from oddframe.service.runtime.clock import Clock

    wall = [1e9]
    clock = Clock(lambda: wall[0], lambda: 0.0)
    monkeypatch.setattr("oddframe.service.api.process_routes.CLOCK", clock)
    assert api.metric("clock_stepped") == 0
    wall[0] -= 7200

    assert any("set back by 2 hours" in problem for problem in api.get("/readyz")["problems"])
    assert api.metric("clock_stepped") == 1
