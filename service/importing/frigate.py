"""Cameras from Frigate's config, with their zones, motion masks and what they alert on.

A motion mask hides nothing in Frigate, so it becomes an ignore zone and never a privacy mask. Its
zones hold the bottom middle of a box, as those of rules do, so none becomes a watch zone.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from oddframe.models.core.errors import UserError
from oddframe.service.config.document import dotted
from oddframe.service.config.rules import object_meant
from oddframe.service.config.shapes import MAX_CORNERS, MAX_SHAPES, parse_shapes
from oddframe.service.config.source import MAX_LENGTH
from oddframe.service.importing.checking import check_count, checked, plain_name
from oddframe.service.importing.go2rtc import (
    Streams,
    as_map,
    as_texts,
    at_url,
    own_values,
    read_go2rtc,
)
from oddframe.service.importing.proposal import Imported, Proposal

Keys = tuple[str, ...]

_VARIABLE = re.compile(r"\{\{|\}\}|\$?\{(FRIGATE_[A-Za-z0-9_]+)\}")
# Frigate percent-encodes what this finds, so there the password is written as it is.
_RAW_LOGIN = re.compile(r"(\w+://)((?:[\w-]|\$\{\w+\})+):(\S+)@(.*)")
_FALSE = ("false", "no", "off", "0")
_MAX_LISTED = 40


class _Config:
    """Frigate's config, which notes what was read so that the rest can be listed."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values
        self._read: set[Keys] = set()
        self._entered: set[Keys] = set()

    def peek(self, *keys: str) -> Any:
        value: Any = self._values
        for key in keys:
            value = as_map(value).get(key)
        return value

    def take(self, *keys: str) -> Any:
        if (value := self.peek(*keys)) is not None:
            self._read.add(keys)
            self._entered.update(keys[:n] for n in range(len(keys)))
        return value

    def inherited(self, camera: Keys, *keys: str) -> Any:
        """A camera's own value, or else that of the global section."""
        own = self.take(*camera, *keys)
        return self.take(*keys) if own is None else own

    def unread(self, *keys: str) -> list[str]:
        names = [dotted(each[len(keys) :]) for each in self._unread(keys)]
        listed = ", ".join(names[:_MAX_LISTED])
        more = f" and {len(names) - _MAX_LISTED} more" if names[_MAX_LISTED:] else ""
        return [f"not carried over: {listed}{more}"] if names else []

    def _unread(self, keys: Keys) -> Iterator[Keys]:
        for key, value in as_map(self.peek(*keys)).items():
            here = (*keys, key)
            if value not in (None, "", [], {}) and here not in self._read:
                # Object masks lie in `objects`, and should be missed by name.
                inside = here in self._entered or "objects" in here
                yield from self._unread(here) if inside and as_map(value) else [here]


def read_frigate(values: Mapping[str, Any], name: str) -> Imported:
    config = _Config(values)
    variables = own_values(config.take("environment_vars"))

    def expand(text: str) -> str:
        """A variable that the file does not define becomes `${NAME}`."""
        return _VARIABLE.sub(
            lambda found: variables.get(found[1], f"${{{found[1]}}}") if found[1] else found[0][0],
            text[: MAX_LENGTH + 1],
        )

    go2rtc, ids = as_map(config.peek("go2rtc")), as_map(config.take("cameras"))
    for keys in (("version",), ("go2rtc", "streams"), ("go2rtc", "env")):
        config.take(*keys)
    if not ids:
        found = read_go2rtc({key: go2rtc.get(key) for key in ("streams", "env")}, name, expand)
        return Imported(found.cameras, found.notes + config.unread())
    check_count(len(ids), name)
    streams, cameras = Streams(go2rtc, expand), []
    notes: list[str] = []
    groups = _groups(config, notes)
    for id in ids:
        if _is_off(config.take("cameras", id, "enabled")):
            notes.append(f"the camera {dotted((id,))} is left out, as it is disabled")
        else:
            cameras.append(checked(_Camera(config, id).proposal(streams, expand, groups.get(id))))
    if unused := [dotted((stream,)) for stream in streams.sources if stream not in streams.used]:
        notes.append(f"no camera detects on these streams of go2rtc: {', '.join(unused)}")
    return Imported(cameras, notes + config.unread())


