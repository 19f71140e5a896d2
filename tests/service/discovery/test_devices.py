"""Asking devices on loopback for their cameras."""

import gzip
import random
from threading import Event

import pytest

from oddframe.models.core.errors import UserError
from oddframe.service.discovery import asking, connection
from oddframe.service.discovery.address import parse_address, parse_addresses
from oddframe.service.discovery.connection import Login
from oddframe.service.discovery.multicast import device_in
from oddframe.service.discovery.streams import Stream, best_first
from support.onvif import PASSWORD, USERNAME, Device, Profile, camera, envelope, fault, serving
from support.programs import free_port

LOGIN = Login(USERNAME, PASSWORD)
YEARS_S = 20 * 365 * 86400
UNSUPPORTED = fault("ActionNotSupported")


def ask(*devices, login=LOGIN, known=None):
    addresses = parse_addresses([device.address for device in devices])
    return asking.ask_devices(addresses, login, known or {})


@pytest.mark.parametrize(
    "quirks",
    [
        {},
        {"auth": "digest"},
        {"auth": "both"},
        {"auth": "none"},
        {"auth": "basic"},
        {"clock_ahead_s": -YEARS_S},
        {"clock_ahead_s": 3600, "replies": {"GetSystemDateAndTime": fault("NotAuthorized")}},
        {"services": ("tds", "tr2")},
        {"services": ("tds", "trt"), "replies": {"GetServices": UNSUPPORTED}},
        {"replies": {"GetScopes": fault("NotAuthorized")}},
    ],
    ids=str,
)
def test_each_kind_of_device_gives_its_sub_stream_and_never_sees_the_password(quirks):
    with serving(camera(**quirks)) as device:
        [found] = ask(device).cameras

    assert (found.url, found.password, found.notes) == ("rtsp://127.0.0.1/sub", PASSWORD, ())
    assert found.place == f"{device.address}, 640×360, H.264, 15 fps"
    assert device.failed_logins == 0
    assert not any("hunter2" in each or "Basic" in each for each in device.requests)


@pytest.mark.parametrize("auth", ["wsse", "digest", "both"])
def test_a_wrong_password_is_tried_once(auth):
    with serving(camera(auth=auth, password="other", clock_ahead_s=600)) as device:
        [refused] = ask(device, device).failures.values()
        [asked] = ask(device, login=Login()).failures.values()

    assert device.failed_logins == 1
    assert refused.startswith("refused the login") and asked.startswith("asks for a login")


def test_a_recorder_has_a_camera_for_each_channel():
    def channel(number, source, sub="H264", size=(704, 576)):
        url = f"rtsp://127.0.0.1/cam?channel={number}&subtype={{}}&unicast=true"
        return [
            Profile(url.format(0), 3840, 2160, source=source),
            Profile(url.format(1), *size, encoding=sub, source=source),
        ]

    profiles = [
        *channel(1, "VideoSourceConfig_Channel1"),
        *channel(2, "Loading dock", sub="H265"),
        Profile("rtsp://127.0.0.1/3", 0, 0, source="VideoSourceConfig003"),
        Profile("", source="VideoSourceConfig004"),
        *channel(5, "VideoSourceConfig005", size=(0, 0)),
    ]
    known = {
        "dock": "rtsp://127.0.0.1:554/cam?channel=2&subtype=0",
        "elsewhere": "rtsp://127.0.0.2/cam?channel=1&subtype=1",
    }
    with serving(Device(profiles, name="NVR")) as device:
        answers = ask(device, known=known)

    assert [(each.name, each.url[21:40], bool(each.problem)) for each in answers.cameras] == [
        ("NVR Channel1", "channel=1&subtype=1", False),
        ("NVR Loading dock", "channel=2&subtype=1", False),
        ("NVR channel 3", "", True),
        ("NVR channel 4", "", True),
        ("NVR channel 5", "channel=5&subtype=0", False),
    ]
    assert answers.present == [None, "dock", None, None, None]
    assert "sub-stream" in answers.cameras[4].notes[0]


