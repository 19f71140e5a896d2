"""Why a camera gives no video, and what to do about it.

FFmpeg's exceptions carry the URL, password and all. Only their `strerror` leaves this module.
"""

import errno
import re
import socket
from contextlib import suppress
from urllib.parse import urlsplit

import av

from oddframe.models.core.errors import UserError
from oddframe.service.config.source import DEFAULT_PORTS, Source

SILENT = "the camera sends no video; check its power and its network link"
NO_PICTURE = (
    "data arrives but no frame decodes intact; set the camera to H.264 or H.265 with a keyframe "
    "at least once a minute and no stream encryption, and check its network link"
)
NO_ANSWER = "the camera does not answer; check that it is on, and its address and port"
OTHER_DIGEST = (
    "the camera asks for a Digest login with SHA-256, and only MD5 can be given; set its Digest "
    "algorithm to MD5 alone, or restream it"
)
TOO_SLOW = (
    "decoding is slower than the video, so some is skipped; use the camera's sub-stream, or give "
    "ingest more CPU"
)
_NOT_CONNECTED = (errno.ECONNREFUSED, errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ETIMEDOUT)
_MAX_LINES = 100
_MAX_LINE_BYTES = 4096


class CameraError(UserError):
    """A camera gives no video. The message has the cause and the remedy, and no secret."""


class LoginError(CameraError):
    """A refused login. Trying again soon could lock the camera's account."""


class CertificateError(CameraError):
    """A changed certificate. Another device may be answering in the camera's place."""


def explain_connect(error: OSError, source: Source) -> CameraError:
    """For a connection that was never made."""
    host, port = source.address
    if isinstance(error, ConnectionRefusedError):
        return CameraError(
            f"{host} refused the connection on port {port}; check the port, and that "
            f"{source.kind.upper()} is switched on in the camera's settings"
        )
    return CameraError(
        f"{host} cannot be reached on port {port} ({error.strerror or 'no reply'}); check the "
        "address, that the camera is powered, and any firewall on the way"
    )


def explain_open(error: av.FFmpegError, source: Source, *, timed_out: bool) -> CameraError:
    """FFmpeg reports a timeout as one of several other errors, so the caller says."""
    if source.kind == "device":
        return CameraError(
            f"the device cannot be opened ({error.strerror}); check its name, that no other "
            "program is using it, and that this user may (on Linux, the video group)"
        )
    if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
        return LoginError(
            "the camera refused the login; check the username and password, and that this "
            "account may view the stream and is not locked"
            if source.has_login or "***" in source.view
            else "the camera asks for a login; give a username and password"
        )
    if isinstance(error, av.HTTPNotFoundError):
        return CameraError(
            "the server has no stream at this path; look up the path in the camera's manual, "
            "or start whatever publishes to it"
        )
    if isinstance(error, av.HTTPClientError | av.HTTPServerError):
        return CameraError(
            f"the camera rejected the request ({error.strerror}); check the path, and that the "
            "camera has not reached its limit of viewers"
        )
    if isinstance(error, OSError) and error.errno in _NOT_CONNECTED:
        return explain_connect(error, source)
    if timed_out:
        return CameraError(NO_ANSWER)
    if source.kind == "http":
        return CameraError(
            f"the reply is not a video stream ({error.strerror}); use the URL of the stream, not "
            "of a web page or a snapshot, and check http:// against https://"
        )
    return CameraError(
        f"the server offers no video over RTSP ({error.strerror}); check the port and the "
        "path, and rtsp:// against rtsps://"
    )


def explain_read(error: av.FFmpegError) -> CameraError:
    if isinstance(error, av.ExitError | TimeoutError):
        return CameraError(SILENT)
    return CameraError(f"the stream broke off ({error.strerror}); check the camera's network link")


def wants_other_digest(url: str, timeout_s: float) -> bool:
    """Whether the server's last Digest challenge, the one that FFmpeg answers, is not for MD5.

    `url` is rtsp:// or http://. Its login is not sent.
    """
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    path = parts._replace(scheme="", netloc="").geturl() or "/"
    request = f"GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n"
    if parts.scheme == "rtsp":
        request = f"DESCRIBE rtsp://{host}{path} RTSP/1.0\r\nCSeq: 1\r\n\r\n"
    address, other = (parts.hostname, parts.port or DEFAULT_PORTS[parts.scheme]), False
    with (
        suppress(OSError),
        socket.create_connection(address, timeout_s) as server,
        server.makefile("rb") as reply,
    ):
        server.sendall(request.encode())
        for _ in range(_MAX_LINES):
            if not (line := reply.readline(_MAX_LINE_BYTES).strip().lower()):
                break
            if re.match(rb"www-authenticate:\s*digest", line):
                other = bool(re.search(rb'algorithm="?sha', line))
    return other
