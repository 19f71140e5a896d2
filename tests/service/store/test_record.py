import errno
import json
import os
import random
from contextlib import closing
from dataclasses import replace

import pytest

from oddframe.service.runtime.clock import Expiry
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.database import Database
from oddframe.service.store.scores import ScoreStore
from oddframe.service.store.window import Window, to_us
from support.api import at, event, score


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path)) as database:
        yield database


def walk(page, **window):
    items, after = page(Window(**window))
    while after:
        more, after = page(Window(after=after, **window))
        assert more
        items += more
    return items


def test_any_order_or_repetition_of_events_opens_once_and_closes_once(database):
    store, rng = AlertStore(database), random.Random(1)
    ids = [f"a{number}" for number in range(60)]
    events = [
        event(id, revision, closed=revision == 3, peak=revision / 4, jpeg=jpeg)
        for id in ids
        for revision, jpeg in enumerate([b"first", None, None, None])
    ] * 2
    rng.shuffle(events)

    log = [news for at in range(0, len(events), 40) for news in store.record(events[at : at + 40])]

    assert [message.seq for message in log] == list(range(1, len(log) + 1))
    assert [json.loads(text)["id"] for text in store.tail(5)[0]] == [m.id for m in log[5:205]]
    for id in ids:
        own = [message for message in log if message.id == id]
        assert [m.type for m in own] == ["opened", *["updated"] * (len(own) - 2), "closed"]
        assert [m.revision for m in own] == sorted({m.revision for m in own})
        assert (store.get(id).state, store.get(id).peak) == ("closed", 0.75)
        assert store.snapshot(id) == b"first"
    assert store.record(events) == []


def test_a_higher_revision_does_not_reopen_and_an_old_picture_does_not_return(database):
    store = AlertStore(database)
    store.record([event("a", 1, jpeg=b"better"), event("a", 2, closed=True)])

    assert store.record([event("a", 0, jpeg=b"first"), event("a", 7)]) == []
    assert (store.get("a").state, store.snapshot("a")) == ("closed", b"better")


def test_an_id_is_never_a_path(database, tmp_path):
    store = AlertStore(database)
    store.record([event("../../outside", jpeg=b"picture")])

    assert [str(p.relative_to(tmp_path)) for p in tmp_path.rglob("*.jpg")] == ["snapshots/0/1.jpg"]


def test_a_failed_write_costs_the_oldest_picture_or_the_new_one_but_never_the_alert(
    database, monkeypatch
):
    store, failures = AlertStore(database), []

    def fsync(descriptor):
        if failures:
            raise failures.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    store.record([event(id, jpeg=b"picture", start=at(s)) for id, s in [("b", 2), ("a", 1)]])
    failures += [OSError(errno.ENOSPC, "full")]
    store.record([event("c", jpeg=b"picture", start=at(3))])
    failures += [OSError(errno.EACCES, "denied")]
    [news] = store.record([event("d", jpeg=b"picture", start=at(4))])

    assert (news.type, news.snapshot_url) == ("opened", None)
    statuses = [store.get(id).snapshot_status for id in "abcd"]
    assert statuses == ["stored", "deleted", "stored", "failed"]
    assert len(list(database.path.parent.glob("snapshots/*/*"))) == 2


def test_pages_of_alerts_equal_a_plain_filter(database):
    store, rng = AlertStore(database), random.Random(2)
    events = [
        event(
            f"a{number}",
            closed=rng.random() < 0.5,
            camera=rng.choice("xy"),
            kind=rng.choice(["anomaly", "offline"]),
            start=at(rng.randrange(10)),
        )
        for number in range(80)
    ]
    store.record(events)
    for _ in range(60):
        choices = {"camera": "xy", "kind": ["anomaly", "offline"], "state": ["open", "closed"]}
        equal = {key: rng.choice(each) for key, each in choices.items() if rng.random() < 0.5}
        since, until, newest = at(rng.randrange(5)), at(rng.randrange(4, 12)), rng.random() < 0.5
        expected = [
            alert.id
            for alert in (each.alert for each in events)
            if since <= alert.start < until and equal.items() <= dict(alert).items()
        ]

        found = walk(
            lambda window, equal=equal: store.page(window, **equal),
            limit=rng.randrange(1, 9),
            since=since,
            until=until,
            newest_first=newest,
        )

        assert [alert.id for alert in found] == (expected[::-1] if newest else expected)


