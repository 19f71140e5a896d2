"""Which camera an id means, when cameras are removed, replaced, moved and renumbered."""

import cv2
import numpy as np
import pytest

from oddframe.service.bus.messages import Signature
from oddframe.service.bus.requests import VideoAnswer, VideoRequest
from oddframe.service.config.camera import Camera
from oddframe.service.config.loading import load_settings
from support.api import event, running_api
from support.programs import wait_for
from support.review import BICYCLE, judge
from support.search import WHITE, sighting, understand, unit

CAMERAS, ALERTS = "/api/v1/cameras", "/api/v1/alerts"
LEFT = [[0, 0, 0.5, 1]]
OLD = {"id": "yard", "url": "rtsp://old.test/1", "name": "Old yard"}
NEW = {"id": "yard", "url": "rtsp://new.test/1"}


def filed(**fields):
    return {"yard": Camera(**fields)}


def raise_alert(api, id, camera=None, **fields):
    """As the camera's worker would."""
    camera = camera or api.role.cameras()[0]
    signature = Signature(view=camera.view_key, glimpses=(BICYCLE,))
    raised = event(id, camera=camera.id, jpeg=WHITE, **fields)
    api.commit(raised.model_copy(update={"signature": signature, "camera_key": camera.key}))
    return api.get(f"{ALERTS}/{id}")


def alerts_of(api, camera):
    return {each["id"] for each in api.get(ALERTS, camera=camera, kind="anomaly")["items"]}


def film_then_mask(api):
    raise_alert(api, "old")
    [order] = wait_for(lambda: api.bus.requests.asked(VideoRequest))
    answer = VideoAnswer(start_s=order.start_s, end_s=order.end_s)
    api.bus.requests.answer(order, answer.pack(b"mp4"))
    wait_for(lambda: api.get(f"{ALERTS}/old")["clip_url"])
    assert api.http.patch(f"{CAMERAS}/yard/tuning", json={"privacy_masks": LEFT}).is_success


def assert_kept_and_hidden(api, id, viewer):
    assert api.get("/api/v1/wall")["removed"] == {id: "Old yard"}
    assert alerts_of(api, id) == {"old"}
    jpeg = api.ask("GET", f"{ALERTS}/old/snapshot.jpg", viewer).content
    picture = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert (picture[:, 0].max() < 16, picture[:, -1].min() > 240) == (True, True)
    video = api.get(f"{ALERTS}/old")["clip_url"]
    assert api.http.get(video).is_success
    assert api.ask("GET", video, viewer).is_client_error


def test_a_removed_camera_keeps_its_name_masks_and_alerts_when_its_id_is_taken(tmp_path):
    with running_api(tmp_path) as api:
        viewer = api.token("guard", role="viewer")
        api.http.post(CAMERAS, json=OLD)
        film_then_mask(api)

        api.http.delete(f"{CAMERAS}/yard")
        assert_kept_and_hidden(api, "yard", viewer)
        assert api.http.post(CAMERAS, json=NEW).json()["privacy_masks"] == []
        assert_kept_and_hidden(api, "yard~1", viewer)

    with running_api(tmp_path) as api:
        assert_kept_and_hidden(api, "yard~1", viewer)


def test_so_does_one_that_is_dropped_from_the_config_file(tmp_path):
    with running_api(tmp_path, cameras=filed(**OLD)) as api:
        viewer = api.token("guard", role="viewer")
        film_then_mask(api)

    with running_api(tmp_path) as api:
        assert_kept_and_hidden(api, "yard", viewer)
    with running_api(tmp_path, cameras=filed(**NEW)) as api:
        assert_kept_and_hidden(api, "yard~1", viewer)
        assert (alerts_of(api, "yard"), len(api.role.cameras()[0].privacy_masks)) == (set(), 1)


def test_a_camera_that_is_put_back_into_the_config_file_is_the_same(tmp_path):
    with running_api(tmp_path, cameras=filed(**OLD)) as api:
        film_then_mask(api)
        before = api.role.cameras()
    with running_api(tmp_path):
        pass

    with running_api(tmp_path, cameras=filed(**OLD)) as api:
        assert (api.role.cameras(), alerts_of(api, "yard")) == (before, {"old"})


