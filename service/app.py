"""One `serve` process: its roles, built, started and stopped in order."""

import logging
import os
import shlex
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, ProcessCollector

from oddframe.models.core.errors import UserError
from oddframe.service.api.app import create_app
from oddframe.service.api.authenticator import SHORT_TOKEN_CHARS
from oddframe.service.api.listener import listen, local_url, serving
from oddframe.service.api.role import ApiRole
from oddframe.service.bus.base import Bus
from oddframe.service.bus.camera_list import CameraListCache
from oddframe.service.bus.leases import WorkerId
from oddframe.service.bus.memory import MemoryBus
from oddframe.service.config.camera import Camera
from oddframe.service.config.data_dir import claim_data_dir, unwritable
from oddframe.service.config.redis_url import redis_secrets
from oddframe.service.config.settings import Settings
from oddframe.service.config.tokens import Tokens, admin_token_file, load_tokens, read_secret
from oddframe.service.runtime.logs import configure_logging
from oddframe.service.runtime.roles import Role
from oddframe.service.runtime.shutdown import DEADLINE_S, Shutdown

if TYPE_CHECKING:
    from oddframe.service.ingest.role import IngestRole

Cameras = Callable[[], Sequence[Camera]]

# Of the time to stop, this much is left for the server and the record.
_AFTER_VIDEOS_S = 2.5

log = logging.getLogger(__name__)


def run(settings: Settings, shutdown: Shutdown, *, demo: bool) -> None:
    """Returns once everything has stopped. `demo`: the user has named no camera and no file."""
    with ExitStack() as stack:
        listener = stack.enter_context(listen(settings.host, settings.port))
        name = stack.enter_context(claim_data_dir(settings))
        try:
            tokens = load_tokens(settings)
        except OSError as error:
            raise unwritable(settings, error) from None

        bus, bus_secrets = _bus(settings, tokens, WorkerId(name, settings.node))
        stack.callback(bus.close)
        secrets = _Secrets([tokens.admin, tokens.metrics, *bus_secrets], settings.cameras.values())
        configure_logging(settings.log_level, secrets)

        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        api = ApiRole(settings, bus, registry) if settings.runs("api") else None
        demo = demo and settings.role == "all" and api is not None and api.directory.start_demo()
        cache = CameraListCache(settings, bus, tokens.admin, api.cameras if api else None)
        secrets.cameras = cache.cameras
        scoring, ingest = _workers(settings, bus, cache.cameras, registry)
        workers: dict[str, Role] = scoring | ({"ingest": ingest} if ingest else {})
        records: dict[str, Role] = {"bus": cache} | ({"api": api} if api else {})
        app = create_app(
            tokens, registry, records | workers, api, lambda: (c.id for c in cache.cameras())
        )

        # The stack stops them in reverse: the cameras first, and the record last, so that the
        # alerts which inference closes on its way out are still stored and sent, and get videos.
        _start(stack, records)
        server = stack.enter_context(serving(app, listener, registry))
        _greet(settings, tokens, local_url(listener), demo)
        if ingest:
            stack.callback(ingest.stop)
        videos = stack.enter_context(ExitStack())
        _start(stack, scoring)
        if ingest:
            ingest.start()
            stack.callback(ingest.stop_cameras)
        while not shutdown.wait(1.0):
            if not server.is_alive():
                raise UserError("the HTTP server stopped; the log above says why")
        if ingest:
            deadline_s = time.monotonic() + DEADLINE_S - _AFTER_VIDEOS_S
            owing = api.evidence.owing_cameras if api else None
            videos.callback(ingest.finish_videos, deadline_s, owing)


def _bus(settings: Settings, tokens: Tokens, worker: WorkerId) -> tuple[Bus, list[str]]:
    """The bus, and its secrets."""
    if settings.redis is None:
        return MemoryBus(), []

    from oddframe.service.bus.redis import RedisBus

    url = settings.redis.get_secret_value()
    password = read_secret(settings.redis_password_file) if settings.redis_password_file else None
    bus = RedisBus(url, tokens.admin, password, worker=worker)
    return bus, [*redis_secrets(url), password or ""]


def _workers(
    settings: Settings, bus: Bus, cameras: Cameras, registry: CollectorRegistry
) -> "tuple[dict[str, Role], IngestRole | None]":
    """Imported only where they run: a process loads no model or codec that it does not use."""
    workers: dict[str, Role] = {}
    if settings.runs("inference"):
        from oddframe.service.inference.role import InferenceRole

        workers["inference"] = InferenceRole(settings, bus, cameras, registry)
    if settings.runs("ingest"):
        from oddframe.service.ingest.connection import use_hardware
        from oddframe.service.ingest.role import IngestRole

        use_hardware(settings.hwaccel)
        return workers, IngestRole(bus, cameras, registry, node=settings.node)
    return workers, None


def _start(stack: ExitStack, roles: dict[str, Role]) -> None:
    for role in roles.values():
        role.start()
        stack.callback(role.stop)


def _greet(settings: Settings, tokens: Tokens, url: str, demo: bool) -> None:
    log.info("oddframe (role %s) is listening on %s", settings.role, url)
    if len(tokens.admin) < SHORT_TOKEN_CHARS:
        log.warning("the token is short enough to guess; use %d characters", SHORT_TOKEN_CHARS)
    if not settings.runs("api"):
        return
    if file := admin_token_file(settings):
        log.info("the API's token is in %s", file.absolute())
        token = f"$(cat {shlex.quote(str(file.absolute()))})"
    else:
        token = "$ODDFRAME_TOKEN" if os.environ.get("ODDFRAME_TOKEN") else "YOUR_TOKEN"
    log.info("the console is at %s/; sign in with the token", url)
    route = "alerts" if demo else "cameras"
    log.info('try: curl -H "Authorization: Bearer %s" %s/api/v1/%s', token, url, route)
    if settings.role == "all" and not settings.cameras and not demo:
        log.info("the config has no cameras; only those added through the API run")
    if demo:
        log.info("no camera given, so a generated one runs; expect an alert within two minutes")


class _Secrets:
    """What the log must not show, worked out again only when the cameras change."""

    def __init__(self, fixed: list[str], configured: Iterable[Camera]) -> None:
        self.cameras: Cameras = tuple
        self._fixed = fixed + _secrets_of(configured)
        self._known: tuple[Sequence[Camera], list[str]] = ((), self._fixed)

    def __call__(self) -> list[str]:
        if (cameras := self.cameras()) is not self._known[0]:
            self._known = (cameras, self._fixed + _secrets_of(cameras))
        return self._known[1]


def _secrets_of(cameras: Iterable[Camera]) -> list[str]:
    secrets: list[str] = []
    for camera in cameras:
        with suppress(UserError):
            secrets += camera.source().secrets
    return secrets
