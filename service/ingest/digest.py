"""Tells a wrong login from a kind of login that FFmpeg cannot give."""

import re
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from oddframe.service.ingest.source import DEFAULT_PORTS

_MAX_LINES = 100
_MAX_LINE_BYTES = 4096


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
