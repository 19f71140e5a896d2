"""What the service tries to reach, watched with strace in a network namespace with no way out.

Run as a script, this is the site inside the namespace.
"""

import json
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.data import REPOSITORY
from support.media import write_video
from support.programs import free_port, program, wait_for
from support.receivers import SECRET, http_receiver
from support.redis_server import redis_server
from support.rtsp import mediamtx, publish
from support.service import ODDFRAME, TOKEN, clean_environment, running

# ONNX Runtime makes its first report some seconds after a session opens.
WATCH_S = 15
# Each of these would switch the libraries' reports off without oddframe's doing.
UNSET = dict.fromkeys(("CI", "ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "DO_NOT_TRACK"))


def run_site(folder):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with ExitStack() as stack:
        rtsp, redis = stack.enter_context(mediamtx()), stack.enter_context(redis_server())
        hook, port = stack.enter_context(http_receiver()), free_port()
        stack.enter_context(publish(write_video(folder / "yard.mp4", 64), rtsp.url()))
        receiver = {"webhook": hook.url, "secret": SECRET}
        config = {"cameras": {"yard": rtsp.url()}, "notifications": {"hook": receiver}}
        (folder / "site.yml").write_text(json.dumps(config))
        trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendmmsg", "-o", "trace"]
        serve = ["serve", "--config", "site.yml", "--port", port, "--redis", redis.url]
        command = [*trace, *ODDFRAME, *serve]
        variables = UNSET | {"ODDFRAME_TOKEN": TOKEN, "ODDFRAME_OBJECT_MODEL": None}
        service = stack.enter_context(running(command, port, folder, **variables))
        service.wait_until("/readyz", 120)
        assert service.request("POST", "/api/v1/notifications/hook/test").json()["delivered"]
        wait_for(lambda: service.items("cameras/yard/scores", detector="events"), 120)
        time.sleep(WATCH_S)
        (folder / "ports").write_text(json.dumps([rtsp.port, redis.port, hook.port]))


def test_it_tries_only_its_cameras_receivers_and_redis(tmp_path):
    from oddframe.models.backbones.object_detector import find_model
    from oddframe.models.backbones.xclip_weights import find_weights
    from oddframe.models.core.errors import UserError
    from oddframe.models.core.settings import DEFAULT_BACKBONE, DEFAULT_OBJECT_MODEL

    for name in ("strace", "ip", "mediamtx", "redis-server"):
        program(name)
    unshare = [program("unshare"), "--map-root-user", "--net"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs network namespaces")
    try:
        find_weights(DEFAULT_BACKBONE)
        find_model(DEFAULT_OBJECT_MODEL)
    except UserError as error:
        pytest.skip(str(error))
    paths = [str(REPOSITORY / "tests"), *filter(None, sys.path)]

    command = [*unshare, sys.executable, "-P", __file__, tmp_path]
    subprocess.run(command, env=clean_environment(PYTHONPATH=":".join(paths)), check=True)

    calls = (tmp_path / "trace").read_text()
    tried = re.findall(r'sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"', calls)
    own = json.loads((tmp_path / "ports").read_text())
    assert set(tried) == {(str(port), "127.0.0.1") for port in own}


@pytest.mark.parametrize("module", ["models.backbones.xclip_onnx", "service.cli.main"])
def test_reports_are_off_before_any_library_is_imported(module):
    script = (
        f"import os, oddframe.{module}; from huggingface_hub import constants; "
        "print(os.environ.get('ORT_DISABLE_TELEMETRY'), constants.HF_HUB_DISABLE_TELEMETRY)"
    )

    told = subprocess.check_output([sys.executable, "-c", script], env=clean_environment(**UNSET))

    assert told.split() == [b"1", b"True"]


if __name__ == "__main__":
    run_site(Path(sys.argv[1]))
