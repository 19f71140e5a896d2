"""The record under a clock that is wrong, or is set."""

import random
import time
from contextlib import closing

import pytest

from oddframe.service.access.tokens import SessionRegistry, TokenRegistry
from oddframe.service.config.settings import Settings
from oddframe.service.runtime.clock import BELIEVED_AFTER_S, CLOCK
from oddframe.service.search.index import SearchIndex
from oddframe.service.store import audit
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.database import Database
from oddframe.service.store.retention import Retention, keep_periods, resume_periods
from oddframe.service.store.scores import ROW_BYTES, ScoreStore
from oddframe.service.store.window import Window, from_us
from support.api import event, score
from support.machine_clock import DAY_S, HOUR_S, Machine
from support.search import sighting

YEAR_S = 365 * DAY_S


class Site:
    def __init__(self, folder, monkeypatch):
        self.machine, self._monkeypatch = Machine(time.time()), monkeypatch
        self.database, self._folder = Database(folder), folder
        self.alerts, self.scores = AlertStore(self.database), ScoreStore(self.database)
        self.boot()

    def boot(self):
        self.machine.boot(self._monkeypatch)
        resume_periods(self.database)
        self.archive = SearchIndex(self._folder / "search", 7 * DAY_S, 1e9)
        self.sessions = SessionRegistry(self.database, TokenRegistry(self.database), "root")

    def set_clock(self, wall_s, *, restart=False):
        keep_periods(self.database)
        self.machine.wall_s = wall_s
        return self.boot() if restart else CLOCK.now()

    def add(self, id):
        opened = event(id, jpeg=b"picture", start=CLOCK.utc())
        closed = opened.alert.model_copy(update={"state": "closed", "end": CLOCK.utc()})
        self.alerts.record([opened, opened.model_copy(update={"alert": closed})])
        self.scores.add([score(CLOCK.utc(), label=id)])
        self.archive.add([sighting(0, first_us=round(CLOCK.now() * 1e6))])
        self.machine.wait(10)

    def kept(self, **limits):
        """How many alerts, pictures, scores and clips of search are left."""
        settings = Settings(alert_retention_days=35, **limits)
        list(Retention(settings, self.database, self.alerts.snapshots.media, self.scores).steps())
        self.scores.prune(CLOCK.expiry(7 * DAY_S))
        self.archive.prune()
        return {
            len(self.alerts.page(Window())[0]),
            len(list(self._folder.glob("snapshots/*/*"))),
            len(self.scores.page("yard", None, Window())[0]),
            sum(segment.count for segment in self.archive.segments),
        }


@pytest.fixture
def site(tmp_path, monkeypatch):
    made = Site(tmp_path, monkeypatch)
    with closing(made.database):
        yield made


@pytest.mark.parametrize("restarts", [(False, False), (True, False), (False, True), (True, True)])
@pytest.mark.parametrize("wrong", ["40 days ahead", "1970"])
def test_a_wrong_clock_deletes_nothing_and_all_still_expires_in_the_end(site, wrong, restarts):
    site.add("before")
    right_s = site.machine.wall_s
    site.set_clock(0 if wrong == "1970" else right_s + 40 * DAY_S, restart=restarts[0])
    assert "system clock" in CLOCK.problem
    site.add("during")
    assert site.kept() == {2}
    site.set_clock(right_s + 10, restart=restarts[1])
    site.add("after")

    for _ in range(3):
        assert site.kept() == {3}
        site.machine.wait(DAY_S)
    site.machine.wait(80 * DAY_S)
    assert site.kept() == {0}


@pytest.mark.parametrize("has_periods", [True, False])
def test_after_40_days_off_old_data_expires_in_a_while(site, has_periods):
    site.add("a")
    keep_periods(site.database)
    if not has_periods:
        site.database.write(lambda db: db.execute("DELETE FROM clock"))
    site.machine.wait(40 * DAY_S)
    site.boot()

    assert "40 days later" in CLOCK.problem
    assert site.kept() == {1}
    site.machine.wait(BELIEVED_AFTER_S + 1)
    assert site.kept() == {0}


@pytest.mark.parametrize("back_s", [HOUR_S, YEAR_S])
def test_what_came_first_makes_room_first(site, back_s):
    site.add("first")
    site.machine.wait(600)
    site.set_clock(site.machine.wall_s - back_s)
    site.add("second")

    site.kept(media_max_gb=8e-9, score_max_gb=1.5 * ROW_BYTES / 1e9)

    assert [site.alerts.snapshot(id) for id in ("first", "second")] == [None, b"picture"]
    assert [each.label for each in site.scores.page("yard", None, Window())[0]] == ["second"]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("step_s", [-YEAR_S, -15 * DAY_S, -HOUR_S, 40 * DAY_S])
def test_a_step_neither_revives_a_session_nor_ends_one(site, step_s, restart):
    old, _ = site.sessions.begin(b"", "http://a")
    site.machine.wait(14 * DAY_S + 60)
    young, _ = site.sessions.begin(b"", "http://a")
    site.sessions.end_old()

    site.set_clock(site.machine.wall_s + step_s, restart=restart)
    later, _ = site.sessions.begin(b"", "http://a")
    site.sessions.end_old()

    assert [site.sessions.find(each.digest) for each in (old, young, later)] == [None, young, later]
    site.machine.wait(14 * DAY_S + 2 * HOUR_S)
    assert not site.sessions.find(young.digest)
    assert not site.sessions.find(later.digest)


def test_pages_of_the_audit_log_equal_a_plain_filter_however_the_clock_was_set(site):
    rng, first_s, times = random.Random(3), site.machine.wall_s, []

    def fill(db):
        for number in range(6000):
            if number % 1700 == 0:
                site.machine.wall_s = first_s + rng.choice((-YEAR_S, -900, 0, YEAR_S))
            site.machine.wait(1)
            audit.record(db, "root", "set", str(number))
        times.extend(from_us(us) for (us,) in db.execute("SELECT start_us FROM audit"))

    site.database.write(fill)
    for _ in range(12):
        since, until = sorted(rng.sample(sorted({*times[::50]}), 2))
        newest, found, after = rng.random() < 0.5, [], None
        with site.database.read() as db:
            while after or not found:
                page, after = audit.entries(
                    db, Window(700, since, until, after, newest), None, None
                )
                found += (int(each.subject) for each in page)
                assert page

        expected = [number for number, at in enumerate(times) if since <= at < until]
        assert found == (expected[::-1] if newest else expected)
