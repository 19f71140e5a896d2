"""TLS for FFmpeg, which cannot check a certificate against a fingerprint.

FFmpeg talks plainly to a port on loopback. Each of its connections is carried over a TLS
connection of its own, and not one byte is passed on before that one's certificate is checked.
"""

import hashlib
import selectors
import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from threading import Semaphore, Thread
from urllib.parse import urlsplit

from oddframe.service.config.source import Source, tls_server
from oddframe.service.ingest.failures import (
    NO_ANSWER,
    CameraError,
    CertificateError,
    explain_connect,
)

# In place of a fingerprint: an authority vouches for the host's name, so renewals are trusted too.
AUTHORITY = "authority"
# HLS, which needs the most, keeps a playlist and two segments open.
_MAX_CONNECTIONS = 8
# More than a TLS record, so that none is left half read where `select` cannot see it.
_CHUNK_BYTES = 1 << 16
# Python names OP_LEGACY_SERVER_CONNECT only from 3.12.
_LEGACY_SERVER_CONNECT = 0x4


class CertificatePins:
    """The certificate that each `host:port` is trusted with. `stored` is the API's record.

    Cameras sign their own, so a server that is not in the record is trusted with its first.
    """

    def __init__(self, stored: Mapping[str, str]) -> None:
        self.stored = stored
        self._first: dict[str, str] = {}
        self._latest: dict[str, str] = {}

    def of(self, server: str) -> str | None:
        return self.stored.get(server) or self._first.get(server)

    def trusts(self, server: str, fingerprint: str) -> bool:
        if self.of(server) is None:
            self._first.setdefault(server, fingerprint)
        self._latest[server] = fingerprint
        return self.of(server) == fingerprint

    def news(self, server: str) -> tuple[str, str] | None:
        """What the API should store, or else offer to an admin in place of what it has."""
        seen = (self._latest if server in self.stored else self._first).get(server)
        return None if seen is None or seen == self.stored.get(server) else (server, seen)


class TlsTunnel:
    """A loopback port that leads to one camera. `target` is the source's URL by way of it.

    `failure` says why a connection was not carried. FFmpeg sees only that it was closed.
    """

    def __init__(self, source: Source, pins: CertificatePins, timeout_s: float) -> None:
        self.failure: CameraError | None = None
        self._source, self._pins, self._timeout_s = source, pins, timeout_s
        self._free = Semaphore(_MAX_CONNECTIONS)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._near = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._far = urlsplit(source.display).netloc
        parts = urlsplit(source.target)
        login = parts.netloc.removesuffix(self._far)
        rest = source.target.removeprefix(f"{parts.scheme}://{parts.netloc}")
        self.target = f"{source.kind}://{login}{self._near}{rest}"
        self._closed = False
        # Should `close` not wake the thread, as on macOS, this does.
        self._listener.settimeout(timeout_s)
        Thread(target=self._accept, name="tunnel", daemon=True).start()

    def close(self) -> None:
        """Open connections end when FFmpeg closes them."""
        self._closed = True
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with self._listener, suppress(OSError):
            while not self._closed:
                with suppress(TimeoutError):
                    near, _ = self._listener.accept()
                    if self._free.acquire(blocking=False):
                        Thread(target=self._carry, args=(near,), name="tunnel", daemon=True).start()
                    else:
                        near.close()

    def _carry(self, near: socket.socket) -> None:
        with near:
            try:
                with self._dial() as far, suppress(OSError):
                    self._pump(near, far)
            except CameraError as error:
                self.failure = error
            finally:
                self._free.release()

    def _dial(self) -> ssl.SSLSocket:
        server, far = tls_server(self._source.display), None
        fingerprint = AUTHORITY
        try:
            if self._pins.of(server) in (None, AUTHORITY):
                with suppress(ssl.SSLError):
                    far = self._handshake(ssl.create_default_context())
            if far is None:
                far = self._handshake(_any_certificate())
                fingerprint = hashlib.sha256(far.getpeercert(True) or b"").digest().hex(":").upper()
        except (ssl.SSLError, ConnectionResetError):
            raise CameraError(
                f"the camera does not speak TLS on this port; check the port, and "
                f"{self._source.kind}:// against {self._source.kind}s://"
            ) from None
        except TimeoutError:
            raise CameraError(NO_ANSWER) from None
        except OSError as error:
            raise explain_connect(error, self._source) from None
        if not self._pins.trusts(server, fingerprint):
            far.close()
            raise CertificateError(
                "the camera's certificate has changed, so it gets no login; if the camera was "
                "reset or replaced, an admin can accept the new certificate on the camera's page"
            )
        return far

    def _handshake(self, context: ssl.SSLContext) -> ssl.SSLSocket:
        with socket.create_connection(self._source.address, self._timeout_s) as plain:
            return context.wrap_socket(plain, server_hostname=self._source.address[0])

    def _pump(self, near: socket.socket, far: ssl.SSLSocket) -> None:
        far.setblocking(False)
        with selectors.DefaultSelector() as selector:
            selector.register(near, selectors.EVENT_READ)
            selector.register(far, selectors.EVENT_READ)
            while True:
                for key, _ in selector.select():
                    try:
                        data = (far if key.fileobj is far else near).recv(_CHUNK_BYTES)
                    except ssl.SSLWantReadError:
                        continue
                    if not data:
                        return
                    if key.fileobj is far:
                        near.sendall(data)
                    else:
                        # A web server may serve several names. RTSP's Digest signs the URL as is.
                        host = "\r\nHost: {}\r\n".format
                        far.sendall(
                            data.replace(host(self._near).encode(), host(self._far).encode())
                        )


def _any_certificate() -> ssl.SSLContext:
    """Cameras outlive their firmware's TLS, and their certificates' names and dates."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
    context.options |= _LEGACY_SERVER_CONNECT
    # Without a signing key's proof, anybody could show the trusted certificate.
    context.set_ciphers("DEFAULT:!aNULL:@SECLEVEL=0")
    return context
