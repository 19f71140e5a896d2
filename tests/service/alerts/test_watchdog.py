"""The watchdog over a real record and bus, stepped through simulated time."""

import random
from datetime import timedelta

import pytest
from prometheus_client import CollectorRegistry

from oddframe.service.alerts.health import HealthTracker
from oddframe.service.alerts.recorder import AlertRecorder
from oddframe.service.alerts.watchdog import Watchdog, is_back
from oddframe.service.bus.base import BusError
from oddframe.service.bus.messages import DetectorReport, InferenceReport, IngestReport
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.database import Database, StoreError
from oddframe.service.store.window import Window
from support.api import Clock, ClockedBus, event, running_api
from support.arming import guarded
from support.programs import wait_for


class Site:
    def __init__(self, data_dir):
        self.clock = Clock()
        self.bus = ClockedBus(self.clock)
        self.database = Database(data_dir)
        self.store = AlertStore(self.database)
        self.disk_works, self.store.record = True, self.record
        self.start()

    def start(self, cameras=("yard",)):
        self.health = HealthTracker(self.clock.timing(), lambda camera: "")
        recorder = AlertRecorder(self.bus, self.store, self.health, CollectorRegistry())
        self.watchdog = Watchdog(self.bus, lambda: cameras, self.health, self.store, recorder)

    def record(self, events):
        if not self.disk_works:
            raise StoreError("disk I/O error")
        return AlertStore.record(self.store, events)

    def run(
        self,
        seconds,
        ingest="online",
        inference="running",
        score_age_s=0,
        bus=True,
        claims=(),
        rules=None,
        **reported,
    ):
        """None is a worker that is dead, or no scores."""
        for _ in range(seconds):
            self.clock.now_s += 1
            if ingest:
                detail = "" if ingest == "online" else "connection refused"
                report = IngestReport(camera="yard", status=ingest, detail=detail, **reported)
                self.bus.streams.put_reports([report])
            if inference:
                stage = DetectorReport(name="events", status=inference, detail="no backbone")
                report = InferenceReport(
                    camera="yard", detectors=[stage], open_alerts=claims, **rules or {}
                )
                self.bus.streams.put_reports([report])
            if bus and (ingest, inference) == ("online", "running") and score_age_s is not None:
                item = self.clock.score(score_age_s)
                second = {"start": item.end - timedelta(seconds=1)}
                self.health.hear_scores([item.model_copy(update=second)])
            if bus:
                self.watchdog.listen()
            else:
                with pytest.MonkeyPatch.context() as patch, pytest.raises(BusError):
                    patch.setattr(self.bus.streams, "reports", unreachable)
                    self.watchdog.listen()
            self.watchdog.check()
        return self.health.condition("yard")

    def alerts(self, kind="offline"):
        return self.store.page(Window(newest_first=False), kind=kind)[0]

    def states(self, kind="offline"):
        return [alert.state for alert in self.alerts(kind)]


def unreachable():
    raise BusError("connection refused")


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    site.database.close()


def test_a_camera_that_was_just_added_blames_nothing(site):
    condition = site.run(1, ingest=None, inference=None)

    assert condition.status == "connecting"
    assert condition.detail.startswith("waiting")


BLINDNESS = [
    ({"ingest": "offline"}, "connection refused"),
    ({"ingest": "connecting"}, "connection refused"),
    ({"ingest": None}, "ingest role"),
    ({"bus": False}, "Redis"),
    ({"inference": None}, "inference role is running"),
    ({"inference": "unavailable"}, "no backbone"),
    ({"score_age_s": None}, "no fresh score"),
]


@pytest.mark.parametrize(("fault", "detail"), BLINDNESS)
def test_each_kind_of_blindness_is_one_alert_until_recovery(site, fault, detail):
    assert site.run(5).status == "online"

    site.run(20, **fault)
    assert site.states() == ["open"]
    blind = site.run(100, **fault)
    assert (blind.status, blind.scores) == ("offline", ())
    assert detail in blind.detail
    assert detail in site.alerts()[0].reason

    assert site.run(6).status == "online"
    [alert] = site.alerts()
    assert alert.state == "closed"
    assert 100 <= (alert.end - alert.start).total_seconds() <= 121


@pytest.mark.parametrize("fault", [fault for fault, _ in BLINDNESS[1:]])
def test_a_slow_start_is_no_alert_but_never_starting_is(site, fault):
    assert site.run(40, **fault).status == "connecting"
    assert site.states() == []

    assert site.run(10, **fault).status == "offline"
    assert site.states() == ["open"]


def test_a_backbone_may_take_minutes_to_load_but_not_for_ever(site):
    assert site.run(600, inference="loading").status == "connecting"
    assert site.run(310, inference="loading").status == "offline"


