"""Chooses the packets of one stretch of time from a ring."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from oddframe.models.core.types import Polygon
from oddframe.service.ingest.packet_buffer import MAX_REORDERED, PacketGroup
from oddframe.service.ingest.packets import CodecParameters, Packet, starts_afresh

_MIN_STEP_S = 0.001
_MAX_B_FRAMES = 8
_MAX_LAST_FRAME_S = 1.0


@dataclass(frozen=True, slots=True)
class Excerpt:
    """The packets of one stretch of time.

    `groups` begin at the keyframe before `start_s`. Times rise strictly in display order.
    """

    groups: Sequence[PacketGroup]
    start_s: float
    end_s: float

    @property
    def packets(self) -> Iterator[Packet]:
        return (packet for group in self.groups for packet in group.packets)

    @property
    def masks(self) -> tuple[Polygon, ...]:
        """Removing a mask does not uncover what was seen while it was there."""
        return tuple(dict.fromkeys(mask for group in self.groups for mask in group.masks))

    @property
    def playable(self) -> bool:
        """A browser stops at the first damaged frame, and may at a change of size."""
        looks = {packet.look for packet in self.packets}
        kinds = {(look.size, look.pixel_format, look.pixel_aspect) for look in looks if look}
        joined = [after for before, after in pairwise(self.groups) if _reconnects(before, after)]
        return (
            all(look and look.playable for look in looks)
            and len(kinds) == 1
            and all(starts_afresh(group.packets[0]) for group in (self.groups[0], *joined))
        )


def last_seen_s(groups: Sequence[PacketGroup], before_s: float) -> float | None:
    times_s = (packet.time_s for group in groups for packet in group.packets if packet.look)
    return max((time_s for time_s in times_s if time_s <= before_s), default=None)


def excerpt(groups: Sequence[PacketGroup], start_s: float, end_s: float) -> Excerpt | None:
    """None if no intact frame was seen between the two times."""

    def wanted(packet: Packet) -> bool:
        return packet.look is not None and start_s <= packet.time_s <= end_s

    chosen = _without_undecoded_tails(groups)
    places = [place for place, group in enumerate(chosen) if any(map(wanted, group.packets))]
    if not places:
        return None
    chosen = [group for group in chosen[places[0] : places[-1] + 1] if group.packets]
    for group in chosen:
        group.packets = [replace(packet) for packet in group.packets]
    # Any beginning of the decoding order can be decoded.
    while not wanted(chosen[-1].packets[-1]):
        chosen[-1].packets.pop()

    shown = _in_display_order(chosen)
    skipped = next(place for place, packet in enumerate(shown) if wanted(packet))
    # A connection's backlog is dated by its arrival, which is later than the frames after it.
    for later, earlier in pairwise(reversed(shown)):
        earlier.time_s = min(earlier.time_s, later.time_s - _MIN_STEP_S)
    first_s, last_s = shown[skipped].time_s, shown[-1].time_s
    step_s = (last_s - first_s) / max(1, len(shown) - skipped - 1) or _MAX_LAST_FRAME_S
    return Excerpt(chosen, first_s, last_s + min(step_s, _MAX_LAST_FRAME_S))


def _reconnects(before: PacketGroup, after: PacketGroup) -> bool:
    return before.coding is not after.coding


def _without_undecoded_tails(groups: Sequence[PacketGroup]) -> list[PacketGroup]:
    """The pictures that a connection's decoder was still holding back have no time."""
    trimmed: list[PacketGroup] = []
    following: Counter[CodecParameters] = Counter()
    for group in reversed(groups):
        packets = group.packets
        following[group.coding] += len(packets)
        tail = range(max(0, following[group.coding] - MAX_REORDERED), len(packets))
        end = next((place for place in tail if packets[place].look is None), len(packets))
        # If many follow it, that packet was lost instead, and the good frames after it are wanted.
        lost = sum(packet.look is not None for packet in packets[end:]) > _MAX_B_FRAMES
        trimmed.append(replace(group, packets=packets if lost else packets[:end]))
    return trimmed[::-1]


def _in_display_order(groups: Sequence[PacketGroup]) -> list[Packet]:
    connections: dict[CodecParameters, list[Packet]] = {}
    for group in groups:
        connections.setdefault(group.coding, []).extend(p for p in group.packets if p.look)
    return [p for packets in connections.values() for p in sorted(packets, key=lambda p: p.rank)]
