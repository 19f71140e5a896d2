"""Cameras from go2rtc's `streams:`, and the camera behind one of its restreams."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote

from oddframe.models.core.errors import UserError
from oddframe.service.config.document import dotted
from oddframe.service.config.source import DEFAULT_PORTS, MAX_LENGTH
from oddframe.service.importing.checking import check_count, checked
from oddframe.service.importing.proposal import REFERENCE, Imported, Proposal

_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::([^}]*))?\}")
_LOOPBACK = re.compile(
    r"rtsp://(?:[^/]*@)?(?:127\.0\.0\.1|localhost|\[::1\]):(\d+)/([^?#]+).*", re.I
)
_LOGIN = re.compile(r"(\w+://)([^/?#:]*)(?::([^/?#]*))?@(.*)", re.S)
# go2rtc's spellings of TLS with any certificate. oddframe keeps to the first that it is shown.
_SCHEMES = {"rtspx": "rtsps", "httpx": "https"} | {scheme: scheme for scheme in DEFAULT_PORTS}
_SUB_STREAM = re.compile(r"(.+?)[_.-](?:sub|substream|sd|low)", re.I)
_MAX_HOPS = 4
_MAX_SOURCES = 8


def as_map(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_texts(value: Any) -> list[str]:
    """One text may stand for a list of one."""
    return [
        each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)
    ]


def own_values(section: Any) -> dict[str, str]:
    """The variables that a config defines itself. This process's are never read."""
    texts = {name: value for name, value in as_map(section).items() if isinstance(value, str)}
    return {name: value[: MAX_LENGTH + 1] for name, value in texts.items()}


def at_url(url: str, notes: tuple[str, ...] = ()) -> Proposal:
    """With the login apart, so that a variable in it can take any password."""
    variables = tuple(dict.fromkeys(found[1] for found in REFERENCE.finditer(url)))
    camera = Proposal("", url, notes=notes, variables=variables)
    if variables and (login := _LOGIN.fullmatch(url)):
        scheme, username, password, rest = login.groups("")
        return replace(
            camera, url=scheme + rest, username=unquote(username), password=unquote(password)
        )
    return camera


class Streams:
    """go2rtc's streams. `expand` puts in the variables of a config that holds go2rtc's."""

    def __init__(self, config: Mapping[str, Any], expand: Callable[[str], str] = str) -> None:
        self.sources = {
            name: as_texts(as_map(value).get("url", value))
            for name, value in as_map(config.get("streams")).items()
        }
        self.used: set[str] = set()
        listen = "".join(as_texts(as_map(config.get("rtsp")).get("listen")))
        self._port = found[1] if (found := re.search(r":(\d{1,5})$", listen)) else "8554"
        self._values = own_values(config.get("env"))
        self._expand = expand

    def restreamed(self, url: str) -> str | None:
        """The stream that this URL reads from go2rtc, on go2rtc's own machine."""
        found = _LOOPBACK.fullmatch(url)
        return unquote(found[2]).rstrip("/") if found and found[1] == self._port else None

    def advice(self, name: str) -> str:
        return f"add its restream, rtsp://HOST:{self._port}/{quote(dotted((name,)), '…')}"

    def camera(self, name: str, through: tuple[str, ...] = ()) -> Proposal:
        """At the first source with video that oddframe can read. Raises `UserError` if none."""
        self.used.add(name)
        sources, causes = self.sources.get(name, []), []
        for text in sources[: _MAX_SOURCES if len(through) < 2 else 1]:
            try:
                camera = self._source(text[: MAX_LENGTH + 1], (*through, name))
            except UserError as error:
                causes.append(str(error))
            else:
                others = ("its other sources in go2rtc are not used",) if sources[1:] else ()
                return replace(camera, notes=tuple(dict.fromkeys(camera.notes + others)))
        raise UserError(causes[0] if causes else "it has no source in go2rtc")

    def _source(self, text: str, through: tuple[str, ...]) -> Proposal:
        text = _VARIABLE.sub(self._value, self._expand(text.strip()))
        url, *options = text.removeprefix("ffmpeg:").split("#")
        if any("@" in option and "=" not in option.partition("@")[0] for option in options):
            raise UserError("its password seems to hold a #, which go2rtc needs as %23")
        keys = {option.partition("=")[0] for option in options}
        only_sound = text.startswith("ffmpeg:") and "audio" in keys and "video" not in keys
        if only_sound or "media=audio" in options:
            raise UserError("its source has only sound")
        if keys & {"rotate", "raw"}:
            raise UserError("its picture is turned or filtered by go2rtc")
        known = sorted(key for key in keys if re.fullmatch("[a-z_]{1,16}", key))
        notes = (
            (f"options of go2rtc that are not carried over: {', '.join(known)}",) if known else ()
        )
        other = url if url in self.sources and url not in through else self.restreamed(url)
        if other is not None:
            if other in through or len(through) > _MAX_HOPS:
                raise UserError("its source is go2rtc's own stream")
            camera = self.camera(other, through)
            return replace(camera, notes=camera.notes + notes)
        if REFERENCE.fullmatch(url):
            return at_url(url, notes)
        scheme, _, rest = url.partition("://")
        if scheme.lower() not in _SCHEMES:
            kind = re.match(r"[a-z]{2,12}:", url) or re.match("ffmpeg:", text)
            raise UserError(f"its {f'`{kind[0]}` ' if kind else ''}source cannot be read")
        return at_url(f"{_SCHEMES[scheme.lower()]}://{rest}", notes)

    def _value(self, found: re.Match[str]) -> str:
        return self._values.get(found[1], found[0] if found[2] is None else found[2])


def read_go2rtc(
    config: Mapping[str, Any], name: str, expand: Callable[[str], str] = str
) -> Imported:
    streams = Streams(config, expand)
    check_count(len(streams.sources), name)
    cameras: dict[str, Proposal] = {}
    for stream in streams.sources:
        try:
            camera = streams.camera(stream)
        except UserError as error:
            camera = Proposal("", problem=f"{error}; {streams.advice(stream)}")
        place = dotted(("streams", stream))
        cameras[stream] = checked(replace(camera, name=stream, id=stream, place=place))
    notes = []
    first: dict[tuple[str, str], Proposal] = {}
    # A stream that only converts another has the longer name, such as `door_h264`.
    for stream in sorted(cameras, key=len):
        if not (camera := cameras[stream]).problem:
            known = first.setdefault((camera.url, camera.username), camera)
            if known is not camera:
                notes.append(f"`{cameras.pop(stream).place}` has the source of `{known.place}`")
    for stream, camera in list(cameras.items()):
        if (sub := _SUB_STREAM.fullmatch(stream[:100])) and not camera.problem:
            mains = (sub[1] + ending for ending in ("", "_main", "-main", ".main", "_hd", "_high"))
            if stream in cameras and (main := next((m for m in mains if m in cameras), None)):
                notes.append(f"`{cameras.pop(main).place}` is left out for its sub-stream")
                cameras[stream] = checked(replace(camera, name=sub[1], id=sub[1]))
    if unread := [dotted((key,)) for key in config if key not in ("streams", "env")]:
        notes.append(f"not carried over: {', '.join(unread)}")
    return Imported(list(cameras.values()), notes)
