import datetime
import socket
import time
import traceback
from contextlib import ExitStack

import pytest
import typer
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from typer.testing import CliRunner

from oddframe.models.core.errors import UserError
from oddframe.service.cli.check import probe
from oddframe.service.config.source import parse_source
from oddframe.service.ingest.connection import Timeouts
from oddframe.service.ingest.probe import probe_source
from support import cameras
from support.media import write_audio, write_video
from support.programs import free_port
from support.rtsp import mediamtx, publish
from support.tls import Certificate, tls_front


def run(*arguments, **environment):
    app = typer.Typer()
    app.command()(probe)
    return CliRunner().invoke(app, [str(argument) for argument in arguments], env=environment)


def failure(*arguments):
    result = run(*arguments)
    assert result.exit_code == 1
    assert isinstance(result.exception, UserError)
    error = result.exception
    while error is not None:
        assert "hunter2" not in "".join(traceback.format_exception_only(error)) + result.output
        error = error.__context__
    return str(result.exception)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "a.mp4", 30, keyframe_every=5)


def test_a_working_camera_a_wrong_login_and_a_wrong_path(video):
    settings = {"username": "cam", "password": "hunter2", "rtspAuthMethods": ["digest"]}
    with mediamtx(**settings) as rtsp:
        assert "asks for a login" in failure(rtsp.url())
        assert "refused the login" in failure(rtsp.url(), "--username=cam", "--password=hunter22")
        assert "no stream at this" in failure(rtsp.url(), "--username=cam", "--password=hunter2")
        with publish(video, rtsp.url()):
            result = run(rtsp.url(), "--username=cam", ODDFRAME_CAMERA_PASSWORD="hunter2")

    assert result.exit_code == 0
    assert all(fact in result.output for fact in ("h264", "160x120", " fps"))
    assert "hunter2" not in result.output


def test_rtsps_with_a_self_signed_certificate(tmp_path, video):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=cam")
    years = datetime.datetime(2020, 1, 1), datetime.datetime(2100, 1, 1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *years)
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (tmp_path / "crt").write_bytes(certificate.sign(key, hashes.SHA256()).public_bytes(pem))
    (tmp_path / "key").write_bytes(key.private_bytes(pem, pkcs8, serialization.NoEncryption()))
    address = f"127.0.0.1:{free_port()}"
    with (
        mediamtx(
            rtspEncryption="optional",
            rtspsAddress=address,
            rtspServerCert=str(tmp_path / "crt"),
            rtspServerKey=str(tmp_path / "key"),
        ) as rtsp,
        publish(video, rtsp.url()),
    ):
        found = probe_source(parse_source(f"rtsps://{address}/cam", trusted=False), Timeouts(), 0.2)

    assert found.size == (160, 120)


def test_rtsp_over_udp_only(video):
    ports = {"rtpAddress": f"127.0.0.1:{(port := free_port() & ~1)}"}
    ports["rtcpAddress"] = f"127.0.0.1:{port + 1}"
    with mediamtx(rtspTransports=["udp"], **ports) as rtsp, publish(video, rtsp.url(), "udp"):
        assert "160x120" in run(rtsp.url()).output


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
@pytest.mark.parametrize("algorithms", [["SHA-256"], ["MD5", "SHA-256"], ["SHA-256", "MD5"]])
def test_a_digest_that_ffmpeg_cannot_give_is_not_called_a_wrong_login(scheme, algorithms):
    challenge = 'WWW-Authenticate: Digest realm="c", nonce="n", algorithm={}\r\n'.format
    respond = cameras.status("401 Unauthorized", "".join(map(challenge, algorithms)))
    with cameras.server(respond) as server:
        said = failure(f"{scheme}://a:hunter2@127.0.0.1:{server.port}/v")

    tried = any(cameras.header(lines, "Authorization") for lines in server.requests)
    assert tried == (algorithms[-1] == "MD5")
    assert ("refused the login" if tried else "to MD5 alone, or restream") in said


def test_a_restream_that_takes_nine_seconds_to_answer():
    stream = cameras.mjpeg()
    with cameras.server(lambda *asked: time.sleep(9) or stream(*asked)) as server:
        found = probe_source(parse_source(f"http://127.0.0.1:{server.port}/v"), Timeouts(), 0.2)

    assert found.first_frame_s > 9


