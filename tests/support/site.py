"""An API that holds every kind of data about two cameras. It has no workers and no receivers."""

from contextlib import contextmanager
from datetime import UTC, datetime

from oddframe.service.bus.requests import VideoAnswer, VideoRequest
from oddframe.service.config.camera import Camera
from support.api import event, running_api
from support.programs import wait_for
from support.search import AN_HOUR_AGO_US, WHITE, show, sighting, understand, unit

CAMERAS = ("yard", "vault")


@contextmanager
def furnished_api(data_dir):
    """Each camera has an alert `CAMERA-alert`, and footage that the search for `box` finds."""
    cameras = {id: Camera(id=id, url="demo:", name=f"The {id}") for id in CAMERAS}
    with running_api(data_dir, cameras=cameras) as api:
        start = datetime.fromtimestamp(AN_HOUR_AGO_US / 1e6, UTC)
        api.role.search.index.add(
            [sighting(index, id, unit(box=0.9)) for index in (-100, 0) for id in CAMERAS]
        )
        understand(api.bus, "box")
        for id in CAMERAS:
            api.commit(event(f"{id}-rule", camera=id, kind="rule", label=f"at {id}", closed=True))
            api.commit(event(f"{id}-alert", camera=id, start=start, jpeg=WHITE, label=f"in {id}"))
            api.bus.streams.put_scores([api.clock.score(camera=id)])
            show(api.bus, id, api.clock.unix())

        def answer_until_stored():
            for order in api.bus.requests.asked(VideoRequest) or ():
                api.bus.requests.answer(
                    order, VideoAnswer(start_s=order.start_s, end_s=order.end_s).pack(b"mp4")
                )
            alerts = (f"{id}-{kind}" for id in CAMERAS for kind in ("rule", "alert"))
            return all(api.get(f"/api/v1/alerts/{alert}")["clip_url"] for alert in alerts)

        wait_for(answer_until_stored)
        for id in CAMERAS:
            wait_for(lambda id=id: api.get(f"/api/v1/cameras/{id}/scores")["items"])
        yield api


def clip_of(api, camera):
    [first, *_] = api.get("/api/v1/search", q="box", camera=camera)["items"]
    return first["thumbnail_url"].rpartition("/")[2].removesuffix(".jpg")
