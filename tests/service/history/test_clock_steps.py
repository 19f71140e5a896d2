import pytest

from oddframe.service.bus.requests import PictureAnswer, PictureRequest
from oddframe.service.config.camera import Camera
from support.api import running_api
from support.programs import wait_for
from support.search import WHITE

STEPS_S = [-3600, 3600, -56 * 365 * 86400]


@pytest.fixture
def api(tmp_path):
    with running_api(tmp_path, cameras={"yard": Camera(id="yard", url="demo:")}) as api:
        yield api


@pytest.mark.parametrize("step_s", STEPS_S)
def test_the_trace_goes_on_unbroken(api, step_s):
    def trace():
        return api.get("/api/v1/wall")["items"][0]["trace"]

    for value in (0.1, 0.2):
        api.clock.now_s += 10
        api.bus.streams.put_scores([api.clock.score(score=value)])
        wait_for(lambda value=value: 2 * value in trace(), 10)
        api.clock._started_s += step_s * (value == 0.1)

    assert list(filter(None, trace())) == [0.2, 0.4]
    assert api.http.get("/api/v1/cameras/yard/timeline").status_code == 200


@pytest.mark.parametrize("step_s", STEPS_S)
def test_pictures_stay_live_also_just_after_a_change_of_address(api, step_s):
    api.role.wall.forget("yard")
    for step in (0, step_s):
        api.clock.now_s += 20
        api.clock._started_s += step
        api.bus.requests.answer(
            PictureRequest(camera="yard", size="small"),
            PictureAnswer(api.clock.unix(), WHITE).pack(),
        )

        reply = api.http.get("/api/v1/cameras/yard/picture.jpg")

        assert reply.headers["X-Oddframe-Stale"] == "false"