@pytest.mark.parametrize("scheme", ["http", "https", "rtsps"])
def test_cameras_are_reached_past_the_environments_proxy(tmp_path, video, monkeypatch, scheme):
    write_video(tmp_path / "a.ts", 30)
    (tmp_path / "cam.m3u8").write_text(
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\na.ts\n#EXT-X-ENDLIST\n"
    )
    with ExitStack() as stack:
        if scheme == "rtsps":
            server = stack.enter_context(mediamtx())
            stack.enter_context(publish(video, server.url("cam.m3u8")))
        else:
            server = stack.enter_context(cameras.server(cameras.files(tmp_path)))
        if scheme != "http":
            server = stack.enter_context(tls_front(server.port, Certificate()))
        proxy = stack.enter_context(cameras.server(cameras.status("502 Bad Gateway")))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
        monkeypatch.setenv("no_proxy", "")
        result = run(f"{scheme}://127.0.0.1:{server.port}/cam.m3u8")

    assert not proxy.requests
    assert "160x120" in result.output


def test_the_interval_between_keyframes(tmp_path):
    write_video(tmp_path / "a.ts", 450, keyframe_every=400)
    with cameras.server(cameras.files(tmp_path)) as server:
        output = run(f"http://127.0.0.1:{server.port}/a.ts").output

    assert "keyframes    40 s apart" in output
    assert "smart codec" in output


def test_a_file(video):
    output = run(video).output

    assert "160x120, scored at 160x120" in output
    assert " 10 fps" in output


@pytest.mark.parametrize("name", ["a.ts", "a.mkv", "a.flv", "a.mp4", "a.h264"])
def test_video_over_http(tmp_path, name):
    write_video(tmp_path / name, 30, container_options={"movflags": "+faststart"})
    with cameras.server(cameras.files(tmp_path)) as server:
        result = run(f"http://127.0.0.1:{server.port}/{name}")

    assert "h264" in result.output


def test_a_playlist_reaches_its_server_but_no_local_file(tmp_path):
    segment = write_video(tmp_path / "a.ts", 30)
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{}\n#EXT-X-ENDLIST\n"
    (tmp_path / "served.m3u8").write_text(playlist.format("a.ts"))
    (tmp_path / "local.m3u8").write_text(playlist.format(segment.as_uri()))
    (tmp_path / "list").write_text("ffconcat version 1.0\nfile a.ts\n")

    with cameras.server(cameras.files(tmp_path)) as server:
        assert " 10 fps" in run(f"http://127.0.0.1:{server.port}/served.m3u8").output
        assert "not a video stream" in failure(f"http://127.0.0.1:{server.port}/local.m3u8")
        assert "not a video stream" in failure(f"http://127.0.0.1:{server.port}/list")


def test_a_redirect_reaches_no_local_file(video):
    # With its own host and port in the URL, the server is all that FFmpeg could connect to.
    port = free_port()
    moved = cameras.status("302 Found", f"Location: file://127.0.0.1:{port}{video}\r\n")
    with cameras.server(moved, port):
        assert "not a video stream" in failure(f"http://127.0.0.1:{port}/v")


def test_an_unknown_name(monkeypatch):
    def unknown(*arguments, **options):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)

    assert "DNS does not know the name" in failure(f"rtsp://localhost:{free_port()}/v")


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_a_closed_port(scheme):
    assert "refused the connection" in failure(f"{scheme}://a:hunter2@127.0.0.1:{free_port()}/v")


@pytest.mark.parametrize(
    ("scheme", "respond", "cause"),
    [
        ("http", cameras.status("404 Not Found"), "no stream at this path"),
        ("http", cameras.status("503 Busy"), "limit of viewers"),
        ("rtsp", cameras.status("400 Bad Request"), "rejected the request"),
        ("http", cameras.status("200 OK"), "not a video stream"),
        ("rtsp", lambda lines, send, state: None, "offers no video over RTSP"),
    ],
)
def test_a_server_that_gives_no_video(scheme, respond, cause):
    with cameras.server(respond) as server:
        assert cause in failure(f"{scheme}://a:hunter2@127.0.0.1:{server.port}/v?pwd=hunter2")


def test_local_sources_that_give_no_video(tmp_path):
    unknown = write_video(tmp_path / "a.mkv")
    unknown.write_bytes(unknown.read_bytes().replace(b"V_MPEG4/ISO/AVC", b"V_UNKNOWN/CODEC"))

    assert "codec that FFmpeg cannot decode" in failure(unknown)
    assert "sound but no video" in failure(write_audio(tmp_path / "a.m4a"))
    assert "no such file" in failure(tmp_path / "missing.mp4")
    assert "device cannot be opened" in failure(f"device:{tmp_path / 'missing'}")