def _is_off(value: Any) -> bool:
    return isinstance(value, str) and value.lower() in _FALSE


def _words(value: Any) -> list[str]:
    return [word.strip() for text in as_texts(value) for word in text.split(",") if word.strip()]


def _groups(config: _Config, notes: list[str]) -> dict[str, str]:
    groups: dict[str, str] = {}
    for group, values in as_map(config.take("camera_groups")).items():
        name = plain_name(group)
        members = _words(as_map(values).get("cameras"))
        if others := [dotted((id,)) for id in members if groups.setdefault(id, name) != name]:
            notes.append(f"a camera has one group, so `{name}` lacks {', '.join(others)}")
    return groups


class _Camera:
    """Reads one of Frigate's cameras."""

    def __init__(self, config: _Config, id: str) -> None:
        self._config, self._id, self._keys = config, id, ("cameras", id)
        self._notes: list[str] = []

    def proposal(
        self, streams: Streams, expand: Callable[[str], str], group: str | None
    ) -> Proposal:
        camera = self._source(streams, expand)
        zones = self._zones()
        settings = {
            "group": group,
            "ignore_zones": self._masks(),
            "zones": {plain_name(name): shape for name, shape in zones.items()},
            "rules": self._rules(list(zones)),
        }
        friendly = "".join(as_texts(self._config.take(*self._keys, "friendly_name")))
        return replace(
            camera,
            id=self._id,
            name=friendly or self._id,
            place=dotted(self._keys),
            settings={key: value for key, value in settings.items() if value},
            notes=(*camera.notes, *self._notes, *self._config.unread(*self._keys)),
        )

    def _source(self, streams: Streams, expand: Callable[[str], str]) -> Proposal:
        listed = self._config.take(*self._keys, "ffmpeg", "inputs")
        inputs = [as_map(each) for each in listed] if isinstance(listed, list) else []
        detecting = [each for each in inputs if "detect" in _words(each.get("roles"))] or inputs
        if not detecting or not isinstance(path := detecting[0].get("path"), str):
            return Proposal("", problem="it has no `ffmpeg.inputs` with a `path`")
        if inputs[1:]:
            self._notes.append("only the input that it detects on is used")
        if options := [dotted((key,)) for key in detecting[0] if key not in ("path", "roles")]:
            self._notes.append(f"its input's options are not carried over: {', '.join(options)}")
        url = expand(path.strip())
        if (stream := streams.restreamed(url)) is not None:
            try:
                return streams.camera(stream)
            except UserError as error:
                self._notes.append(
                    f"{error}, so it keeps Frigate's restream; from another machine or container, "
                    "change the host to Frigate's"
                )
        camera = at_url(url)
        if login := _RAW_LOGIN.fullmatch(url):
            scheme, username, password, rest = login.groups()
            return replace(camera, url=scheme + rest, username=username, password=password)
        return camera

    def _masks(self) -> list[Any]:
        given = self._config.inherited(self._keys, "motion", "mask")
        # Frigate has had one text, a list of them, and a map of named masks.
        named = given if isinstance(given, dict) else dict(enumerate(as_texts(given), 1))
        shapes = []
        for name, mask in self._limited(named, "motion masks"):
            what = f"the motion mask {dotted((name,))}"
            if _is_off(as_map(mask).get("enabled")):
                self._notes.append(f"{what} is left out, as it is disabled")
            elif mask and (shape := self._shape(as_map(mask).get("coordinates", mask), what)):
                shapes.append(shape)
        return shapes

    def _zones(self) -> dict[str, Any]:
        zones = {}
        for name, _ in self._limited(as_map(self._config.peek(*self._keys, "zones")), "zones"):
            keys, what = (*self._keys, "zones", name), f"the zone {dotted((name,))}"
            coordinates = self._config.take(*keys, "coordinates")
            if _is_off(self._config.take(*keys, "enabled")):
                self._notes.append(f"{what} is left out, as it is disabled")
            elif shape := self._shape(coordinates, what):
                zones[name] = shape
        return zones

    def _limited(self, named: dict[Any, Any], what: str) -> list[tuple[Any, Any]]:
        if len(named) > MAX_SHAPES:
            self._notes.append(f"only the first {MAX_SHAPES} of its {len(named)} {what} are read")
        return list(named.items())[:MAX_SHAPES]

    def _shape(self, coordinates: Any, what: str) -> list[list[float]] | None:
        try:
            words = _words(coordinates)[: 2 * MAX_CORNERS + 4]
            if len(words) % 2 or not all(re.fullmatch(r"-?\d{0,6}\.?\d+", word) for word in words):
                raise ValueError("its coordinates are not pairs of numbers")
            numbers = [float(word) for word in words]
            # Before 0.14 they were whole pixels of the picture that Frigate detects on.
            in_pixels = all(map(float.is_integer, numbers)) and max(numbers, default=0) > 1
            size = self._size() if in_pixels else (1, 1)
            shares = [round(number / size[n % 2], 4) for n, number in enumerate(numbers)]
            if not all(-0.1 <= share <= 1.1 for share in shares):
                raise ValueError("it lies outside the picture; check `detect.width` and `height`")
            shares = [min(max(share, 0.0), 1.0) for share in shares]
            corners = list(zip(shares[::2], shares[1::2], strict=True))
            return [list(corner) for corner in parse_shapes([corners])[0]]
        except ValueError as error:
            self._notes.append(f"{what} is left out: {str(error).removeprefix('shape 1: ')}")
            return None

    def _size(self) -> tuple[int, int]:
        width, height = (
            str(self._config.inherited(self._keys, "detect", key)) for key in ("width", "height")
        )
        if not re.fullmatch(r"[1-9][0-9]{0,4} [1-9][0-9]{0,4}", f"{width} {height}"):
            raise ValueError("it is in pixels; add the camera's `detect.width` and `height`")
        return int(width), int(height)

    def _rules(self, zones: list[str]) -> dict[str, Any]:
        """One for each zone that alerts require, and for each with a loitering time."""
        config, rules = self._config, {}

        def inherited(*keys: str) -> Any:
            return config.inherited(self._keys, *keys)

        if _is_off(inherited("review", "alerts", "enabled")):
            self._notes.append("its alerts are disabled in Frigate, so it gets no rules")
            return {}
        required = _words(inherited("review", "alerts", "required_zones")) or _words(
            inherited("record", "events", "required_zones")
        )
        if lacking := [dotted((name,)) for name in required[:MAX_SHAPES] if name not in zones]:
            self._notes.append(
                f"no rule for the required zones that it lacks: {', '.join(lacking)}"
            )
        for name in zones:
            keys = (*self._keys, "zones", name)
            stay = str(config.take(*keys, "loitering_time") or "0")
            if name not in required and stay == "0":
                continue
            if config.peek(*keys, "speed_threshold"):
                self._notes.append(f"no rule for the zone {dotted((name,))}, which goes by speed")
                continue
            labels = _words(inherited("objects", "track")) or ["person"]
            narrower = [_words(config.take(*keys, "objects"))]
            if stay == "0":
                narrower.append(
                    _words(inherited("review", "alerts", "labels")) or ["person", "car"]
                )
            for allowed in filter(None, map(set, narrower)):
                labels = [label for label in labels if label in allowed]
            if kinds := self._kinds(labels, name):
                rule: dict[str, Any] = {"object": kinds, "zone": plain_name(name)}
                if stay == "0":
                    rules[plain_name(name)] = rule
                else:
                    for_s = int(stay) if re.fullmatch("[0-9]{1,9}", stay) else stay
                    rules[f"{plain_name(name)}-loitering"] = rule | {"for_s": for_s}
        return rules

    def _kinds(self, labels: list[str], zone: str) -> list[str]:
        kinds = {label: object_meant(label) for label in labels[:100]}
        unknown = [dotted((label,)) for label, kind in kinds.items() if not kind]
        if unknown or not kinds:
            about = ", ".join(unknown) or "objects that it does not track"
            self._notes.append(f"no rule for {about} in the zone {dotted((zone,))}")
        return list(dict.fromkeys(filter(None, kinds.values())))
