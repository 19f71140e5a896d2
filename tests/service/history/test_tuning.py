from oddframe.service.config.camera import Camera
from oddframe.service.config.shapes import parse_shapes
from support.api import running_api
from support.programs import wait_for

CAMERAS = "/api/v1/cameras"
FILED, DRAWN = parse_shapes([[0, 0, 0.2, 0.2], [0.5, 0.5, 1, 1]])
YARD = Camera(id="yard", url="demo:", privacy_masks=[FILED], thresholds={"events": 0.7})
CHANGE = {
    "privacy_masks": [DRAWN],
    "ignore_zones": [[0, 0.9, 1, 1]],
    "prompts": [" smoke "],
    "false_alerts_per_day": 4,
    "thresholds": {"scene": 0.6},
}


def at_worker(api, until):
    def settings():
        found = [camera.pipeline_settings() for camera in api.bus.cameras() or ()]
        return found and until(found[0]) and found[0]

    return wait_for(settings)


def test_overrides_reach_the_workers_outlast_a_restart_and_are_reset(tmp_path):
    tuning = f"{CAMERAS}/yard/tuning"
    with running_api(tmp_path, cameras={"yard": YARD}) as api:
        tuned = api.http.patch(tuning, json=CHANGE).json()
        assert (tuned["origin"], set(tuned["overridden"])) == ("config", set(CHANGE))
        assert tuned["base"]["thresholds"] == {"events": 0.7}
        yard = api.get(f"{CAMERAS}/yard")
        assert (yard["prompts"], set(yard["overridden"])) == (["smoke"], set(CHANGE))
        assert api.http.patch(f"{CAMERAS}/yard", json={"name": "x"}).status_code == 409
        api.http.patch(f"{CAMERAS}/yard", json={"false_alerts_per_day": 5})
        assert api.get(tuning)["false_alerts_per_day"] == 5

    with running_api(tmp_path, cameras={"yard": YARD}) as api:
        settings = at_worker(api, lambda settings: settings.prompts == ("smoke",))
        assert (settings.zones.masks, settings.false_alerts_per_day) == ((FILED, DRAWN), 5)
        assert settings.thresholds == {"events": 0.7, "scene": 0.6}

        unmasked = api.http.patch(tuning, json={"privacy_masks": []}).json()
        assert parse_shapes(unmasked["privacy_masks"]) == (FILED,)
        assert set(unmasked["overridden"]) == set(CHANGE) - {"privacy_masks"}
        assert api.http.delete(tuning).json()["overridden"] == []
        at_worker(api, lambda settings: settings == YARD.pipeline_settings())


def test_an_added_camera_has_one_record_for_both_routes(tmp_path):
    with running_api(tmp_path) as api:
        door = {"id": "door", "url": "rtsp://u:hunter2@door.test/1", "privacy_masks": [FILED]}
        api.http.post(CAMERAS, json=door)
        tuned = api.http.patch(f"{CAMERAS}/door/tuning", json=CHANGE).json()
        assert parse_shapes(tuned["privacy_masks"]) == (DRAWN,)

        api.http.patch(f"{CAMERAS}/door", json={"prompts": ["fire"], "password": "hunter3"})
        at_worker(
            api, lambda settings: (settings.prompts, settings.zones.masks) == (("fire",), (DRAWN,))
        )
        assert api.http.delete(f"{CAMERAS}/door/tuning").json()["overridden"] == []
        assert api.get(f"{CAMERAS}/door")["has_login"]
        api.http.post(f"{CAMERAS}/door/reset")
        api.http.delete(f"{CAMERAS}/door")

        log = api.get("/api/v1/audit", order="oldest", camera="door")["items"]
        actions = ["add", "tune", "change", "untune", "reset", "remove"]
        assert [entry["action"] for entry in log] == [f"camera.{each}" for each in actions]
        assert "hunter" not in str(log)


def test_what_was_shown_can_be_sent_back_and_mistakes_change_nothing(tmp_path):
    with running_api(tmp_path, cameras={"yard": YARD}) as api:
        tuning = f"{CAMERAS}/yard/tuning"
        before = api.get(tuning)
        assert api.http.patch(tuning, json=before["base"]).json() == before
        for wrong, remedy in (
            ({"watch_zones": [[0, 0, 0.1, 0.1]]}, "nothing of the picture"),
            ({"thresholds": {"sceen": 0.5}}, "did you mean scene"),
            ({"prompts": []}, "at least one"),
            ({"url": "demo:"}, "url"),
        ):
            reply = api.http.patch(tuning, json={"false_alerts_per_day": 9} | wrong)
            assert (reply.status_code, remedy in reply.json()["detail"]) == (422, True)
        assert api.get(tuning) == before


def test_a_later_change_to_the_file_neither_blinds_the_camera_nor_bars_tuning(tmp_path):
    tuning, first = f"{CAMERAS}/yard/tuning", Camera(id="yard", url="demo:", shadow=["trial"])
    with running_api(tmp_path, cameras={"yard": first}) as api:
        change = {"watch_zones": [[0, 0, 0.1, 0.1]], "thresholds": {"trial": 0.6}}
        assert api.http.patch(tuning, json=change).is_success

    with running_api(tmp_path, cameras={"yard": YARD}) as api:
        assert api.http.patch(tuning, json={"false_alerts_per_day": 9}).is_success
        assert at_worker(api, lambda settings: settings.false_alerts_per_day == 9).zones.watch == ()
