"""WS-Discovery: a probe on each of this machine's IPv4 networks. It carries no login.

The library's own loop keeps any number of replies, and does not say who sent each.
"""

import selectors
import socket
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from ipaddress import IPv4Address
from uuid import uuid4

import psutil
from onveef import wsdiscovery

from oddframe.models.core.errors import UserError
from oddframe.service.discovery.address import MAX_DEVICES, Address, parse_address
from oddframe.service.discovery.replies import scope, soap_text

GROUP = (wsdiscovery.WS_DISCOVERY_ADDRESS, wsdiscovery.WS_DISCOVERY_PORT)
# UDP is lossy, and a device may wait half a second before it answers.
ROUNDS = 3
ROUND_S = 1.0
# A device must match every type in a probe. Old ones know only the first, some new ones the second.
_TYPES = ("dn:NetworkVideoTransmitter", "tds:Device")
_BUFFER_BYTES = 2**21


@dataclass(frozen=True, slots=True)
class Device:
    """One that answered. `name` and `model` are its own claims, and may be empty."""

    address: Address
    name: str
    model: str


def interfaces() -> list[str]:
    """One IPv4 address for each network that is up and has multicast."""
    stats = psutil.net_if_stats()
    return [
        each.address
        for name, addresses in psutil.net_if_addrs().items()
        # Windows gives no flags.
        if name in stats and stats[name].isup and "multicast" in (stats[name].flags or "multicast")
        for each in addresses
        if each.family == socket.AF_INET
    ]


def find_devices() -> tuple[list[Device], bool]:
    """The devices by address, and whether more than `MAX_DEVICES` answered."""
    found: dict[tuple[IPv4Address, int], Device] = {}
    more = False
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        senders = {}
        for interface in interfaces():
            sender = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
            # One network that cannot be used must not hide the others.
            with suppress(OSError):
                _aim(sender, interface)
                senders[selector.register(sender, selectors.EVENT_READ).fd] = sender
        for _ in range(ROUNDS if senders else 0):
            for sender in senders.values():
                _probe(sender)
            until = time.monotonic() + ROUND_S
            while (left_s := until - time.monotonic()) > 0:
                for key, _ in selector.select(left_s):
                    if not (device := _receive(senders[key.fd])):
                        continue
                    place = IPv4Address(device.address.host), device.address.port
                    if place in found or len(found) < MAX_DEVICES:
                        found[place] = device
                    else:
                        more = True
    return [found[place] for place in sorted(found)], more


def _aim(sender: socket.socket, interface: str) -> None:
    sender.setblocking(False)
    sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(interface))
    # All devices answer at once.
    sender.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    sender.bind((interface, 0))


def _probe(sender: socket.socket) -> None:
    for types in _TYPES:
        probe = wsdiscovery.build_probe(message_id=uuid4().urn, types=types)
        with suppress(OSError):
            sender.sendto(probe.encode(), GROUP)


def _receive(sender: socket.socket) -> Device | None:
    try:
        data, (host, _) = sender.recvfrom(65535)
    except OSError:
        return None
    return device_in(data, host)


def device_in(reply: bytes, host: str) -> Device | None:
    """The device is where its reply came from: it may name a former address, or another's."""
    for match in wsdiscovery.parse_probe_matches(soap_text(reply))[:1]:
        # Printers and Windows answer some probes too.
        if "onvif" not in " ".join(match.scopes + match.xaddrs).lower():
            continue
        named = []
        for xaddr in match.xaddrs[:16]:
            with suppress(UserError):
                named.append(parse_address(xaddr))
        own = next((each for each in named if each.host == host), None)
        address = own or (replace(named[0], host=host) if named else parse_address(host))
        return Device(address, scope(match.scopes, "name"), scope(match.scopes, "hardware"))
    return None
