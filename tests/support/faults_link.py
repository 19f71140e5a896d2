"""A network link on loopback that can be cut."""

import socket
from contextlib import suppress
from threading import Event, Thread

_CHUNK_BYTES = 1 << 16
# What is overheard overlaps by this much, so that a message split over two reads is seen whole.
_OVERLAP_BYTES = 1024


class Link:
    """Relays TCP from `port` to a port on this machine.

    While it is cut, nothing passes and nothing is refused. As with a pulled cable, what was sent
    meanwhile arrives late once it is mended. `overhear` sees what clients send, cut or not.
    """

    def __init__(self, target_port, overhear=lambda data: None):
        self.carried_bytes = 0
        self._trigger, self._losses = None, 0
        self._target_port = target_port
        self._overhear = overhear
        self._whole = Event()
        self._whole.set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._whole.clear()

    def cut_at(self, words):
        """Cut just as a client sends these bytes, so that they do not arrive."""
        self._trigger = words

    @property
    def is_cut(self):
        return not self._whole.is_set()

    def mend(self, *, lose=False):
        """`lose` ends the connections instead, as for a sender whose machine has gone."""
        self._trigger = None
        self._losses += lose
        self._whole.set()

    def close(self):
        self.mend()
        _hang_up(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                Thread(target=self._join, args=self._listener.accept()[:1], daemon=True).start()

    def _join(self, client):
        losses = self._losses
        self._whole.wait()
        address = ("127.0.0.1", self._target_port)
        with suppress(OSError), client, socket.create_connection(address) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = Thread(target=self._pump, args=(server, client, losses), daemon=True)
            back.start()
            self._pump(client, server, losses, self._hear)
            back.join()

    def _hear(self, data):
        self._overhear(data)
        if (words := self._trigger) and words in data:
            self.cut()

    def _pump(self, source, sink, losses, overhear=lambda data: None):
        tail = b""
        with suppress(OSError):
            while data := source.recv(_CHUNK_BYTES):
                overhear(tail := tail[-_OVERLAP_BYTES:] + data)
                self._whole.wait()
                if losses != self._losses:
                    break
                sink.sendall(data)
                self.carried_bytes += len(data)
        self._whole.wait()
        _hang_up(sink)


def _hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
