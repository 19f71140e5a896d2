"""A viewer of one camera follows both websockets of a running service with two."""

import json

from websockets.sync.client import connect

from support.api import receive
from support.media import write_video
from support.programs import free_port, wait_for
from support.service import serve


def test_a_viewer_hears_only_its_cameras_scores_and_alerts(tmp_path):
    video = write_video(tmp_path / "view.mp4", 64)
    (tmp_path / "site.yml").write_text(f"""
        defaults: {{detectors: [scene]}}
        cameras:
          yard: {video}
          vault: {video}
          gate: rtsp://127.0.0.1:{free_port()}/live
          safe: rtsp://127.0.0.1:{free_port()}/live
    """)
    with serve(tmp_path, "--config", "site.yml") as service:
        rights = {"name": "guard", "cameras": ["yard", "gate"]}
        made = service.wait_until("/readyz").request("POST", "/api/v1/tokens", json=rights)
        headers = {"Authorization": f"Bearer {made.json()['token']}"}

        def follow(path):
            url = f"ws://127.0.0.1:{service.port}/api/v1/ws/{path}"
            return connect(url, additional_headers=headers, proxy=None, max_queue=None)

        def heard(socket):
            messages = receive(socket)
            while True:
                try:
                    messages.append(json.loads(socket.recv(timeout=0.2)))
                except TimeoutError:
                    return {message["camera"] for message in messages}

        with follow("alerts?after=0") as alerts, follow("scores") as scores:
            wait_for(lambda: len(service.items("alerts", kind="offline")) == 2, 60)
            assert service.items("cameras/vault/scores")

            assert (heard(alerts), heard(scores)) == ({"gate"}, {"yard"})
