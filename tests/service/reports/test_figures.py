import csv
import io
import json
import random
import statistics
import tarfile
from collections import defaultdict
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from typer.testing import CliRunner

from oddframe.models.core.errors import UserError
from oddframe.service.cameras.registry import CameraRegistry
from oddframe.service.cli.main import app
from oddframe.service.config.camera import Camera
from oddframe.service.config.settings import Settings
from oddframe.service.reports.building import build_report
from oddframe.service.runtime.clock import Expiry
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.cameras import CameraStore, ReplayRecord
from oddframe.service.store.database import MIGRATIONS, Database
from oddframe.service.store.retention import Retention
from oddframe.service.store.scores import ScoreStore
from oddframe.service.store.window import Window
from support.api import TOKENS, running_api, score
from support.data import DATA
from support.inference import HollowEngine, running
from support.inference import camera as defined
from support.reporting import raised, scored

RELEASED = DATA.parent / "released" / "36ee49f"
MAY = datetime(2026, 5, 1, tzinfo=UTC)
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path)) as database:
        yield database


def define(database, **cameras):
    known = {id: Camera(id=id, url="demo:", **fields) for id, fields in cameras.items()}
    return CameraRegistry(Settings(cameras=known), CameraStore(database), MAY.timestamp)


def days_of(database, now=MAY + 4 * DAY + timedelta(seconds=10)):
    [camera] = build_report(database, date(2026, 4, 20), date(2026, 5, 20), now).cameras
    return {day.day.day: day for day in camera.days}