def test_a_score_from_a_clock_that_runs_ahead_still_goes_stale(site):
    site.run(1, score_age_s=-3600)

    assert site.run(16, score_age_s=None).status == "offline"


def test_a_stuck_watchdog_leaves_no_camera_online(site):
    site.run(5)
    site.clock.now_s += 6

    assert site.health.condition("yard").status == "offline"


def test_rare_blips_raise_nothing_but_frequent_ones_add_up(site):
    for pause_s in (70, 70, 70, 70):
        site.run(1, ingest="offline")
        site.run(pause_s)
    assert site.states() == []

    for _ in range(3):
        site.run(2)
        site.run(1, ingest="offline")
    assert site.states() == ["open"]


@pytest.mark.parametrize("longest_s", [4, 20, 100, 400])
def test_an_hour_of_flapping_is_a_few_alerts_even_across_restarts(site, longest_s):
    rng = random.Random(longest_s)
    while site.clock.now_s < 3600:
        site.run(rng.randint(1, longest_s))
        if rng.random() < 0.2:
            site.start()
        site.run(rng.randint(4, 8), ingest="offline")
        assert site.states().count("open") == 1

    assert len(site.alerts()) <= 5
    site.run(960)
    assert "open" not in site.states()


def test_a_restart_neither_doubles_an_open_alert_nor_hides_it(site):
    site.run(5, ingest="offline")
    site.start()

    assert site.run(5, ingest="connecting").status == "offline"
    site.run(60, ingest="offline")
    assert site.states() == ["open"]
    site.run(6)
    assert site.states() == ["closed"]


def test_a_camera_taken_out_of_the_config_has_its_alert_closed(site):
    site.run(5, ingest="offline")
    site.start(cameras=())
    site.run(100, ingest=None, inference=None)

    assert site.states() == ["closed"]
    assert "removed" in site.alerts()[0].reason


def test_a_camera_that_takes_an_offline_ones_id_gets_an_alert_of_its_own(tmp_path, monkeypatch):
    # No check sees the id missing, as when one request follows the other at once.
    monkeypatch.setattr(
        CameraRegistry, "ids", lambda cameras: ["yard"] if cameras.records() else []
    )
    with running_api(tmp_path) as api:

        def later():
            api.clock.now_s += 1
            return sorted((a["camera"], a["state"]) for a in api.get("/api/v1/alerts")["items"])

        camera = {"id": "yard", "url": "rtsp://yard.invalid/"}
        api.http.post("/api/v1/cameras", json=camera).raise_for_status()
        wait_for(lambda: later() == [("yard", "open")])
        api.http.delete("/api/v1/cameras/yard").raise_for_status()
        api.http.post("/api/v1/cameras", json=camera).raise_for_status()

        wait_for(lambda: later() == [("yard", "open"), ("yard~1", "closed")])
        [old] = api.get("/api/v1/alerts", camera="yard~1")["items"]
        assert "the camera was removed" in old["reason"]


def test_an_alert_that_could_not_be_recorded_is_raised_later(site):
    site.disk_works = False
    with pytest.raises(StoreError):
        site.run(5, ingest="offline")
    site.disk_works = True
    site.run(3, ingest="offline")

    assert site.states() == ["open"]


@pytest.mark.parametrize("kind", ["anomaly", "tamper"])
@pytest.mark.parametrize(("inference", "limit_s"), [("running", 14), (None, 59)])
def test_a_dead_workers_alert_is_closed(site, kind, inference, limit_s):
    site.store.record([event("a", kind=kind)])

    site.run(limit_s, inference=inference)
    assert site.states(kind) == ["open"]
    site.run(2, inference=inference)
    assert site.states(kind) == ["closed"]
    assert "worker stopped" in site.store.get("a").reason


def test_a_live_workers_alert_outlasts_old_reports_and_a_long_outage_of_the_bus(site):
    site.run(30)
    site.store.record([event("a")])
    site.run(30, inference=None)
    site.run(100, claims=["a"])
    site.run(300, inference=None, bus=False)
    site.run(20, inference=None)
    site.run(100, claims=["a"])

    assert site.states("anomaly") == ["open"]


@pytest.mark.parametrize("away", [{"ingest": "connecting"}, {"score_age_s": None}])
@pytest.mark.parametrize(("away_s", "back_s"), [(6, 7), (1, 2), (9, 4), (13, 27), (4, 9)])
def test_a_camera_scored_under_70_percent_has_one_alert_within_a_minute(site, away, away_s, back_s):
    site.run(100)
    for second in range(900):
        site.run(1, **(away if second % (away_s + back_s) < away_s else {}))
        assert second < 59 or site.states() == ["open"]

    [alert] = site.alerts()
    truth = away_s / (away_s + back_s)
    assert int(alert.reason.partition("% of the last 50 s")[0]) / 100 == pytest.approx(
        truth, abs=0.2
    )
    assert site.run(70).scored_share == 1
    assert site.states() == ["closed"]


