"""One device's cameras: one for each video source, with its best stream."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import SplitResult, urlsplit

from onveef import envelopes, parsers

from oddframe.models.core.errors import UserError
from oddframe.service.config.source import DEFAULT_PORTS, parse_source
from oddframe.service.discovery.connection import Connection, Declined, DeviceError
from oddframe.service.discovery.replies import one_line, scope
from oddframe.service.discovery.streams import Stream, best_first

MAX_CHANNELS = 256
_MAX_STREAMS = 8
# What is left of `VideoSourceConfig_Channel1` without these is worth showing.
_BOILERPLATE = re.compile(r"video[ _]?(source|src|s\b|s_)|config(uration)?|token|\bvsc|_", re.I)


@dataclass(frozen=True, slots=True)
class Channel:
    """`label` is empty on a device with one camera. `url` has no login, but may hold a secret.

    `present` is the id of a camera that shows it already. With a `problem` it has no stream.
    """

    label: str
    url: str = field(default="", repr=False)
    stream: Stream | None = None
    notes: tuple[str, ...] = ()
    present: str | None = None
    problem: str = ""


async def read_name(device: Connection) -> str:
    """The name that its owner gave it, or else its model, or else ""."""
    path = device.address.path
    # The login works by now, but its user may lack the right to these calls.
    with suppress(DeviceError):
        scopes = parsers.parse_scopes(await device.call(path, envelopes.device_get_scopes()))
        if name := scope([each["scope_item"] for each in scopes], "name"):
            return name
        reply = await device.call(path, envelopes.device_get_information())
        return one_line(parsers.parse_device_information(reply).get("Model", ""))
    return ""


async def read_channels(device: Connection, known: Mapping[str, str]) -> list[Channel]:
    """`known` has the URL of each camera that is added already, by id."""
    services = await _services(device)
    # Only Media2 can describe H.265, but some devices list it and then have no profile there.
    for kind in ("media2", "media"):
        if kind in services:
            # The path alone: a device may name a former address, or another host altogether.
            media = Media(device, urlsplit(services[kind]).path, kind == "media2")
            with suppress(Declined):
                if channels := await media.channels(known):
                    return channels
    raise DeviceError("offers no video through ONVIF; add its streams by hand")


async def _services(device: Connection) -> dict[str, str]:
    path = device.address.path
    with suppress(Declined):
        services = parsers.parse_services(await device.call(path, envelopes.device_get_services()))
        if services.keys() & {"media", "media2"}:
            return services
    # All that a device from before ONVIF 2.0 has.
    return parsers.parse_capabilities(await device.call(path, envelopes.device_get_capabilities()))


@dataclass(frozen=True, slots=True)
class Media:
    """A device's Media or Media2 service."""

    device: Connection
    path: str
    second: bool

    async def channels(self, known: Mapping[str, str]) -> list[Channel]:
        request = envelopes.media_get_profiles(use_media2=self.second)
        names: dict[str, str] = {}
        streams: dict[str, list[Stream]] = {}
        for profile in parsers.parse_profiles(await self.device.call(self.path, request)):
            if source := profile.get("video_source"):
                token = source["source_token"] or source["token"]
                names.setdefault(token, source["name"])
                streams.setdefault(token, []).extend(_streams_in(profile))
        if len(names) > MAX_CHANNELS:
            raise DeviceError(f"has over {MAX_CHANNELS} channels; import them from a spreadsheet")
        if not any(streams.values()):
            return []
        host = self.device.address.host.strip("[]")
        here = {id: parts for id, url in known.items() if (parts := urlsplit(url)).hostname == host}
        return [
            await self._channel(label, best_first(each)[:_MAX_STREAMS], here)
            for label, each in zip(_labels(list(names.values())), streams.values(), strict=True)
        ]

    async def _channel(
        self, label: str, streams: list[Stream], here: Mapping[str, SplitResult]
    ) -> Channel:
        best = None
        for stream in streams:
            try:
                url, notes = await self._url(stream)
            except Declined:
                continue
            best = best or Channel(label, url, stream, notes)
            # It may have been added by another of its streams.
            for id, added in here.items():
                if _same_stream(added, urlsplit(url), only_camera=not label):
                    return replace(best, present=id)
            if not here:
                break
        return best or Channel(label, problem="it has no stream; is a camera connected to it?")

    async def _url(self, stream: Stream) -> tuple[str, tuple[str, ...]]:
        """Always on the device's own host, since the login will go there."""
        request = envelopes.media_get_stream_uri(
            profile_token=stream.token, use_media2=self.second, protocol2="RTSP"
        )
        told = parsers.parse_stream_uri(await self.device.call(self.path, request))
        host = self.device.address.host
        try:
            parts = urlsplit(told)
            url = parts._replace(netloc=f"{host}:{parts.port}" if parts.port else host).geturl()
            if parse_source(url, trusted=False).kind != "rtsp":
                raise Declined
        except (ValueError, UserError):
            raise Declined from None
        moved = parts.hostname != host.strip("[]")
        elsewhere = f"it names the host {one_line(parts.hostname or '')}; {host} is used instead"
        return url, tuple(filter(None, (stream.advice, elsewhere if moved else "")))


def _streams_in(profile: dict[str, Any]) -> list[Stream]:
    """None if it has no picture, as on a recorder's empty channel."""
    encoder = profile.get("video_encoder", {})
    width, height, fps, keyframe_every = (
        max(0, encoder.get(key) or 0) for key in ("width", "height", "fps_limit", "gop")
    )
    encoding = one_line(encoder.get("encoding", "")).upper()
    stream = Stream(profile["token"], encoding, width, height, fps, keyframe_every)
    return [stream] if width and height else []


def _labels(names: list[str]) -> list[str]:
    """The device's own name for each channel where that tells it apart, or else its position."""
    if len(names) == 1:
        return [""]
    labels = [one_line(_BOILERPLATE.sub(" ", name[:200])) for name in names]
    counts = Counter(labels)
    return [
        label if counts[label] == 1 and any(map(str.isalpha, label)) else f"channel {number}"
        for number, label in enumerate(labels, 1)
    ]


def _same_stream(added: SplitResult, told: SplitResult, *, only_camera: bool) -> bool:
    """ONVIF's URL is often the one that people type, with more in its query."""
    if added.scheme != told.scheme:
        return False
    if len({each.port or DEFAULT_PORTS[each.scheme] for each in (added, told)}) > 1:
        return False
    # A known camera's URL has stars for what may be secret.
    fields = {each for each in added.query.split("&") if each and not each.endswith("***")}
    same_path = added.path.lower() == told.path.lower()
    return only_camera or (same_path and fields <= set(told.query.split("&")))
