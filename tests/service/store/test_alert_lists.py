"""Every filter of the alerts' list, against reading all alerts and testing each."""

import random
import tarfile
from contextlib import closing
from dataclasses import asdict

import pytest

from oddframe.service.alerts.review import Review
from oddframe.service.config.camera import Camera
from oddframe.service.store.alert_lists import AlertFilter
from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.database import DATABASE, MIGRATIONS, Database
from oddframe.service.store.retention import set_protected
from oddframe.service.store.window import Window, to_us
from support.api import at, event, running_api
from support.data import DATA

BACKUP = DATA.parent / "released" / "36ee49f" / "backup.tar"
CAMERAS, RULES, CLASSES = ("yard", "gate", "dock"), ("fence", "it's 100%"), ("person", "vehicle")
CHOICES = {
    "cameras": (["yard"], ["gate", "dock"], []),
    "kind": ("anomaly", "rule"),
    "state": ("open", "closed"),
    "review": ("pending", "real", "false_alarm"),
    "rule": RULES,
    "object": CLASSES,
    "awaiting": (True, False),
    "protected": (True, False),
}


def saw(*classes):
    return [{"class": each, "track": n, "box": (0, 0, 1, 1)} for n, each in enumerate(classes)]


def passes(alert, wanted):
    facts = {
        "rule": [alert.label] if alert.kind == "rule" else [],
        "object": [each.kind for each in alert.objects],
    }
    return all(
        alert.camera in value
        if key == "cameras"
        else value in facts.get(key, [vars(alert).get(key)])
        for key, value in asdict(wanted).items()
        if value is not None
    )


def listed(alerts, wanted, by_start=False, **window):
    ids, after = [], None
    while True:
        page, after = alerts.find(Window(after=after, **window), wanted, by_start=by_start)
        ids += [each.id for each in page]
        if after is None:
            return ids


def furnish(database, rng):
    """Alerts whose times are out of order and tie, and which change after they are raised."""
    alerts, review = AlertStore(database), Review(database)
    for id in map(str, range(80)):
        fields = {
            "camera": rng.choice(CAMERAS),
            "kind": rng.choice(("anomaly", "rule")),
            "label": rng.choice(RULES),
        }
        for revision in range(rng.randint(1, 2)):
            things = saw(*rng.choices(CLASSES, k=rng.randrange(3)))
            start, closed = at(rng.randrange(20)), rng.random() < 0.5
            alerts.record([event(id, revision, closed, start=start, objects=things, **fields)])
        if rng.random() < 0.5:
            review.judge(id, "ann", rng.choice(("real", "false_alarm")), "")
        if rng.random() < 0.2:
            review.undo(id, "ann")
        if rng.random() < 0.4:
            database.write(lambda db, id=id: set_protected(db, id, True))
    database.write(lambda db: db.execute("DELETE FROM alerts WHERE number % 9 = 0"))
    return [alert for id in range(80) if (alert := alerts.get(str(id)))]


def test_any_filters_in_either_order_page_through_just_the_alerts_that_pass(tmp_path):
    rng, found = random.Random(0), 0
    with closing(Database(tmp_path)) as database:
        everything, alerts = furnish(database, rng), AlertStore(database)
        for _ in range(400):
            keys = rng.sample(list(CHOICES), rng.randrange(4))
            wanted = AlertFilter(**{key: rng.choice(CHOICES[key]) for key in keys})
            by_start, newest_first = rng.random() < 0.5, rng.random() < 0.5
            since, until = rng.choice([(None, None), (at(5), None), (at(3), at(15))])
            expected = sorted(
                (
                    (each.start if by_start else 0, each.number, each.id)
                    for each in everything
                    if passes(each, wanted) and (since or at(0)) <= each.start < (until or at(99))
                ),
                reverse=newest_first,
            )
            window = {"limit": 7, "since": since, "until": until, "newest_first": newest_first}
            assert listed(alerts, wanted, by_start, **window) == [id for *_, id in expected], wanted
            found += bool(expected)
    assert found > 300


def test_the_route_takes_them_and_names_only_the_rules_of_ones_own_cameras(tmp_path):
    def ids(**filters):
        return [each["id"] for each in api.everything("/api/v1/alerts", limit=1, **filters)]

    with running_api(tmp_path, cameras={"yard": Camera(id="yard", url="demo:")}) as api:
        assert ids(by="start") == ids(rule="fence") == []
        api.commit(
            event("late", kind="rule", label="fence", start=at(9), objects=saw("person")),
            event("early", kind="rule", label="safe", camera="vault", objects=saw("vehicle")),
        )
        api.http.put("/api/v1/alerts/early/protected").raise_for_status()

        assert (ids(), ids(by="start")) == (["early", "late"], ["late", "early"])
        assert ids(rule="fence") == ids(object="person") == ids(protected=False) == ["late"]
        assert api.get("/api/v1/review/rules")["items"] == ["fence", "safe"]
        own = api.ask("GET", "/api/v1/review/rules", api.token("guard", cameras=["yard"]))
        assert own.json()["items"] == ["fence"]
        for bad, named in (("object=ghost", "object"), ("by=start&beyond=1", "cursor")):
            reply = api.http.get(f"/api/v1/alerts?{bad}")
            assert reply.is_client_error
            assert named in reply.json()["detail"]


def test_alerts_from_before_the_index_are_found_by_rule_and_object(tmp_path):
    things = saw("person", "person", "vehicle")
    alert = event("a", kind="rule", label="fence", objects=things).alert
    insert = (
        "INSERT INTO alerts (id, camera, kind, state, start_us, snapshot, body) "
        "VALUES ('a', 'yard', 'rule', 'open', ?, 'none', ?)"
    )
    with closing(Database(tmp_path, MIGRATIONS[:9])) as database:
        database.write(lambda db: db.execute(insert, [to_us(alert.start), alert.model_dump_json()]))

    with closing(Database(tmp_path)) as database:
        alerts = AlertStore(database)
        for wanted in (AlertFilter(rule="fence"), AlertFilter(rule="fence", object="person")):
            assert listed(alerts, wanted) == ["a"]
        assert listed(alerts, AlertFilter(object="bicycle")) == []


@pytest.mark.skipif(not BACKUP.exists(), reason="needs released/36ee49f, beside FOOTAGE_DIR")
def test_a_released_database_takes_the_filters_and_new_alerts(tmp_path):
    with tarfile.open(BACKUP) as tar:
        (tmp_path / DATABASE).write_bytes(tar.extractfile(f"data/{DATABASE}").read())

    with closing(Database(tmp_path)) as database:
        alerts = AlertStore(database)
        false_alarm, real = alerts.find(Window(), AlertFilter(), by_start=True)[0]
        alerts.record([event("new", kind="rule", label="fence", objects=saw("person"))])

        assert (false_alarm.review, real.review) == ("false_alarm", "real")
        assert listed(alerts, AlertFilter(), by_start=True) == [false_alarm.id, real.id, "new"]
        assert listed(alerts, AlertFilter(protected=True)) == [real.id]
        assert listed(alerts, AlertFilter(object="person")) == ["new"]
        assert alerts.rule_names(None) == ["fence"]