@pytest.mark.parametrize("newest_first", [True, False])
@pytest.mark.parametrize("limit", [1, 2, 7, 60, 61])
def test_pages_of_scores_hold_each_score_once(database, limit, newest_first):
    store = ScoreStore(database)
    scores = [
        score(at(second + 0.000001), detector=name, score=1 - 1e-12 * second, label=name.upper())
        for second in range(20)
        for name in ("scene", "events", "prompts")
    ]
    store.add([*scores, score(at(3), camera="other")])
    store.add(scores)

    found = walk(lambda w: store.page("yard", None, w), limit=limit, newest_first=newest_first)

    assert [s.start for s in found] == sorted((s.start for s in scores), reverse=newest_first)
    expected = {s.model_dump_json(exclude={"boxes", "reason", "overloaded"}) for s in scores}
    assert {s.model_dump_json() for s in found} == expected


def test_pruning_takes_small_steps_and_only_what_is_old(database):
    store = ScoreStore(database)
    store.add([score(at(s)) for s in range(30)] + [score(at(s), "gone") for s in range(5)])

    steps = [store.prune(Expiry(at(20).timestamp()), max_rows=10) for _ in range(4)]

    assert steps == [10, 10, 5, 0]
    kept, _ = store.page("yard", None, Window(newest_first=False))
    assert [s.start for s in kept] == [at(s) for s in range(20, 30)]
    assert not store.knows("gone")


def test_a_page_takes_the_same_work_at_any_depth_and_with_any_filter(database):
    """Counts SQLite's instructions, which a loaded machine does not change."""
    alerts, scores, rows = AlertStore(database), ScoreStore(database), 60_000
    scores.add([score(at(0)), score(at(0), detector="rare")])
    count = f"WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})"
    start = f"{to_us(at(0))} + i * 1000000"

    def fill(db):
        db.execute(
            f"{count} INSERT INTO alerts (id, camera, kind, state, start_us, snapshot, body) "
            f"SELECT i, 'yard', 'anomaly', 'closed', {start}, 'none', ? FROM n",
            [event("a").alert.model_dump_json()],
        )
        db.execute(
            f"{count} INSERT INTO scores SELECT (SELECT id FROM series WHERE detector = 'scene'), "
            f"{start}, 1, 0.1, 0.5, 0, 0, 1, 0 FROM n"
        )

    database.write(fill)
    work = []
    with database.read() as reader:
        reader.set_progress_handler(lambda: work.append(1), 100)

    def instructions(*windows):
        work.clear()
        for window in windows:
            for camera in (None, "yard", "nobody"):
                for kind in (None, "anomaly", "tamper"):
                    for state in (None, "open", "closed"):
                        alerts.page(window, camera, kind, state)
                for review in (None, "pending", "suppressed"):
                    alerts.page(window, camera, review=review, among=("door", "yard", "zoo"))
                    alerts.page(window, camera, review=review)
            for detector in (None, "scene", "rare", "nothing"):
                scores.page("yard", detector, window)
        alerts.open()
        return len(work) * 100

    middle = (to_us(at(rows / 2)), rows // 2)
    deep = [Window(10, after=middle, newest_first=newest) for newest in (True, False)]
    assert 0 < instructions(Window(10), *deep) < rows
    # A filter by time also reads the list of blocks. One scan of the rows would cost more.
    for window in deep:
        assert instructions(replace(window, since=at(0), until=at(rows))) < rows
    assert instructions(Window(10, since=at(rows / 2), until=at(rows / 2 + 5))) < 3 * rows
