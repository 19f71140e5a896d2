"""Starting and stopping, as a user meets them."""

import re
import signal
import socket
import subprocess
from contextlib import closing

import psutil
import pytest

from oddframe.service.bus.redis import RedisBus
from support.programs import free_port, program, wait_for
from support.redis_server import PASSWORD, redis_server
from support.service import TOKEN, oddframe, serve

NO_BACKBONE = {"ODDFRAME_BACKBONE": "./absent"}


def imports(text):
    return set(re.findall(r"^import time:.*\| +(\w+)$", text, re.MULTILINE))


def only_line(result):
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    return line


def test_the_defaults_run_the_demo_on_loopback_behind_a_token(tmp_path):
    with serve(tmp_path, token=None, **NO_BACKBONE) as service:
        service.wait_until("/readyz")
        listeners = psutil.Process(service.process.pid).net_connections()
        assert {each.laddr.ip for each in listeners if each.status == "LISTEN"} == {"127.0.0.1"}
        assert service.get("/api/v1/cameras").status_code == 401

        service.token = (tmp_path / "oddframe-data" / "token").read_text().strip()
        assert [camera["id"] for camera in service.items("cameras")] == ["demo"]
        assert service.token not in service.log

        second = oddframe("serve", "--port", free_port(), cwd=tmp_path)
        assert "another oddframe is running" in only_line(second)

        program("curl")
        [line] = re.findall(r"try: (curl .*)", service.log)
        assert b'"items"' in subprocess.check_output(f"{line} --noproxy '*' -sf", shell=True)
        assert service.stop(signal.SIGINT) == 0
        assert "Traceback" not in service.log


def test_a_taken_port_is_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = oddframe("serve", "--port", taken.getsockname()[1], cwd=tmp_path)

    assert "is in use" in only_line(result)


def test_an_unusable_data_directory_is_one_line(tmp_path):
    (tmp_path / "file").touch()

    result = oddframe("serve", "--port", free_port(), "--data-dir", "file/data", cwd=tmp_path)

    assert "cannot write to the data directory file/data" in only_line(result)


def test_help_imports_nothing_heavy():
    result = oddframe("serve", "--help", PYTHONPROFILEIMPORTTIME=1)

    assert "--role" in result.stdout
    assert imports(result.stderr) & {"typer", "torch", "cv2", "av", "fastapi"} == {"typer"}


@pytest.mark.parametrize("role", ["ingest", "api"])
def test_a_light_role_waits_for_redis_and_loads_no_model_library(tmp_path, role):
    with (
        redis_server(started=False) as redis,
        serve(tmp_path, "--role", role, "--redis", redis.url, PYTHONPROFILEIMPORTTIME=1) as service,
    ):
        service.wait_until("/healthz")
        wait_for(lambda: f"Redis at redis://127.0.0.1:{redis.port} cannot be used" in service.log)
        assert service.get("/readyz").status_code == 503

        redis.start()
        with closing(RedisBus(redis.url, TOKEN)) as bus:
            bus.put_cameras([])
        service.wait_until("/readyz")
        assert service.items("cameras") == []
        assert service.stop() == 0

    heavy = {"torch", "transformers", "onnxruntime", "scipy"}
    assert imports(service.log) & {"redis", *heavy} == {"redis"}
    assert PASSWORD not in service.log
    assert "p%40ss" not in service.log
