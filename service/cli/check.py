"""`oddframe check` and `probe`: what is wrong with a config, a data set or a camera."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from oddframe.models.core.errors import UserError, name_of
from oddframe.models.core.settings import DEFAULT_SEARCH_MODEL, NO_OBJECT_MODEL, NO_SEARCH_MODEL
from oddframe.service.config.source import parse_source, tls_server

if TYPE_CHECKING:
    from oddframe.service.config.camera import Camera
    from oddframe.service.config.receiver import Receiver
    from oddframe.service.config.settings import Settings


def check(
    path: Annotated[
        Path, Argument(help="A YAML config, or a data set: its folder or its .csv table.")
    ],
) -> None:
    """Check a config or a data set, and show what it means. Shows no password, calls no camera."""
    from oddframe.models.datasets.labels import WORKBOOKS

    if not (path.suffix or os.path.lexists(path)):
        raise UserError(f"There is no {name_of(path)}. Give a YAML config or a data set's folder.")
    if path.suffix.lower() in (".csv", ".tsv", *WORKBOOKS) or os.path.isdir(path):  # noqa: PTH112 (never raises)
        _check_dataset(path)
    else:
        _check_config(path)


def _check_dataset(location: Path) -> None:
    from oddframe.models.datasets.audit import audit, summary
    from oddframe.models.datasets.reading import survey

    dataset = survey(location)
    _show(summary(dataset, audit(dataset)))
    errors, warnings = dataset.findings.errors, dataset.findings.warnings
    _show(f"warning: {warning}" for warning in warnings)
    _show(f"error: {error}" for error in errors)
    counts = f"{_count(len(errors), 'error')} and {_count(len(warnings), 'warning')}"
    if errors:
        sys.stdout.flush()
        raise UserError(f"{location} has {counts}.")
    print(f"valid, with {_count(len(warnings), 'warning')}")


def _check_config(config: Path) -> None:
    from oddframe.service.config.document import ConfigDocument
    from oddframe.service.config.loading import load_settings

    if not ConfigDocument(config, os.environ).values:
        raise UserError(f"{config} is empty, or only comments. Add `cameras:`, or save it again.")
    settings = load_settings(config, os.environ)
    _check_files(settings, config)
    _show(_summary(settings))


def _show(lines: Iterable[str]) -> None:
    for line in lines:
        # A name from a file must not reach the terminal as control codes.
        text = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda code: ascii(code[0])[1:-1], line)
        print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _check_files(settings: "Settings", config: Path) -> None:
    """What loading leaves for later. `serve` runs without its models; a check does not pass."""
    from oddframe.models.backbones.appearance import find_search_model
    from oddframe.models.backbones.backbone import check_backbone
    from oddframe.models.backbones.object_detector import check_object_model
    from oddframe.service.config.tokens import read_secret

    try:
        for key in ("token_file", "metrics_token_file", "redis_password_file"):
            if path := getattr(settings, key):
                read_secret(path)
        if settings.runs("inference"):
            key = "backbone"
            check_backbone(settings.backbone)
            key = "search_model"
            if settings.search_model not in (DEFAULT_SEARCH_MODEL, NO_SEARCH_MODEL):
                find_search_model(settings.search_model)
            key = "object_model"
            check_object_model(settings.object_model)
            ruled = [camera.id for camera in settings.cameras.values() if camera.rules]
            if ruled and settings.object_model == NO_OBJECT_MODEL:
                raise UserError(f"the rules of {ruled[0]} need objects; take this key out")
    except UserError as error:
        raise UserError(f"{config}: {key}: {error}") from None


def _summary(settings: "Settings") -> Iterator[str]:
    from oddframe.service.config.settings import redis_display

    yield f"valid, with {_count(len(settings.cameras), 'camera')}"
    yield f"listen: {settings.host}, port {settings.port}"
    if settings.public_url or settings.notifications:
        yield f"links: {settings.public_url or 'none; set public_url to have them'}"
    yield f"role: {settings.role}" + (f", node {settings.node}" if settings.node else "")
    yield f"bus: {redis_display(settings.redis.get_secret_value()) if settings.redis else 'memory'}"
    yield f"data: {settings.data_dir}, scores kept for {settings.score_retention_days:g} days"
    yield f"token: {'given' if settings.token else settings.token_file or 'generated'}"
    yield f"backbone: {settings.backbone}, device {settings.device}"
    yield f"object model: {settings.object_model}"
    yield f"search model: {settings.search_model}"
    for camera in settings.cameras.values():
        yield from _camera(camera)
    for name, receiver in settings.notifications.items():
        yield from _receiver(name, receiver, settings)


def _receiver(name: str, receiver: "Receiver", settings: "Settings") -> Iterator[str]:
    from oddframe.service.config.receiver import is_unreached

    yield f"\nnotify {name}: {receiver.type}, {receiver.target}"
    for key in ("cameras", "groups", "rules", "labels", "objects", "kinds"):
        if chosen := getattr(receiver, key):
            yield f"  {key}: {', '.join(chosen)}"
        elif key == "cameras" and not receiver.groups:
            yield "  cameras: all"
    yield f"  schedule: {receiver.hours or 'always'}"
    if wait_s := receiver.acknowledge_within_s:
        then = f", then {receiver.escalate_to} is told" if receiver.escalate_to else ""
        repeats = _count(receiver.repeats, "repeat")
        yield f"  unacknowledged for {wait_s:g} s: {repeats}{then}"
    if receiver.escalations_only:
        yield "  told only of escalations"
    if is_unreached(name, settings.notifications):
        yield "  warning: no receiver in this file escalates to it"
    for word, _ in receiver.misspelt(settings.cameras):
        yield f"  warning: {word} is not in this file; check its spelling, or add it later"


def _camera(camera: "Camera") -> Iterator[str]:
    from oddframe.service.config.camera import CAMERA_KEYS, LOGIN_KEYS, ZONE_KEYS

    source = camera.source()
    yield f"\n{camera.id}" + (f" ({camera.name})" if camera.name else "")
    yield f"  source: {source}" + (", with a login" if source.has_login else "")
    unused: tuple[str, ...] = () if "prompts" in camera.detectors + camera.shadow else ("prompts",)
    if camera.armed is None and not any(rule.when == "armed" for rule in camera.rules.values()):
        unused += ("exit_delay_s", "entry_delay_s")
    for key in CAMERA_KEYS:
        value = getattr(camera, key)
        if key not in (*LOGIN_KEYS, "name", "rules", *unused) and value not in (None, (), {}):
            shown = tuple(value) if key in ("zones", "lines") else value
            text = len(value) if key in ZONE_KEYS else _in_words(shown)
            yield f"  {key.replace('_', ' ')}: {text}"
    if camera.armed == ():
        yield "  armed: only by hand"
    for name, rule in camera.rules.items():
        given = rule.model_dump(exclude_defaults=True).items()
        yield f"  rule {name}: {'; '.join(f'{key} {_in_words(value)}' for key, value in given)}"


def _in_words(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_in_words(each)}" for key, each in sorted(value.items()))
    if isinstance(value, tuple):
        words = [_in_words(each) for each in value]
        return ("; " if any(" " in word for word in words) else ", ").join(words)
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:g}" if isinstance(value, float) else str(value)


def probe(
    source: Annotated[str, Argument(help="An RTSP or HTTP URL, a device or a file.")],
    username: Annotated[
        str | None, Option(envvar="ODDFRAME_CAMERA_USERNAME", help="The camera's user.")
    ] = None,
    password: Annotated[
        str | None,
        Option(
            envvar="ODDFRAME_CAMERA_PASSWORD",
            help="Exactly as it is, with no percent-encoding. Other users of this machine can "
            "read an option, so prefer the variable.",
        ),
    ] = None,
) -> None:
    """Try a camera once, and say what it sends or why it fails."""
    # FFmpeg and OpenCV take a moment to load, which --help should not wait for.
    from oddframe.service.ingest.connection import Timeouts
    from oddframe.service.ingest.probe import probe_source
    from oddframe.service.ingest.tls import CertificatePins

    parsed = parse_source(source, username, password)
    timeouts, pins = Timeouts(), CertificatePins({})
    try:
        found = probe_source(parsed, timeouts, longest_s=timeouts.keyframe_s, pins=pins)
    except UserError as error:
        raise UserError(f"{parsed}: {error}") from None

    (width, height), (scored_width, scored_height) = found.size, found.scored_size
    rate = "a single frame" if found.fps is None else f"{found.fps:.3g} fps"
    echo(f"{parsed} works")
    echo(f"  codec        {found.codec}")
    echo(f"  size         {width}x{height}, scored at {scored_width}x{scored_height}")
    echo(f"  rate         {rate}")
    echo(f"  keyframes    {found.keyframe_gap} apart")
    echo(f"  first frame  after {found.first_frame_s:.1f} s")
    if fingerprint := pins.of(tls_server(parsed.display)):
        echo(f"  certificate  {fingerprint}")
    for advice in found.advice(parsed):
        echo(advice)