def test_the_login_goes_to_no_host_that_a_device_or_the_environment_names(monkeypatch):
    with serving(camera("127.0.0.2")) as other:
        elsewhere = f"http://{other.address}/onvif/device_service"
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
            monkeypatch.setenv(name, f"http://{other.address}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        naming = Device([Profile("rtsp://a:b@127.0.0.2:8554/sub")], claims=other.address)
        redirecting = camera(replies={"GetProfiles": (307, {"Location": elsewhere}, b"")})
        with serving(naming), serving(redirecting):
            answers = ask(naming, redirecting)

    assert other.requests == []
    [found], [problem] = answers.cameras, answers.failures.values()
    assert found.url == "rtsp://127.0.0.1:8554/sub"
    assert "127.0.0.2" in found.notes[0] and problem.startswith("redirects")


@pytest.mark.parametrize("uri", ["file:///video.mp4", "demo:", "rtsp://[", "rtsp://a:b/c"])
def test_only_an_rtsp_stream_is_proposed(uri):
    with serving(Device([Profile(uri)])) as device:
        [found] = ask(device).cameras

    assert (found.url, bool(found.problem)) == ("", True)


BROKEN = {
    "huge": ((200, {}, b" " * 5_000_000), "sent over 4 MB"),
    "huge challenge": ((401, {"WWW-Authenticate": "Digest x"}, b" " * 5_000_000), "sent over"),
    "packed": ((200, {"Content-Encoding": "gzip"}, gzip.compress(b" " * 5_000_000)), "no video"),
    "deep": ((200, {}, envelope("<Profiles>" * 50_000 + "</Profiles>" * 50_000)), "no video"),
    "entities": ((200, {}, b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'), "no video"),
    "cut": ((200, {}, envelope("<a/>")[:-9]), "no video"),
    "bad challenge": ((401, {"WWW-Authenticate": "Digest x"}, b""), "cannot be read"),
}


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_device_is_named_and_costs_no_other(kind):
    reply, said = BROKEN[kind]
    with serving(camera(replies={"GetProfiles": reply})) as broken, serving(camera()) as sound:
        answers = ask(broken, sound)

    assert len(answers.cameras) == 1
    assert said in answers.failures[parse_address(broken.address)]


@pytest.mark.parametrize(
    ("module", "limit", "said"),
    [(connection, "TIMEOUT_S", "did not answer"), (asking, "LIMIT_S", "had not finished")],
)
def test_a_device_that_hangs_is_given_up(monkeypatch, module, limit, said):
    monkeypatch.setattr(module, limit, 0.5)
    over = Event()
    hanging = {"GetSystemDateAndTime": lambda: over.wait() and UNSUPPORTED}
    with serving(camera(replies=hanging)) as device:
        [problem] = ask(device).failures.values()
        over.set()

    assert problem.startswith(said)


def test_a_web_server_and_a_closed_port_are_told_apart():
    page = (404, {}, b"<html>Not found</html>")
    replies = dict.fromkeys(("GetSystemDateAndTime", "GetServices", "GetCapabilities"), page)
    with serving(camera(replies=replies)) as web:
        first, second = ask(web, camera(port=free_port())).failures.values()

    assert "switch ONVIF on" in first and second.startswith("cannot be reached")


def test_names_are_one_line_and_tell_devices_apart():
    with (
        serving(camera("127.0.0.2")) as first,
        serving(camera("127.0.0.3")) as second,
        serving(camera(name="Tür\n\x1b[2J" + "x" * 500)) as third,
        serving(camera(name="")) as fourth,
    ):
        names = [each.name for each in ask(first, second, third, fourth).cameras]

    assert names == ["IPC 127.0.0.2", "IPC 127.0.0.3", "Tür [2J" + "x" * 73, "M1"]


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        (" 192.168.1.20 ", "http://192.168.1.20:80/onvif/device_service"),
        ("Recorder.local:8000/", "http://recorder.local:8000/onvif/device_service"),
        ("cam:443", "https://cam:443/onvif/device_service"),
        ("HTTPS://cam", "https://cam:443/onvif/device_service"),
        ("http://cam/doc/page/login.asp?_16#/live", "http://cam:80/onvif/device_service"),
        ("cam:2020/onvif/service", "http://cam:2020/onvif/service"),
        ("fd00::20", "http://[fd00::20]:80/onvif/device_service"),
        ("[fd00::20]:81", "http://[fd00::20]:81/onvif/device_service"),
    ],
)
def test_an_address_as_people_type_it(typed, url):
    address = parse_address(typed)

    assert address.url(address.path) == url
    assert parse_address(str(address)) == address


@pytest.mark.parametrize(
    "typed", ["", "a b", "cam:99999", "me:hunter2@cam", "rtsp://cam/1", "10.0.0.0/24", "ftp://cam"]
)
def test_a_bad_address_is_refused_by_its_number(typed):
    with pytest.raises(UserError, match=r"^address 2: ") as refusal:
        parse_addresses(["cam", typed])
    assert "hunter2" not in str(refusal.value)


def test_a_damaged_answer_to_a_probe_never_raises_or_names_another_host():
    reply = camera("127.0.0.2", port=81, name="Gate 1").probe_match(envelope(""))
    found = device_in(reply, "127.0.0.9")
    assert (str(found.address), found.name, found.model) == ("127.0.0.9:81", "Gate 1", "M1")

    rng = random.Random(0)
    for _ in range(500):
        damaged = bytearray(reply)
        damaged[rng.randrange(len(reply))] = rng.randrange(256)
        found = device_in(bytes(damaged), "127.0.0.9")
        assert found is None or found.address.host == "127.0.0.9"


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        (("H264", 640, 360, 15), ("H264", 1280, 720, 15)),
        (("H264", 352, 240, 15), ("H264", 1920, 1080, 25)),
        (("H264", 640, 360, 6), ("H264", 2560, 1440, 25)),
        (("H264", 1920, 1080, 25), ("H264", 176, 144, 15)),
        (("H264", 1280, 720, 15), ("H264", 640, 360, 2)),
        (("H265", 704, 576, 15), ("JPEG", 640, 360, 15)),
        (("H264", 640, 360, 15, 30), ("H264", 640, 360, 15, 150)),
    ],
)
def test_the_best_stream_is_the_one_that_the_manual_advises(better, worse):
    assert best_first([Stream("worse", *worse), Stream("better", *better)])[0].token == "better"
