"""`oddframe serve` as a real process, and the messages that its roles exchange."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import cv2
import httpx
import numpy as np
from websockets.sync.client import connect

from oddframe.models.video.clip import CLIP_FRAMES, CLIP_S, Clip, Span
from oddframe.service.bus.base import CameraClip
from oddframe.service.bus.messages import Alert, AlertEvent
from support.media import moving_pictures
from support.programs import free_port, wait_for

TOKEN = "test-token-0123456789"
ODDFRAME = [sys.executable, "-m", "oddframe.service.cli.main"]


def clean_environment(**variables):
    """This process's, less its ODDFRAME_ settings. A variable set to None is left out.

    There are no objects unless a test asks for them, as their detector is slow to load.
    """
    variables = {"ODDFRAME_OBJECT_MODEL": "none", "ODDFRAME_SEARCH_MODEL": "none"} | variables
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("ODDFRAME_")}
    return {key: str(value) for key, value in (inherited | variables).items() if value is not None}


def oddframe(*arguments, cwd=None, **variables):
    return subprocess.run(
        [*ODDFRAME, *map(str, arguments)],
        env=clean_environment(**variables),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=120,
    )


class Service:
    def __init__(self, process, port, log_path, token):
        self.process, self.port, self.token, self._log_path = process, port, token, log_path

    @property
    def log(self):
        return self._log_path.read_text()

    def request(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.token}"}
        url = f"http://127.0.0.1:{self.port}{path}"
        return httpx.request(method, url, headers=headers, timeout=30, trust_env=False, **options)

    def get(self, path, **params):
        return self.request("GET", path, params=params)

    def items(self, path, **params):
        reply = self.get(f"/api/v1/{path}", **params)
        return reply.json()["items"] if reply.is_success else []

    def wait_until(self, path, timeout_s=60):
        def answers():
            assert self.process.poll() is None, self.log
            try:
                return self.get(path).is_success or time.sleep(0.1)
            except httpx.TransportError:
                return time.sleep(0.1)

        wait_for(answers, timeout_s)
        return self

    @contextmanager
    def messages(self, path, timeout_s=90):
        """A websocket's messages, parsed. Iterating fails once the time is up."""
        url = f"ws://127.0.0.1:{self.port}/api/v1/ws/{path}"
        headers = {"Authorization": f"Bearer {self.token}"}
        deadline = time.monotonic() + timeout_s
        with connect(url, additional_headers=headers, proxy=None) as socket:
            yield iter(lambda: json.loads(socket.recv(max(0, deadline - time.monotonic()))), None)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(60)


@contextmanager
def running(command, port, folder, token=TOKEN, **variables):
    """A process whose output goes to a file in `folder`, and is shown if the test fails."""
    log_path = folder / f"{port}.log"
    with log_path.open("wb") as log:
        process = subprocess.Popen(
            list(map(str, command)),
            env=clean_environment(**variables),
            cwd=folder,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield Service(process, port, log_path, token)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print(log_path.read_text())


def serve(folder, *arguments, token=TOKEN, **variables):
    """Runs in `folder`, so that the data directory is `folder / "oddframe-data"`."""
    port = free_port()
    command = [*ODDFRAME, "serve", "--port", port, *arguments]
    return running(command, port, folder, token, ODDFRAME_TOKEN=token, **variables)


def camera_clip(camera="door", index=0, step=2, start_s=1_700_000_000.0):
    pictures = moving_pictures(CLIP_FRAMES, step=step)
    frames = np.stack([cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420) for picture in pictures])
    span = Span(start_s + index * CLIP_S, start_s + (index + 1) * CLIP_S)
    return CameraClip(camera, Clip(span, frames, np.arange(CLIP_FRAMES) / 10, index), time.time())


def alert_event(alert="a", revision=0, type="opened", snapshot=None):
    return AlertEvent(
        type=type,
        snapshot_jpeg=snapshot,
        alert=Alert(
            id=alert,
            camera="door",
            kind="anomaly",
            state="closed" if type == "closed" else "open",
            revision=revision,
            start=datetime(2025, 1, 1, tzinfo=UTC),
            label="fight",
        ),
    )
