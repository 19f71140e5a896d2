"""The bus of a further process of one `serve`. Clips stay in it, and the rest is the first's."""

import json
from collections.abc import Collection, Mapping, Sequence

from pydantic import TypeAdapter

from oddframe.service.bus.base import Bus, Requests
from oddframe.service.bus.camera_list import login_of
from oddframe.service.bus.leases import CameraLeases, Lease, WorkerRole
from oddframe.service.bus.link import Link, Methods
from oddframe.service.bus.memory import MemoryBus, MemoryStreams
from oddframe.service.bus.messages import AlertEvent, Message, Report, ScoreItem
from oddframe.service.bus.requests import SentenceRequest
from oddframe.service.config.camera import Camera

_SCORES = TypeAdapter(list[ScoreItem])
_EVENTS = TypeAdapter(list[AlertEvent])
_REPORTS: TypeAdapter[list[Report]] = TypeAdapter(list[Report])


def bus_methods(bus: Bus) -> Methods:
    """What the first process answers, for a `LinkedBus`."""
    streams, requests = bus.streams, bus.requests
    return {
        "put_scores": lambda text: streams.put_scores(_SCORES.validate_json(text)),
        "put_event": lambda text: streams.put_event(*_EVENTS.validate_json(text)),
        "committed": lambda keys: list(streams.committed(keys)),
        "put_reports": lambda text: streams.put_reports(_REPORTS.validate_json(text)),
        "put_parcels": streams.put_parcels,
        "post": requests.post,
        "is_posted": requests.is_posted,
        "read": requests.read,
        "unpost": requests.unpost,
        "put_list": requests._put_list,
        "lists": requests._lists,
    }


def pack_cameras(cameras: Sequence[Camera]) -> str:
    """With their logins."""
    return json.dumps([each.model_dump(mode="json") | login_of(each) for each in cameras])


def unpack_cameras(text: str) -> list[Camera]:
    return [Camera(**fields) for fields in json.loads(text)]


def _pack(messages: Sequence[Message]) -> str:
    """Pydantic's own JSON has no NaN, so one bad score would spoil its batch."""
    return json.dumps([each.model_dump(mode="json") for each in messages])


class _LinkedStreams(MemoryStreams):
    """A worker's end of the streams."""

    def __init__(self, link: Link) -> None:
        super().__init__()
        self._call = link.call

    def put_scores(self, scores: Sequence[ScoreItem]) -> int:
        return int(self._call("put_scores", _pack(scores)))

    def put_event(self, event: AlertEvent) -> None:
        self._call("put_event", _pack([event]))

    def committed(self, keys: Collection[str]) -> set[str]:
        return set(self._call("committed", list(keys)))

    def put_reports(self, reports: Sequence[Report]) -> None:
        self._call("put_reports", _pack(reports))

    def put_parcels(self, queue: str, parcels: Sequence[bytes]) -> int:
        return int(self._call("put_parcels", queue, list(parcels)))


class _LinkedRequests(Requests):
    """The first process's `Requests`."""

    def __init__(self, link: Link) -> None:
        super().__init__()
        self._call = link.call

    def post(self, key: str, value: bytes, lifetime_s: float) -> None:
        self._call("post", key, value, lifetime_s)

    def is_posted(self, key: str) -> bool:
        return bool(self._call("is_posted", key))

    def read(self, keys: Sequence[str]) -> list[bytes | None]:
        return list(self._call("read", list(keys)))

    def unpost(self, key: str) -> None:
        self._call("unpost", key)

    def _put_list(self, topic: str, asker: str, lines: str, lifetime_s: float) -> None:
        self._call("put_list", topic, asker, lines, lifetime_s)

    def _lists(self, topic: str) -> list[bytes]:
        # The process that holds the text model answers these, once.
        return [] if topic == SentenceRequest.topic else list(self._call("lists", topic))


class _InheritedLeases(CameraLeases):
    """Those of a process that takes the place of one that has died."""

    def __init__(self, cameras: Collection[str]) -> None:
        self._inherited = set(cameras)

    def current(self, nodes: Mapping[str, str | None], *, able: bool = True) -> dict[str, Lease]:
        self._inherited &= nodes.keys()
        return {camera: Lease(inherited=camera in self._inherited) for camera in nodes}


class LinkedBus(MemoryBus):
    """The `Bus` of a further process. The cameras in `inherited` may have alerts open."""

    def __init__(self, link: Link, inherited: Collection[str] = ()) -> None:
        super().__init__(_LinkedStreams(link))
        self.requests = _LinkedRequests(link)
        self._inherited = inherited

    def leases(self, role: WorkerRole) -> CameraLeases:
        return _InheritedLeases(self._inherited)
