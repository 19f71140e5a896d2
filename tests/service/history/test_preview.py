from contextlib import closing

import numpy as np
import pytest

from oddframe.models.alerting import thresholds
from oddframe.models.alerting.peaks import PeakHistogram
from oddframe.models.alerting.thresholds import ScoreJudge, Thresholds
from oddframe.models.detectors.base import Score
from oddframe.models.detectors.catalogue import find_detector
from oddframe.models.video.clip import Span
from oddframe.service.config.camera import Camera
from oddframe.service.history import preview
from oddframe.service.history.preview import Previews
from oddframe.service.inference.events import score_item
from oddframe.service.store.database import Database
from oddframe.service.store.scores import ScoreStore
from support.api import NOON, at, event, running_api, score

HOUR_S = 3600.0
NOON_S = NOON.timestamp()


def lived(seed, hours, per_day, fixed, changed_s=0.0, before=None):
    """The scores of a noisy camera as inference judges them, and when its alerts began."""
    chance = np.random.default_rng(seed)
    alerting = ScoreJudge(Thresholds(before or per_day, fixed))
    for name in ("scene", "events"):
        alerting.thresholds.add(name, find_detector(name, ()).bounds, PeakHistogram())
    items, began_s, drift, second = [], [], np.zeros(2), 0.0
    while (second := second + 1.6) < hours * HOUR_S:
        if second >= changed_s:
            alerting.thresholds.configure(per_day, fixed)
        if chance.random() < 0.001:
            second += 40
            alerting.incidents.close()
        drift = 0.7 * drift + chance.normal(0, 0.4, 2)
        span = Span(NOON_S + second, NOON_S + second + 1.6)
        moved, seen = (1 / (1 + np.exp(1.5 - drift))).tolist()
        # Like the real one, `scene` scores each quarter of a clip.
        steps = zip(
            span.start_s + np.arange(4) * 0.4, chance.uniform(0.8, 1, 4) * moved, strict=True
        )
        said = [
            ("scene", Score(Span(start_s, start_s + 0.4), value, 0.5, "", learning=second < 60))
            for start_s, value in steps
        ]
        said.append(("events", Score(span, seen, 0.5, "")))
        judged, changes = alerting.push(said, span.end_s)
        began_s += [each.incident.start_s - NOON_S for each in changes if each.type == "opened"]
        items += [score_item("yard", name, each) for name, each in judged]
    return items, began_s


def replayed(folder, items, hours, **settings):
    with closing(Database(folder)) as database:
        ScoreStore(database).add(items)
        camera = Camera(id="yard", url="demo:", **settings)
        found = Previews(database).of(camera, at(hours * HOUR_S))
    return found, [(alert.start - NOON).total_seconds() for alert in found.alerts]


def test_with_fixed_thresholds_the_replay_raises_exactly_what_inference_would(tmp_path):
    fixed = {"scene": 0.45, "events": 0.55}
    items, _ = lived(1, 1, 1.0, {})

    found, began_s = replayed(tmp_path, items, 1, thresholds=fixed)

    assert len(began_s) > 5
    assert began_s == pytest.approx(lived(1, 1, 1.0, fixed)[1], abs=1e-3)
    assert (found.thresholds, found.coverage) == (fixed, pytest.approx(1 / 24, rel=0.1))


def test_another_rate_gives_about_what_changing_it_then_would_have(tmp_path, monkeypatch):
    monkeypatch.setattr(preview, "DAY_S", HOUR_S)
    monkeypatch.setattr(thresholds, "_RISES_S", (600.0, HOUR_S))
    items, as_it_was = lived(0, 2, 1000.0, {})
    _, truth = lived(0, 2, 30.0, {}, changed_s=HOUR_S, before=1000.0)
    raised, expected = (sum(s >= HOUR_S for s in began) for began in (as_it_was, truth))

    found, _ = replayed(tmp_path, items, 2, false_alerts_per_day=30)

    assert expected < raised / 3
    assert abs(found.would_raise - expected) <= 1
    assert found.history_s == pytest.approx(HOUR_S, rel=0.05)


def test_the_route_sets_the_replay_beside_what_was_raised(tmp_path):
    with running_api(tmp_path, cameras={"yard": Camera(id="yard", url="demo:")}) as api:
        path, day = "/api/v1/cameras/yard/preview", {"until": at(900).isoformat()}
        empty = api.get(path, **day)
        assert (empty["coverage"], "nothing to replay" in empty["caveats"][0]) == (0, True)

        peaks = {10: 0.45, 100: 0.6, 200: 0.42}
        api.role.scores.add(
            [score(at(n * 1.6), score=peaks.get(n, 0.1)) for n in range(300)]
            + [score(at(400), detector="trial", score=0.9, shadow=True)]
            + [score(at(0), detector="own@1", score=0.6, threshold=0.65)]
        )
        api.commit(event("real", start=at(160)), event("other", kind="tamper"))

        for fixed, count in (("", 1), ("scene:0.4", 3), ("scene:0.7", 0)):
            found = api.get(path, thresholds=fixed, **day)
            assert (found["would_raise"], found["raised"]) == (count, 1)
        assert found["thresholds"] == {"scene": 0.7, "own@1": 0.65}
        assert api.get("/api/v1/cameras/yard/tuning")["overridden"] == []
        for wrong in ("0.4", "scene:nan", "scene:high", "sceen:0.4", "scene:2"):
            assert api.http.get(path, params={"thresholds": wrong}).status_code == 422
        assert api.http.get(path, params={"false_alerts_per_day": "nan"}).status_code == 422


def test_scores_from_before_a_reset_are_left_out(tmp_path):
    items = [score(at(second), score=0.9) for second in (-90_000, 0, 100)]

    found, began_s = replayed(tmp_path, items, 1, reset_at_s=at(50).timestamp())

    assert (began_s, found.history_s) == ([100], 0)
