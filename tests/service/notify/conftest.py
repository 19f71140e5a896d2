import socket
from contextlib import closing

import pytest

from oddframe.service.store.database import Database
from support.notifying import Site


@pytest.fixture
def site(tmp_path):
    with closing(Database(tmp_path)) as database:
        yield Site(database)


@pytest.fixture(autouse=True)
def only_this_machine(monkeypatch):
    """Apprise knows the real services' hosts, so a slip in a test would otherwise reach them."""
    resolve, refused = socket.getaddrinfo, []

    def resolve_locally(host, *arguments, **options):
        if host not in (None, "127.0.0.1", "localhost"):
            refused.append(host)
            raise socket.gaierror(f"tests do not reach {host}")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_locally)
    # A proxy on this machine would look the host up itself.
    monkeypatch.setenv("no_proxy", "*")
    yield
    assert not refused