@pytest.mark.parametrize("online_s", [2, 100])
def test_one_short_reconnect_raises_nothing(site, online_s):
    site.run(20, ingest="connecting")
    site.run(online_s)
    site.run(12, ingest="connecting")
    site.run(100)

    assert site.states() == []


def test_a_flapping_camera_that_dies_has_an_offline_alert_of_its_own(site):
    for _ in range(5):
        site.run(7)
        site.run(6, ingest="connecting")
    site.run(60, ingest="offline")

    alerts = {alert.label: alert for alert in site.alerts()}
    assert len(site.alerts()) == 2
    assert alerts["camera partly unwatched"].state == "closed"
    offline = alerts["camera offline"]
    assert (offline.state, offline.reason) == ("open", "connection refused")


def test_an_outage_that_has_ended_is_not_raised_again_for_its_share(site):
    site.run(60)
    site.run(40, ingest="offline")

    assert site.run(10).scored_share == 0.2
    site.run(100)
    assert site.states() == ["closed"]


def test_the_wait_for_a_first_keyframe_raises_nothing(site):
    assert site.run(80, ingest="connecting", awaiting_keyframe=True).status == "connecting"
    site.run(5, score_age_s=None)

    assert (site.run(100).status, site.states()) == ("online", [])


@pytest.mark.parametrize("step_s", [20, 3600, -3600, 56 * 365 * 86_400, -56 * 365 * 86_400])
def test_a_step_of_one_machines_clock_raises_nothing_and_hides_nothing(site, step_s):
    site.run(60)
    for behind_s in (step_s, 0):
        assert {site.run(1, score_age_s=behind_s).status for _ in range(100)} == {"online"}
    assert site.states() == []

    site.run(30, score_age_s=step_s)
    site.run(20, score_age_s=None)
    assert site.states() == ["open"]


def test_a_backlog_of_old_scores_does_not_make_a_camera_look_well(site):
    site.run(60, score_age_s=None)

    assert {site.run(1, score_age_s=age_s).status for age_s in range(900, 60, -60)} == {"offline"}


@pytest.mark.parametrize("step_s", [-3600, 40 * 86_400])
def test_an_outage_across_a_step_of_the_clock_keeps_its_length(site, step_s):
    site.run(5)
    site.run(30, ingest="offline")
    site.clock._started_s += step_s
    site.run(30, ingest="offline")
    site.run(10)

    [alert] = site.alerts()
    assert (alert.end - alert.start).total_seconds() == pytest.approx(60, abs=2)


LOADING = {"rules_problem": "the object detector is loading", "rules_loading": True}
BROKEN = {"rules_problem": "there is no object detector"}


def test_rules_that_cannot_run_are_one_alert_through_retries_outages_and_a_restart(tmp_path):
    site = Site(tmp_path)
    loading = site.run(100, rules=LOADING)
    assert (loading.status, site.alerts()) == ("online", [])
    assert "is loading" in loading.detail

    broken = site.run(5, rules=BROKEN)
    assert (broken.status, len(broken.scores)) == ("degraded", 1)
    assert site.run(30, rules=LOADING).status == "degraded"
    site.run(20, ingest="offline")
    site.start()
    site.run(70, rules=BROKEN)
    assert {alert.label: alert.state for alert in site.alerts()} == {
        "rules not running": "open",
        "camera offline": "closed",
    }
    assert len(site.alerts()) == 2

    assert site.run(20).status == "online"
    assert all(map(is_back, site.alerts()))


def test_rules_that_never_finish_loading_alert(tmp_path):
    site = Site(tmp_path)
    site.run(130, rules=LOADING)
    [alert] = site.alerts()
    assert alert.reason == "its rules cannot run: the object detector is loading"

    site.start(cameras=())
    site.run(1)
    assert [(each.state, is_back(each)) for each in site.alerts()] == [("closed", False)]


def test_a_degraded_camera_says_so_everywhere(tmp_path):
    with running_api(tmp_path, cameras=guarded()) as api:
        for id in guarded():
            report = InferenceReport(camera=id, detectors=(), **BROKEN if id == "yard" else {})
            api.bus.streams.put_reports([IngestReport(camera=id, status="online"), report])
            api.bus.streams.put_scores([api.clock.score(camera=id)])
        wait_for(lambda: api.metric("camera_degraded", camera="yard"))

        tile = api.get("/api/v1/wall")["items"][0]
        assert (tile["id"], tile["status"], tile["scores_stale"]) == ("yard", "degraded", False)
        assert api.metric("camera_online", camera="yard") == 0
        assert f"camera yard: {tile['detail']}" in api.get("/readyz")["problems"]
