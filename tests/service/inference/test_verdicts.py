"""From a verdict in the API to a camera's settings in the worker."""

from support.api import running_api
from support.inference import camera
from support.programs import wait_for
from support.review import BICYCLE, judge, seen


def told(api, cues):
    def heard():
        return [each.pipeline_settings().real_cues for each in api.bus.cameras() or ()]

    wait_for(lambda: heard() == [cues])


def test_workers_hear_what_was_judged_real_after_a_restart_too_and_until_it_is_undone(tmp_path):
    with running_api(tmp_path, cameras={"yard": camera("yard")}) as api:
        api.commit(seen("first", BICYCLE, closed=True))
        judge(api, "first", "real")
        told(api, {"speed"})

    with running_api(tmp_path, cameras={"yard": camera("yard")}) as api:
        told(api, {"speed"})
        api.http.delete("/api/v1/alerts/first/verdict")
        told(api, set())
