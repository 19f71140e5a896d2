"""Small loopback servers that behave, or misbehave, as cameras do."""

import socketserver
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import cv2

from support.media import moving_pictures


@dataclass
class Server:
    """`requests` holds the lines of every request so far."""

    port: int = 0
    requests: list = field(default_factory=list)
    closing: threading.Event = field(default_factory=threading.Event)


@contextmanager
def server(respond, port=0):
    """Calls `respond(lines, send, server)` for each HTTP or RTSP request. True keeps the line."""
    state = Server()

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                while lines := list(iter(lambda: self.rfile.readline().decode().strip(), "")):
                    state.requests.append(lines)
                    if not respond(lines, self.wfile.write, state):
                        return

    class Listener(socketserver.ThreadingTCPServer):
        daemon_threads = allow_reuse_address = True

    with Listener(("127.0.0.1", port), Handler) as listener:
        state.port = listener.server_address[1]
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield state
        finally:
            state.closing.set()
            listener.shutdown()


def header(lines, name):
    return next((line.split(": ", 1)[1] for line in lines if line.startswith(f"{name}:")), None)


def silent(lines, send, state):
    state.closing.wait()


def status(code, extra=""):
    """Gives every request the same reply, in the protocol that it came in."""

    def respond(lines, send, state):
        version, sequence = lines[0].split()[-1], header(lines, "CSeq")
        send(f"{version} {code}\r\nCSeq: {sequence}\r\n{extra}Content-Length: 0\r\n\r\n".encode())
        return version.startswith("RTSP")

    return respond


refuses_login = status("401 Unauthorized", 'WWW-Authenticate: Basic realm="camera"\r\n')


def files(folder):
    def respond(lines, send, state):
        body = (folder / lines[0].split()[1].lstrip("/")).read_bytes()
        send(
            b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % len(body) + body
        )

    return respond


def mjpeg(fps=20, garbled=None):
    """A multipart JPEG stream. While the `garbled` event is set, its parts hold no picture."""
    jpegs = [cv2.imencode(".jpg", picture)[1].tobytes() for picture in moving_pictures(20)]

    def respond(lines, send, state):
        send(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=cut\r\n\r\n")
        while True:
            for jpeg in jpegs:
                body = bytes(len(jpeg)) if garbled and garbled.is_set() else jpeg
                head = b"--cut\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(
                    body
                )
                send(head + body + b"\r\n")
                if state.closing.wait(1 / fps):
                    return

    return respond
