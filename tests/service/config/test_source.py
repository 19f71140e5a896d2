import string
import uuid
from base64 import urlsafe_b64encode
from random import Random
from urllib.parse import quote, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddframe.models.core.errors import UserError
from oddframe.service.config.source import parse_source

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)
awkward = st.text("@:/?#%41 $&=+[]é\\", max_size=8)


@pytest.mark.parametrize(
    ("typed", "display"),
    [
        (" RTSP://admin:hunter2@cam.local:8554/a b\n", "rtsp://cam.local:8554/a%20b"),
        (
            "rtsp://admin:hunter2@x@[::1]/s?channel=1&subtype=0",
            "rtsp://[::1]/s?channel=1&subtype=0",
        ),
        ("http://cam/v?user=me@home&pwd=hunter2&fps=5", "http://cam/v?user=***&pwd=***&fps=5"),
        ("https://cam/v?token=a&hunter2", "https://cam/v?token=***&***"),
        ("rtsps://cam:7441/Ab3hunter2Lm?enableSrtp", "rtsps://cam:7441/***?***"),
        ("https://cam/hls/0f3a-hunter2-9c1e7b/main.m3u8", "https://cam/hls/***/main.m3u8"),
        ("http://cam/v?x=hunter2", "http://cam/v?x=***"),
        ("rtsp://cam/user=admin_password=hunter2_channel=1", "rtsp://cam/user=admin_password=***"),
    ],
)
def test_what_is_shown_holds_no_secret(typed, display):
    source = parse_source(typed)

    assert source.display == str(source) == display
    assert "hunter2" in source.target
    assert "hunter2" not in repr(source)


@pytest.mark.parametrize(
    "path",
    [
        "Streaming/Channels/101",
        "ISAPI/Streaming/channels/102/httpPreview",
        "cam/realmonitor?channel=1&subtype=1",
        "h264Preview_01_sub",
        "axis-media/media.amp",
        "cgi-bin/mjpg/video.cgi",
        "live/ch00_0",
        "MediaInput/h264/stream_2",
        "front_door-720p/index.m3u8",
        "videoMain",
    ],
)
def test_the_usual_paths_are_shown(path):
    assert parse_source(f"rtsp://cam/{path}").display == f"rtsp://cam/{path}"


@pytest.mark.parametrize(
    "make",
    [
        lambda random: "".join(random.choices(string.ascii_letters + string.digits, k=16)),
        lambda random: random.randbytes(8).hex(),
        lambda random: str(uuid.UUID(bytes=random.randbytes(16))),
        lambda random: urlsafe_b64encode(random.randbytes(15)).decode(),
    ],
)
def test_generated_paths_are_hidden_and_known_to_the_log(make):
    random = Random(0)
    for secret in (make(random) for _ in range(500)):
        source = parse_source(f"rtsp://cam/live/{secret}")
        assert source.display == "rtsp://cam/live/***"
        assert secret in source.secrets


def test_secrets_list_every_spelling():
    secrets = parse_source("http://cam/v?token=t%20k&channel=1", "admin", "p@ $s").secrets

    assert {"p@ $s", "p%40%20%24s", "p%40%20$s", "YWRtaW46cEAgJHM=", "t k", "t%20k"} <= set(secrets)
    assert "1" not in secrets


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("rtsp://admin:hunter2/x@cam/s", "percent-encode"),
        ("rtsp://admin:123/hunter2@cam/s", "percent-encode"),
        ("rtsp://admin:hunter2@ss/#?%41 $x@cam/s", "percent-encode"),
        ("rtsp://admin:hunter2@%41@cam/s", "partly"),
        ("http://cam/v?password=a#hunter2", "%23"),
        ("rtsp://admin:hunter2", "host or port"),
        ("rtsp://admin:hunter2@cam:99999/s", "host or port"),
        ("rtsp://admin:hunter2@[1.2]/s", "host or port"),
        ("rtsp://admin:hunter2@cam/s\r\nX: y", "line break"),
        ("rtsp:/admin:hunter2@cam/s", "neither a file nor a URL"),
        ("admin:hunter2@cam/s", "neither a file nor a URL"),
        ('"rtsp://admin:hunter2@cam/s"', "no quotes"),
        ("rstp://admin:hunter2@cam/s", "not supported"),
        (f"rtsp://admin:hunter2{'x' * 130}@cam/s", "shorter password"),
        (f"http://admin:hunter2@cam/{'x' * 3000}", "longer than"),
        (" ", "empty"),
    ],
)
def test_a_doubtful_url_is_refused_without_being_quoted(typed, advice):
    with pytest.raises(UserError, match=advice) as raised:
        parse_source(typed)

    assert "hunter2" not in str(raised.value)
    assert raised.value.__context__ is None


def test_two_different_passwords_are_refused():
    with pytest.raises(UserError, match="different passwords"):
        parse_source("rtsp://admin:one@cam/s", password="two")


@pytest.mark.parametrize(
    "typed",
    ["a.mp4", "/dev/video0", "device:0", "file:///a.mp4", "concat:a|b", "pipe:0", "tcp://cam:1"],
)
def test_the_api_can_name_only_network_cameras(typed):
    with pytest.raises(UserError, match="must start with rtsp"):
        parse_source(typed, trusted=False)


@pytest.mark.parametrize(
    ("typed", "kind", "target"),
    [
        ("demo:", "demo", "demo:"),
        ("/dev/video2", "device", "/dev/video2"),
        ("device:USB Camera", "device", "USB Camera"),
        ("file:///videos/a%20b.mp4", "file", "/videos/a b.mp4"),
        ("12:30 100%.mp4", "file", "12:30 100%.mp4"),
    ],
)
def test_local_sources(typed, kind, target):
    source = parse_source(typed)

    assert (source.kind, source.target) == (kind, target)


@seeded
@given(awkward.filter(bool))
def test_any_password_survives_its_field_and_percent_encoding(password):
    from_field = parse_source("rtsp://cam/s", "admin", password)
    from_url = parse_source(f"rtsp://admin:{quote(password, safe='')}@cam/s")

    assert from_field.target == from_url.target
    assert unquote(urlsplit(from_field.target).password) == password


@seeded
@given(awkward, awkward)
def test_a_raw_password_is_hidden_or_refused(before, after):
    try:
        source = parse_source(f"rtsp://admin:{before}hunter2{after}@cam/s")
    except UserError as error:
        assert "hunter2" not in str(error)
    else:
        assert source.display == "rtsp://cam/s"
