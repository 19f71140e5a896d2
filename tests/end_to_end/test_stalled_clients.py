import socket
from contextlib import ExitStack, suppress

import httpx
import pytest
from prometheus_client import CollectorRegistry
from starlette.responses import Response

from support.media import write_video
from support.programs import free_port, program, wait_for
from support.rtsp import mediamtx, publish
from support.service import ODDFRAME, TOKEN, running

GET = b"GET /openapi.json HTTP/1.1\r\nHost: x\r\n\r\n"


def stalled(port, request=b""):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    client.settimeout(30)
    client.connect(("127.0.0.1", port))
    with suppress(ConnectionError):
        client.sendall(request)
    return client


def test_a_camera_connects_and_the_api_answers_whatever_clients_hold(tmp_path):
    (tmp_path / "site.yml").write_text("defaults: {detectors: [scene]}")
    port, limit = free_port(), [program("prlimit"), "--nofile=256"]
    command = [*limit, *ODDFRAME, "serve", "--config", "site.yml", "--port", port]
    with ExitStack() as stack:
        rtsp = stack.enter_context(mediamtx())
        service = stack.enter_context(running(command, port, tmp_path, ODDFRAME_TOKEN=TOKEN))
        service.wait_until("/readyz").request(
            "POST", "/api/v1/cameras", json={"id": "yard", "url": rtsp.url()}
        )

        for number in range(300):
            stack.enter_context(stalled(port, GET[: number % 2 * 20]))
        stack.enter_context(publish(write_video(tmp_path / "yard.mp4", 64), rtsp.url()))

        wait_for(lambda: "camera yard is online" in service.log, 60)
        assert 'oddframe_connections_dropped_total{cause="limit"} 0' not in (
            service.get("/metrics").raise_for_status().text
        )
        assert "Too many open files" not in service.log


@pytest.mark.parametrize("request_bytes", [b"", GET], ids=["silent", "paused download"])
def test_a_stalled_client_is_dropped(monkeypatch, request_bytes):
    from oddframe.service.api.listener import listen, serving

    monkeypatch.setattr("oddframe.service.api.listener.STALLED_S", 0.5)
    registry, large = CollectorRegistry(), Response(bytes(32 << 20))
    with listen("127.0.0.1", 0) as bound, serving(large, bound, registry):
        port = bound.getsockname()[1]
        with stalled(port, request_bytes) as client:
            name = "oddframe_connections_dropped_total"
            wait_for(lambda: registry.get_sample_value(name, {"cause": "stalled"}))

            received = 0
            with suppress(ConnectionResetError):
                while data := client.recv(1 << 20):
                    received += len(data)
            assert received < len(large.body)
        monkeypatch.undo()
        assert httpx.get(f"http://127.0.0.1:{port}", trust_env=False).content == large.body
