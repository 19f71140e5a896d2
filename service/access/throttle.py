"""Slows down guessing. Each address has turns, and only a wrong token uses one up."""

import time
from collections import OrderedDict
from collections.abc import Callable
from ipaddress import IPv6Address, ip_address

BURST = 10
TURN_S = 0.5
MAX_WAIT_S = 2.0
MAX_ADDRESSES = 10_000


class Throttle:
    """A rate limit on wrong tokens, by address. For use on one event loop."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._paid_at: OrderedDict[str, float] = OrderedDict()

    def take(self, address: str) -> float | None:
        """Seconds until the turn that this reserves, or None if too many are waiting."""
        key, now = _owner(address), self._clock()
        paid_at = max(now, self._paid_at.get(key, now))
        if (wait_s := paid_at - now - (BURST - 1) * TURN_S) > MAX_WAIT_S:
            return None
        self._paid_at[key] = paid_at + TURN_S
        self._paid_at.move_to_end(key)
        if len(self._paid_at) > MAX_ADDRESSES:
            self._paid_at.popitem(last=False)
        return max(0.0, wait_s)

    def give_back(self, address: str) -> None:
        if (key := _owner(address)) in self._paid_at:
            self._paid_at[key] -= TURN_S


def _owner(address: str) -> str:
    """One IPv6 customer has a whole /64."""
    try:
        ip = ip_address(address)
    except ValueError:
        return ""
    if isinstance(ip, IPv6Address):
        return str(ip.ipv4_mapped or ip.packed[:8].hex())
    return address
