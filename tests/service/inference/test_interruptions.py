"""An incident is one alert, though ingest or inference dies in the middle of it."""

import time

from oddframe.service.bus.base import BusError
from support.inference import running
from support.programs import wait_for
from support.service import camera_clip


def test_an_incident_that_outlasts_a_takeover_of_ingest_is_one_alert(tmp_path):
    with running(tmp_path) as rig:
        rig.learn()
    with running(tmp_path, quiet_s=2.0) as rig:
        rig.feed(step=6)
        # Longer than the camera may be quiet, and well within the wait for another replica.
        time.sleep(2.5)
        rig.bus.streams.put_clip(camera_clip(step=6, start_s=1_700_000_011.0))
        wait_for(lambda: rig.count("scored") == 2)

    assert [event.type for event in rig.events if event.type != "updated"] == ["opened", "closed"]
    assert rig.events[-1].alert.end.timestamp() > 1_700_000_011


def test_what_a_cut_off_worker_raised_is_sent_by_the_next_one_on_its_disk(tmp_path):
    def cut_off(event):
        raise BusError("Redis cannot be used")

    with running(tmp_path) as rig:
        rig.learn()
        rig.bus.streams.put_event = cut_off
        rig.feed(step=6)
    with running(tmp_path) as rig:
        wait_for(lambda: len(rig.events) >= 2, 10)

    assert [event.type for event in rig.events] == ["opened", "closed"]
    assert rig.events[0].snapshot_jpeg
