"""A trained normal-only checkpoint in a real `serve`."""

import cv2
import numpy as np

from support.methods import HEIGHT, WIDTH, dataset, trained
from support.programs import wait_for
from support.service import TOKEN, oddframe, serve


def test_it_is_tried_promoted_alerts_with_boxes_and_is_rolled_back(tmp_path, tmp_path_factory):
    folder, video = trained("conv-ae", tmp_path_factory), dataset(tmp_path_factory) / "cart.mp4"
    (tmp_path / "site.yml").write_text(f"cameras:\n  door: {{url: '{video}', detectors: scene}}\n")
    variables = {"ODDFRAME_BACKBONE": tmp_path / "none", "PYTHONPROFILEIMPORTTIME": 1}
    with serve(tmp_path, "--config", "site.yml", **variables) as api:

        def command(*arguments):
            server = ("--camera", "door", "--server", f"127.0.0.1:{api.port}")
            done = oddframe(*arguments, *server, cwd=tmp_path, ODDFRAME_TOKEN=TOKEN)
            assert done.returncode == 0, done.stderr
            return done.stdout

        api.wait_until("/api/v1/cameras/door")
        tried = command("deploy", folder, "--name", "ae", "--shadow")
        assert tried == "door: scene, ae@1 (shadow)\n"
        assert wait_for(lambda: api.items("cameras/door/scores", detector="ae@1"), 60)[0]["shadow"]
        assert command("deploy", "ae") == "door: scene, ae@1\n"

        def on_the_cart(alert):
            return alert["boxes"] and (alert["boxes"][0][1] + alert["boxes"][0][3]) / 2 > 0.5

        alert = wait_for(lambda: next(filter(on_the_cart, api.items("alerts")), None), 90)
        assert (alert["kind"], alert["detector"], alert["label"]) == ("anomaly", "ae@1", "unusual")
        jpeg = api.get(f"/api/v1/alerts/{alert['id']}/snapshot.jpg").content
        assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), 1).shape == (HEIGHT, WIDTH, 3)
        assert command("rollback") == tried
        assert "oddframe.models.detectors.normal.graph" in api.log
        assert "torch" not in api.log
        assert "loading the backbone" not in api.log
