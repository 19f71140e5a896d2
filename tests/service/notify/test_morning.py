import json
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import ValidationError

from oddframe.service.config.camera import Camera
from oddframe.service.config.receiver import AppriseReceiver, MqttReceiver
from oddframe.service.notify.wording import words
from support.api import NOON, at, event, running_api
from support.notifying import HOUR_S, machine, person
from support.programs import wait_for
from support.receivers import http_receiver, mosquitto
from support.reporting import raised, scored

BERLIN = {"timezone": "Europe/Berlin", "report_at": "07:00"}


def pass_hours(site, hours, **receivers):
    """The service is killed twice an hour: with a report queued, and with one sent."""
    sent = []
    for _ in range(hours):
        site.now_s += HOUR_S
        site.notifier.queue_reports()
        site.restart(**receivers)
        site.notifier.queue_reports()
        told = site.run("owner", 2)
        site.restart(**receivers)
        sent += [f"{datetime.fromtimestamp(site.now_s, UTC):%d %H}" for _ in told]
    return sent


def test_it_comes_once_a_day_at_the_local_hour_through_crashes_and_a_clock_change(site):
    site.now_s = datetime(2026, 10, 23, 12, tzinfo=UTC).timestamp()
    owner = machine(**BERLIN)
    site.start(owner=owner)
    assert pass_hours(site, 72, owner=owner) == ["24 05", "25 06", "26 06"]
    assert [each.data["until"] for each in site.got] == [f"2026-10-{n}" for n in (23, 24, 25)]
    assert len({each.id for each in site.got}) == 3

    later = machine(**BERLIN | {"report_at": "20:00"})
    assert pass_hours(site, 12, owner=later) == []
    site.restart(off_s=60 * HOUR_S, owner=owner)
    assert pass_hours(site, 2, owner=owner) == ["29 13"]
    assert (site.got[-1].data["since"], site.got[-1].data["until"]) == ("2026-10-26", "2026-10-28")


def test_people_get_plain_words_on_their_own_cameras(site):
    site.cameras = {
        id: Camera(id=id, url="demo:", name=f"@{id}", false_alerts_per_day=1)
        for id in ("yard", "door")
    }
    owner = person(**BERLIN, cameras=["yard"], report_only=True)
    site.start(owner=owner)
    site.notifier.queue_reports()
    scored(site.database, NOON - timedelta(hours=14), 18 * HOUR_S)
    for n in range(2):
        raised(site.database, f"f{n}", at(n), review="false_alarm", answered_s=40)
    raised(site.database, "night", NOON + timedelta(hours=14))
    site.record(event("a"), event("b", camera="door"))
    pass_hours(site, 18, owner=owner)
    [message] = site.got
    assert words(message, owner) == (
        "Camera report for Mon 4 May 2026",
        [
            "3 alerts: 2 false, 1 not judged",
            "Typically acknowledged in 40 s",
            "1 never acknowledged",
            "Watched 75% of the time",
            "Least watched: @\u200byard (75%)",
            "Noisiest: @\u200byard (2 false)",
            "More false alerts than set: @\u200byard",
            "Since then, 1 alert: 1 not judged; watched 0%",
            "https://cams.example/#/reports?since=2026-05-04&until=2026-05-04&timezone=Europe%2FBerlin",
        ],
    )


def test_no_hour_is_left_out_for_a_camera_whose_own_day_is_not_over(site):
    owner = machine(timezone="Australia/Sydney", report_at="07:00")
    site.cameras = {"yard": Camera(id="yard", url="demo:")}
    site.start(owner=owner)
    site.notifier.queue_reports()
    # An hour after the report of the 5th has gone, it is still the 4th for a camera in UTC.
    pass_hours(site, 10, owner=owner)
    raised(site.database, "late", NOON + timedelta(hours=10))
    pass_hours(site, 24, owner=owner)
    assert [each.data["total"]["alerts"] for each in site.got] == [0, 1]


def test_every_kind_of_receiver_gets_it(tmp_path):
    with mosquitto(tmp_path) as broker, broker.listener() as home, http_receiver() as server:
        receivers = {
            "home": MqttReceiver(**broker.login | BERLIN),
            "hook": server.webhook("/hook", **BERLIN),
            "phone": AppriseReceiver.model_validate(
                BERLIN | {"apprise": f"json://127.0.0.1:{server.port}/phone"}
            ),
        }
        with running_api(tmp_path / "data", notifications=receivers) as api:
            for worker in api.role.notify.workers.values():
                wait_for(lambda worker=worker: worker.outbox.reported)
                worker.outbox.reported = "2026-01-01"
            api.role.notify.loops[-1].wake()
            wait_for(lambda: home.on("oddframe/report") and len(server.accepted) == 2)
        assert json.loads(home.on("oddframe/report")[0])["type"] == "report"
        assert not home.on("oddframe/alerts")
    got = {request.path: request for request in server.accepted}
    assert got["/hook"].signed and got["/hook"].json["type"] == "report"
    assert got["/phone"].json["title"].startswith("Camera report for")


def test_it_needs_a_zone_and_a_time():
    with pytest.raises(ValidationError, match="needs a zone"):
        machine(report_at="7am")
    with pytest.raises(ValidationError, match="add `report_at"):
        machine(report_only=True)
