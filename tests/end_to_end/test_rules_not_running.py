from support.programs import wait_for
from support.receivers import SECRET, http_receiver
from support.service import serve

CONFIG = """
cameras: {{yard: {{url: "demo:", detectors: [scene], rules: {{intruder: {{object: person}}}}}}}}
notifications: {{desk: {{webhook: "{url}", secret: "{secret}"}}}}
"""


def test_a_rule_without_an_object_detector_notifies_until_it_is_removed(tmp_path):
    with http_receiver() as desk:
        (tmp_path / "site.yml").write_text(CONFIG.format(url=desk.url, secret=SECRET))
        with serve(tmp_path, "--config", "site.yml", ODDFRAME_OBJECT_MODEL="./absent") as service:
            wait_for(lambda: desk.accepted, 60)
            [camera] = service.items("cameras")
            assert desk.accepted[0].json["data"]["label"] == "rules not running"
            assert (camera["status"], len(camera["latest_scores"])) == ("degraded", 1)

            service.request("PATCH", "/api/v1/cameras/yard", json={"rules": {}})
            wait_for(lambda: desk.events()[-1][1] == "closed")
            assert [each["status"] for each in service.items("cameras")] == ["online"]
