import random
from contextlib import closing
from datetime import timedelta
from itertools import pairwise

import numpy as np
import pytest

from oddframe.service.config.camera import Camera
from oddframe.service.history.timeline import bucket_edges, timeline
from oddframe.service.runtime.clock import Expiry
from oddframe.service.store.database import MIGRATIONS, Database
from oddframe.service.store.scores import ScoreStore
from oddframe.service.store.window import to_us
from support.api import at, event, running_api, score


def some_scores(chance):
    scores, second = [], 0.0
    for _ in range(600):
        second += 1.6 + (chance.uniform(0, 200) if chance.random() < 0.02 else 0)
        values = {"score": chance.random(), "threshold": chance.choice([0.5, 0.7])}
        scores.append(score(at(second), learning=chance.random() < 0.3, **values))
    return scores


def nearest_to_alerting(scores, since, until, buckets):
    spans = [(to_us(each.start), to_us(each.end), each) for each in scores]
    edges = bucket_edges(to_us(since), to_us(until), buckets)
    even = np.linspace(to_us(since), to_us(until), buckets + 1)
    assert np.abs(edges - even).max() <= min(30e6, (even[1] - even[0]) / 2) + 1
    for low, high in pairwise(edges):
        inside = [each for start, end, each in spans if start < high and end > low]
        best = max(inside, key=lambda s: (not s.learning, s.score - s.threshold), default=None)
        yield (round(best.score, 4), best.threshold, best.learning) if best else (None,) * 3


@pytest.mark.parametrize("seed", range(2))
def test_every_zoom_agrees_with_reading_each_score(tmp_path, seed):
    chance = random.Random(seed)
    scores = some_scores(chance)
    with closing(Database(tmp_path)) as database:
        ScoreStore(database).add(chance.sample(scores, len(scores)) + scores[:9])
        for _ in range(40):
            since = chance.choice(scores).start - timedelta(seconds=chance.random())
            until = since + timedelta(seconds=2 ** chance.uniform(0, 13))
            if chance.random() < 0.2:
                since, until = at(0), at(2400)
            buckets = chance.choice([1, 7, 40])

            [found] = timeline(database, "yard", since, until, buckets).series

            expected = list(nearest_to_alerting(scores, since, until, buckets))
            assert list(zip(found.peak, found.threshold, found.muted, strict=True)) == expected


def test_peaks_are_made_for_older_databases_and_go_with_their_scores(tmp_path):
    with closing(Database(tmp_path, MIGRATIONS[:2])) as old:
        old.write(lambda db: db.execute("INSERT INTO series VALUES (1, 'yard', 'scene')"))
        rows = [(to_us(at(second)), value) for second, value in ((5, 0.2), (9, 0.4), (70, 0.3))]
        insert = "INSERT INTO scores VALUES (1, ?, 1600000, ?, 0.5, 0, 0, 1, 0)"
        old.write(lambda db: db.executemany(insert, rows))

    with closing(Database(tmp_path)) as database:
        assert timeline(database, "yard", at(0), at(120), 2).series[0].peak == [0.4, 0.3]
        ScoreStore(database).prune(Expiry(at(60).timestamp()))
        assert timeline(database, "yard", at(0), at(120), 2).series[0].peak == [None, 0.3]


def test_the_route_gives_the_alerts_that_overlap_and_refuses_nonsense(tmp_path):
    with running_api(tmp_path, cameras={"yard": Camera(id="yard", url="demo:")}) as api:
        api.commit(
            event("over", 1, closed=True),
            event("lasting", kind="tamper"),
            event("inside", start=at(30)),
            event("later", start=at(61)),
            event("elsewhere", camera="door", start=at(30)),
        )
        path, minute = "/api/v1/cameras/yard/timeline", {"since": at(20), "until": at(60)}
        minute = {key: time.isoformat() for key, time in minute.items()}

        found = api.get(path, buckets=8, **minute)

        assert [alert["id"] for alert in found["alerts"]] == ["lasting", "inside"]
        assert (found["bucket_s"], found["series"], found["more_alerts"]) == (5, [], False)
        for wrong in (
            {"since": minute["until"]},
            {"buckets": 1001},
            {"until": "9999-12-31T23:59:59-12:00"},
            {"since": "0001-01-01T00:00:00+12:00"},
        ):
            assert api.http.get(path, params=minute | wrong).status_code == 422


def test_coverage_agrees_with_adding_up_each_score_whatever_their_order(tmp_path):
    chance = random.Random(0)
    scores = some_scores(chance)
    late = chance.sample(scores, 30)
    spans = [(to_us(each.start), to_us(each.end)) for each in scores]
    with closing(Database(tmp_path)) as database:
        ScoreStore(database).add([each for each in scores if each not in late] + late)
        for length_s, buckets in ((2400, 1), (2400, 7), (2400, 100), (30, 40)):
            since, until = at(3.3), at(3.3 + length_s)

            [found] = timeline(database, "yard", since, until, buckets).series

            expected = [
                sum(max(0, min(end, high) - max(start, low)) for start, end in spans) / (high - low)
                for low, high in pairwise(bucket_edges(to_us(since), to_us(until), buckets))
            ]
            assert found.coverage == pytest.approx(expected, abs=1e-4)


def test_a_removed_camera_that_was_never_scored_has_an_empty_timeline(tmp_path):
    with running_api(tmp_path) as api:
        camera = {"id": "gate", "url": "rtsp://gate.invalid/"}
        api.http.post("/api/v1/cameras", json=camera).raise_for_status()
        api.http.delete("/api/v1/cameras/gate").raise_for_status()

        assert api.get("/api/v1/cameras/gate/timeline")["series"] == []
        assert api.http.get("/api/v1/cameras/other/timeline").status_code == 404