@pytest.mark.parametrize("seed", range(3))
def test_the_figures_are_those_that_the_alerts_and_minutes_give(database, seed):
    """Berlin's 25 October has 25 hours, and Kathmandu's midnight is at a quarter past."""
    draw, first, minutes = random.Random(seed), datetime(2026, 10, 22, tzinfo=UTC), 6 * 1440
    zones = {"a": "Europe/Berlin", "b": "Asia/Kathmandu", "c": None}
    define(database, **{id: {"timezone": zone} for id, zone in zones.items()})
    good, shed = ({id: set() for id in zones} for _ in range(2))
    for id in zones:
        scored(database, first, 60, id, learning=True)
        for n in range(40):
            at, length = draw.randrange(1, minutes), draw.randrange(1, 500)
            flag = draw.choice(["", "", "", "learning", "shadow", "overloaded"])
            flags = {flag: True} if flag else {}
            scored(database, first + at * MINUTE, 60 * length, id, detector=f"d{n}", **flags)
            good[id] |= set(range(at, at + length)) if flag in ("", "overloaded") else set()
            shed[id] |= set(range(at, at + length)) if flag == "overloaded" else set()
        for n in range(60):
            kind = draw.choice(["anomaly"] * 4 + ["rule", "hours", "offline", "tamper"])
            fields = draw.choice(
                [
                    *({}, {"answered_s": draw.randrange(900)}, {"called_off": first.isoformat()}),
                    {"review": "suppressed", "suppressed_by": "x"},
                    {"review": "real", "answered_s": draw.randrange(900)},
                    {"review": "false_alarm", "answered_s": draw.randrange(900)},
                ]
            )
            start = first + (140 * n + draw.randrange(1, 60)) * MINUTE
            raised(
                database, f"{id}{n}", start, 60 * draw.randrange(80), camera=id, kind=kind, **fields
            )
    now = first + minutes * MINUTE + timedelta(seconds=10)
    report = build_report(database, date(2026, 10, 20), date(2026, 10, 31), now)

    assert [each.camera for each in report.cameras] == list(zones)
    for camera in report.cameras:
        zone = ZoneInfo(zones[camera.camera] or "UTC")
        alerts, _ = AlertStore(database).page(Window(limit=100), camera.camera)
        watched = good[camera.camera]
        for each in alerts:
            if each.kind == "tamper" and each.review != "false_alarm":
                watched -= set(range((each.start - first) // MINUTE, (each.end - first) // MINUTE))
        by_day = defaultdict(list)
        for minute in range(minutes):
            how = "overloaded" if minute in shed[camera.camera] else "watched"
            day = (first + minute * MINUTE).astimezone(zone).date()
            by_day[day].append(how if minute in watched else "missed")
        assert [day.day for day in camera.days] == list(by_day)
        for day in camera.days:
            own = [each for each in alerts if each.start.astimezone(zone).date() == day.day]
            check(day, own, by_day[day.day])
        check(camera, alerts, [each for day in by_day.values() for each in day])
    assert report.total.alerts == sum(each.alerts for each in report.cameras)
    assert max(day.expected_s for day in report.cameras[0].days) == 25 * 3600


def check(figures, alerts, minutes):
    seen = [each for each in alerts if each.kind not in ("offline", "tamper")]
    told = [each for each in seen if not each.suppressed_by and not each.called_off]
    false = [each for each in told if each.review == "false_alarm"]
    real = [each for each in told if each.review == "real"]
    waits = [(a.acknowledged.at - a.start).total_seconds() for a in told if a.acknowledged]
    days = (len(minutes) - minutes.count("missed")) / 1440
    rate = sum(each.kind == "anomaly" for each in false) / max(1, days)
    expected = {
        "alerts": len(told),
        "real": len(real),
        "false": len(false),
        "unjudged": sum(each.review == "pending" for each in told),
        "silenced": len(seen) - len(told),
        "offline": sum(each.kind == "offline" for each in alerts),
        "tamper": sum(each.kind == "tamper" for each in alerts),
        "false_share": len(false) / len(false + real) if false + real else None,
        "false_anomalies_per_day": rate if false + real else None,
        "unacknowledged": len(told) - len(waits),
        "acknowledge_median_s": statistics.median(waits) if waits else None,
        "acknowledge_longest_s": max(waits, default=None),
        "watched_share": minutes.count("watched") / len(minutes),
        "overloaded_s": 60 * minutes.count("overloaded"),
    }
    assert figures.model_dump(include=set(expected)) == pytest.approx(expected)


def test_time_watched_outlives_its_scores_and_a_stopped_service_counts_against_it(database):
    define(database, yard={})
    clips = [score(MAY + 12 * HOUR + n * timedelta(seconds=1.6)) for n in range(2250)]
    random.Random(0).shuffle(clips)
    for at in range(0, len(clips), 100):
        ScoreStore(database).add(clips[at : at + 150])
    assert database.rows("SELECT count(*) FROM scored_spans") == [(1,)]
    while ScoreStore(database).prune(Expiry((MAY + 9 * DAY).timestamp())):
        pass
    shares = {day: each.watched_share for day, each in days_of(database).items()}
    assert shares == {1: pytest.approx(1 / 12), 2: 0, 3: 0, 4: 0}


def test_an_overloaded_worker_does_not_count_as_watching(database, tmp_path):
    define(database, door={})
    with running(
        tmp_path, defined(detectors=["scene", "events"]), engine=HollowEngine(), shed_after_s=-60
    ) as rig:
        rig.feed(12)
        scores = rig.bus.streams.take_scores(0)
    # Every other clip is lost too.
    ScoreStore(database).add([each.model_copy(update={"learning": False}) for each in scores[8::2]])
    end = scores[-1].end
    total = build_report(database, end.date(), end.date(), end + timedelta(seconds=10)).total
    assert total.watched_share == 0 and total.overloaded_s > 0.9 * total.expected_s
    assert database.rows("SELECT count(*) FROM scored_spans") == [(1,)]


def test_a_camera_that_never_connected_and_one_whose_rules_do_not_run_are_not_watched(database):
    define(database, yard={})
    raised(database, "a", MAY, 86_400, kind="offline")
    scored(database, MAY + DAY, 3 * 86_400)
    raised(database, "b", MAY + DAY, 43_200, kind="offline", subject="rules")
    assert [each.watched_share for each in days_of(database).values()] == [0, 0.5, 1, 1]


def test_days_whose_alerts_were_deleted_are_not_known(database):
    define(database, yard={})
    scored(database, MAY, 4 * 86_400)
    for day in range(4):
        raised(database, f"a{day}", MAY + day * DAY + HOUR)
    database.write(lambda db: db.execute("UPDATE clips SET raised_s = 0"))
    media = AlertStore(database).snapshots.media
    retention = Retention(Settings(), database, media, ScoreStore(database))
    expiry = Expiry((MAY + 2 * DAY).timestamp())
    database.write(lambda db: retention._expire_alerts(expiry, db))
    assert [(d.alerts, d.watched_share, d.complete) for d in days_of(database).values()] == [
        *((None, None, False), (None, 1, False), (1, 1, True), (1, 1, True))
    ]


def test_an_upgrade_keeps_what_its_scores_show_and_does_not_guess_the_rest(tmp_path):
    earlier = next(n for n, script in enumerate(MIGRATIONS) if "scored_spans" in script)
    with closing(Database(tmp_path, MIGRATIONS[:earlier])) as old:
        define(old, yard={})
        raised(old, "a", MAY + HOUR)
        old.write(lambda db: db.execute("INSERT INTO series VALUES (1, 'yard', 'scene')"))
        start_us, hour_us = int((MAY + 2 * DAY).timestamp()) * 10**6, 3600 * 10**6
        rows = [(start_us + n * hour_us, hour_us, n == 2) for n in (0, 1, 2, 3, 4, 9, 10)]
        insert = "INSERT INTO scores VALUES (1, ?, ?, 0, 1, 0, ?, 0, 0)"
        old.write(lambda db: db.executemany(insert, rows))
    with closing(Database(tmp_path)) as database:
        days = [(each.alerts, each.watched_share) for each in days_of(database).values()]
    assert days == [(1, None), (0, None), (0, 0.25), (0, 0)]


@pytest.mark.skipif(not RELEASED.is_dir(), reason="needs released/36ee49f, beside FOOTAGE_DIR")
def test_the_released_database_is_reported_after_its_upgrade(tmp_path):
    """It has 105.6 s and 102.4 s of scores that could alert, and an alert on each camera."""
    with tarfile.open(RELEASED / "backup.tar") as tar:
        (tmp_path / "oddframe.db").write_bytes(tar.extractfile("data/oddframe.db").read())
    day = date(2026, 12, 31)
    with running_api(tmp_path, cameras={"demo": Camera(id="demo", url="demo:")}) as api:
        report = build_report(api.role.database, day, day, datetime(2027, 1, 2, tzinfo=UTC))
    demo, yard = report.cameras
    assert (demo.real, demo.false, demo.watched_s) == (1, 0, 105.6)
    assert (yard.name, yard.false, yard.watched_s) == ("Yard, north", 1, 102.4)
    assert (yard.false_alerts_per_day, yard.false_anomalies_per_day) == (2, 1)
    # The verdict was the only answer there was, and the evening after the backup was not watched.
    assert yard.acknowledge_median_s == pytest.approx(15.468)
    assert yard.expected_s == pytest.approx(1798761600 - 1798751984.806217)
    assert report.total.complete


def test_a_removed_camera_counts_until_it_went_and_its_successor_starts_afresh(database):
    cameras = define(database)
    cameras.add("yard", {"url": "demo:"})
    scored(database, MAY, 86_400)
    cameras.remove("yard")
    cameras.add("yard", {"url": "demo:"})
    scored(database, MAY + 2 * DAY, 3600)
    report = build_report(database, MAY.date(), None, MAY + 3 * DAY + timedelta(seconds=10))
    assert [(c.name, c.removed, c.watched_s, c.expected_s) for c in report.cameras] == [
        *(("yard", False, 3600, 86_400), ("yard", True, 86_400, 86_400))
    ]


def test_a_replay_counts_its_recordings_and_is_reported_without_dates(database):
    record = define(database, yard={}).records()["yard"]
    times = {"since_s": MAY.timestamp(), "until_s": (MAY + DAY + HOUR).timestamp()}
    replayed = record.but(origin="replay", replayed=ReplayRecord(settings={}, at_s=0, **times))
    CameraStore(database).save({"yard": replayed}, ())
    scored(database, MAY, 900, learning=True)
    scored(database, MAY + 15 * MINUTE, 2700)
    scored(database, MAY + DAY, 3600)
    raised(database, "a", MAY + 20 * MINUTE)
    [camera] = build_report(database, None, None, MAY + 90 * DAY).cameras
    assert [day.watched_share for day in camera.days] == [0.75, 1]
    assert (camera.alerts, camera.unacknowledged, camera.recording) == (1, 0, True)


def test_the_route_the_csv_and_the_command_agree_and_a_token_sees_its_own(tmp_path, monkeypatch):
    name = '=HYPERLINK("x");@é\x1b[2J'
    cameras = {id: Camera(id=id, url="demo:", name=name) for id in ("door", "yard")}
    days = {"since": "2026-05-01", "until": "2026-05-02"}

    def command(*options):
        words = ["report", *(f"--{key}={day}" for key, day in days.items()), *options]
        return CliRunner().invoke(app, words, catch_exceptions=False).stdout

    with running_api(tmp_path, cameras=cameras) as api:
        for id in cameras:
            scored(api.role.database, MAY, 2 * 86_400 - 1, id)
            raised(api.role.database, id, MAY, camera=id, review="false_alarm", answered_s=30)
        whole = api.get("/api/v1/report", **days)
        own = api.http.get("/api/v1/report", params=days, headers=api.token("g", cameras=["door"]))
        assert (own.json()["noisiest"], own.json()["total"]["alerts"]) == (["door"], 1)
        table = api.http.get("/api/v1/report.csv", params=days).content.decode("utf-8-sig")
        monkeypatch.setenv("ODDFRAME_TOKEN", TOKENS.admin)
        assert json.loads(command("--json", f"--server=127.0.0.1:{api.port}")) == whole
        for wrong in ({"since": "2026-05-03"}, {"since": "2020-01-01"}, {"until": "0001-01-01"}):
            assert api.http.get("/api/v1/report", params=days | wrong).is_client_error

    rows = list(csv.DictReader(io.StringIO(table)))
    assert [row["false_share"] for row in rows] == ["1.0", "", "1.0", ""]
    assert rows[0]["name"].startswith("'=HYPERLINK(\"x\");'@é")
    assert command("--csv", f"--data-dir={tmp_path}").splitlines() == table.splitlines()
    text = command(f"--data-dir={tmp_path}")
    assert "2 alerts: 2 false" in text and "Watched 99.9% of" in text and "\x1b" not in text
    with pytest.raises(UserError, match="like 2026-05-04"):
        command("--since=04/05/2026")
