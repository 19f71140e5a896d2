"""`oddframe check`."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from oddframe.models.errors import UserError

if TYPE_CHECKING:
    from oddframe.service.config.camera import Camera
    from oddframe.service.config.settings import Settings


def check(config: Annotated[Path, Argument(help="The YAML file to check.")]) -> None:
    """Check a config file and show what it means, without passwords. Contacts no camera."""
    from oddframe.service.config.loading import load_settings

    settings = load_settings(config, os.environ)
    _check_files(settings, config)
    for line in _summary(settings):
        print(line.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def _check_files(settings: "Settings", config: Path) -> None:
    """What loading leaves for later. `serve` runs without its backbone; a check does not pass."""
    from oddframe.models.features.weights import find_weights
    from oddframe.service.config.tokens import read_secret

    try:
        for key in ("token_file", "metrics_token_file", "redis_password_file"):
            if path := getattr(settings, key):
                read_secret(path)
        key = "backbone"
        on_the_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", settings.backbone)
        if settings.runs("inference") and not on_the_hub:
            find_weights(settings.backbone)
    except UserError as error:
        raise UserError(f"{config}: {key}: {error}") from None


def _summary(settings: "Settings") -> Iterator[str]:
    from oddframe.service.config.redis_url import redis_display

    count = len(settings.cameras)
    yield f"valid, with {count} camera{'' if count == 1 else 's'}"
    yield f"listen: {settings.host}, port {settings.port}"
    yield f"role: {settings.role}"
    yield f"bus: {redis_display(settings.redis.get_secret_value()) if settings.redis else 'memory'}"
    yield f"data: {settings.data_dir}, scores kept for {settings.score_retention_days:g} days"
    yield f"token: {'given' if settings.token else settings.token_file or 'generated'}"
    yield f"backbone: {settings.backbone}, device {settings.device}"
    for camera in settings.cameras.values():
        yield from _camera(camera)


def _camera(camera: "Camera") -> Iterator[str]:
    from oddframe.service.config.camera import ZONE_KEYS

    source, watch = camera.source(), camera.watch_settings()
    yield f"\n{camera.id}" + (f" ({camera.name})" if camera.name else "")
    yield f"  source: {source}" + (", with a login" if source.has_login else "")
    yield f"  detectors: {', '.join(watch.detectors)}"
    if "prompts" in watch.detectors:
        yield f"  prompts: {'; '.join(watch.prompts)}"
    yield f"  false alerts a day: {camera.false_alerts_per_day:g}, learning {camera.learning}"
    for key, shapes in vars(camera).items():
        if key in ZONE_KEYS and shapes:
            yield f"  {key.replace('_', ' ')}: {len(shapes)}"
    if thresholds := sorted(watch.thresholds.items()):
        yield f"  thresholds: {', '.join(f'{name} {value:g}' for name, value in thresholds)}"