def test_a_new_camera_with_a_used_id_inherits_nothing_even_at_the_same_address(tmp_path):
    with running_api(tmp_path) as api:
        api.http.post(CAMERAS, json=OLD)
        [old] = api.role.cameras()
        old_guard = api.token("old", role="viewer", cameras=["yard"])
        for id, verdict in (("true", "real"), ("false", "false_alarm")):
            raise_alert(api, id)
            judge(api, id, verdict)
        wait_for(lambda: api.role.cameras()[0].real_cues)
        api.bus.streams.put_scores([api.clock.score()])
        wait_for(lambda: api.get(f"{CAMERAS}/yard/scores")["items"])
        api.role.search.index.add([sighting(0, "yard", unit(box=0.9))])
        understand(api.bus, "box")
        assert api.get("/api/v1/search", q="box", camera="yard")["items"]
        assert api.http.put("/api/v1/mute", json={"camera": "yard", "minutes": 60}).is_success

        api.http.delete(f"{CAMERAS}/yard")
        api.http.post(CAMERAS, json=OLD)

        new_guard = api.token("new", role="viewer", cameras=["yard"])
        assert raise_alert(api, "late", old)["camera"] == "yard~1"
        assert raise_alert(api, "own")["review"] == "pending"
        for guard, seen in ((old_guard, {"true", "false", "late"}), (new_guard, {"own"})):
            assert {each["id"] for each in api.ask("GET", ALERTS, guard).json()["items"]} == seen
        assert api.ask("GET", f"{CAMERAS}/yard", old_guard).status_code == 404
        assert api.get(f"{CAMERAS}/yard/scores")["items"] == []
        assert api.get(f"{CAMERAS}/yard~1/scores")["items"]
        assert api.get("/api/v1/search", q="box", camera="yard")["items"] == []
        assert api.get("/api/v1/mute")["items"] == []
        [new] = api.role.cameras()
        assert (new.key != old.key, new.real_cues) == (True, ())


@pytest.mark.parametrize("origin", ["api", "config"])
def test_a_new_address_keeps_the_learned_state_and_verdicts_until_a_reset(tmp_path, origin):
    def config(fields):
        return filed(**fields) if origin == "config" else {}

    with running_api(tmp_path, cameras=config(OLD)) as api:
        api.http.post(CAMERAS, json=OLD)
        [before] = api.role.cameras()
        raise_alert(api, "judged")
        judge(api, "judged", "false_alarm")
        api.http.patch(f"{CAMERAS}/yard", json={"url": NEW["url"]})

    with running_api(tmp_path, cameras=config(NEW)) as api:
        [after] = api.role.cameras()
        assert (after.key, after.address != before.address) == (before.key, True)
        assert raise_alert(api, "again")["review"] == "suppressed"
        api.http.post(f"{CAMERAS}/yard/reset")
        assert raise_alert(api, "afresh")["review"] == "pending"


def test_sources_on_the_command_line_take_their_history_to_their_new_numbers(tmp_path):
    def started(*hosts):
        sources = [f"rtsp://{host}.test/1" for host in hosts]
        return running_api(tmp_path, cameras=load_settings(None, {}, sources=sources).cameras)

    def by_id(api):
        return {
            camera.id: (camera.key, bool(camera.privacy_masks), alerts_of(api, camera.id))
            for camera in api.role.cameras()
        }

    with started("a", "b") as api:
        api.http.patch(f"{CAMERAS}/cam2/tuning", json={"privacy_masks": LEFT})
        for camera in api.role.cameras():
            raise_alert(api, f"of-{camera.id}", camera)
        first = by_id(api)

    with started("b") as api:
        assert by_id(api) == {"cam1": first["cam2"]}
    with started("b", "a", "c") as api:
        now = by_id(api)
        assert (now["cam1"], now["cam2"]) == (first["cam2"], first["cam1"])
        assert now["cam3"][1:] == (False, set())
    with started("a", "b-moved", "c") as api:
        assert by_id(api)["cam1"] == first["cam1"]


def test_a_pinned_camera_says_which_worker_it_lacks(tmp_path):
    with running_api(tmp_path) as api:
        assert api.http.post(CAMERAS, json=OLD | {"node": "barn"}).json()["node"] == "barn"
        wait_for(lambda: [camera.node for camera in api.bus.cameras() or ()] == ["barn"])

        def says():
            api.clock.now_s += 1
            return "--node barn" in api.get(f"{CAMERAS}/yard")["detail"]

        wait_for(says)
