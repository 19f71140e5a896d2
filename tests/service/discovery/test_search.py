"""Searching for devices. Multicast is sent only in a network namespace."""

import io
import os
import pty
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from oddframe.models.core.errors import UserError
from oddframe.service.cli.discover import discover
from oddframe.service.discovery import multicast
from oddframe.service.discovery.address import parse_address
from support.namespace import in_namespace
from support.onvif import PASSWORD, USERNAME, camera, discoverable, serving
from support.programs import program
from support.service import ODDFRAME, clean_environment


def run(*command, typed="", stdin=None, **variables):
    return subprocess.run(
        command,
        **({"stdin": stdin} if stdin else {"input": typed}),
        env=clean_environment(**variables),
        capture_output=True,
        text=True,
        timeout=120,
        # So that a password is not asked for at the terminal of whoever runs the tests.
        start_new_session=True,
    )


@in_namespace
def test_an_independent_client_finds_and_reads_the_test_device():
    util = program("onvif-util")
    device = camera("10.77.0.20", port=80, name="Gate", refuses_replays=False)
    with serving(device), discoverable([device]):
        listed = run(util, "-a").stdout
        session = "get profiles\nget profile 1\nget rtsp 1\nquit\n"
        read = run(util, "-u", USERNAME, "-p", PASSWORD, device.host, typed=session).stdout
        assert "Found 1 cameras" in listed and "10.77.0.20" in listed
        assert "rtsp://10.77.0.20/sub" in read and "640" in read
        assert device.failed_logins == 0

        refused = run(util, "-u", USERNAME, "-p", "wrong", device.host, typed="quit\n").stdout
        assert device.failed_logins > 0, refused


@in_namespace
def test_the_command_lists_what_answers_and_logs_in_only_to_the_chosen():
    old = camera("10.77.0.9", name="Old gate", types=("dn:NetworkVideoTransmitter",))
    new = camera("10.77.0.10", name="New gate", types=("tds:Device",), port=80)
    other = camera("10.77.0.11", name="Neighbour", port=80)
    moved = camera("10.77.0.12", name="Moved", claims="10.77.0.11", port=80)
    devices = [moved, other, new, old]
    command = [*ODDFRAME, "discover", "--username", USERNAME]
    with ExitStack() as stack:
        for device in devices:
            stack.enter_context(serving(device))
        probes = stack.enter_context(discoverable(devices))

        keyboard, terminal = pty.openpty()
        os.write(keyboard, b"9\n1-2, 4\n")
        chosen = run(*command, stdin=terminal, ODDFRAME_CAMERA_PASSWORD=PASSWORD)
        urls = {id: each["url"] for id, each in yaml.safe_load(chosen.stdout)["cameras"].items()}
        assert urls == {
            "old-gate": "rtsp://10.77.0.9/sub",
            "new-gate": "rtsp://10.77.0.10/sub",
            "moved": "rtsp://10.77.0.12/sub",
        }
        assert other.requests == []

        probes.clear()
        assert run(*command, "10.77.0.11", ODDFRAME_CAMERA_PASSWORD=PASSWORD).returncode == 0
        assert probes == []


def test_a_script_must_choose_the_devices_that_get_its_login(monkeypatch, capsysbinary):
    monkeypatch.setenv("ODDFRAME_CAMERA_PASSWORD", PASSWORD)
    monkeypatch.setattr("sys.stdin", io.StringIO())
    with pytest.raises(UserError, match="No ONVIF device answered"):
        discover()
    with serving(camera()) as device:
        found = multicast.Device(parse_address(device.address), "Gate", "M1")
        monkeypatch.setattr(multicast, "find_devices", lambda: ([found], False))
        with pytest.raises(UserError, match="or --all"):
            discover(username=USERNAME)
        assert device.requests == []

        discover(username=USERNAME, everyone=True)

    assert b"password: ${ODDFRAME_CAMERA_PASSWORD}" in capsysbinary.readouterr().out
