"""The HTTP application of one process."""

from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI
from prometheus_client import CollectorRegistry
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from oddframe.models.checkpoints.bundle import MAX_ARCHIVE_BYTES
from oddframe.service.api.access_routes import access_routes, session_routes
from oddframe.service.api.alert_routes import alert_routes
from oddframe.service.api.auth import BEARER, RequireToken, admins_unless_opened, route_path
from oddframe.service.api.authenticator import Authenticator
from oddframe.service.api.camera_routes import camera_routes
from oddframe.service.api.certificate_routes import certificate_routes
from oddframe.service.api.checkpoint_routes import checkpoint_routes
from oddframe.service.api.errors import handle_errors, refusals
from oddframe.service.api.evidence_routes import evidence_routes
from oddframe.service.api.headers import SecurityHeaders
from oddframe.service.api.notification_routes import notification_routes
from oddframe.service.api.process_routes import process_routes
from oddframe.service.api.reference import reference_routes
from oddframe.service.api.review_routes import review_routes
from oddframe.service.api.role import ApiRole
from oddframe.service.api.search_routes import search_routes
from oddframe.service.api.sockets import Sockets
from oddframe.service.api.wall_routes import wall_routes
from oddframe.service.config.tokens import Tokens
from oddframe.service.runtime.roles import Role
from oddframe.service.web.routes import web_routes

MAX_BODY_BYTES = 128 << 10

_REFUSALS = refusals(401, 403, 422, 429, 503)
_ROUTES: tuple[Callable[[ApiRole], APIRouter], ...] = (
    camera_routes,
    certificate_routes,
    checkpoint_routes,
    alert_routes,
    evidence_routes,
    lambda api: review_routes(api.review, api.alerts),
    search_routes,
    lambda api: notification_routes(api.notify, api.directory),
    wall_routes,
    lambda api: access_routes(api.access.tokens, api.core.database, api.directory),
)

_DESCRIPTION = """\
Cameras, their scores, and alerts. Times are RFC 3339 in UTC.

Send `Authorization: Bearer TOKEN`, to the two websockets too. Each of their messages has a \
rising `seq`; `after=SEQ` replays what came later, and `camera=ID` filters.

* `/api/v1/ws/alerts`: `seq`, `type` (`opened`, `updated` or `closed`) and an alert's fields.
* `/api/v1/ws/scores`: `seq` and a score's fields.
"""


class _LimitBodies:
    def __init__(self, app: ASGIApp) -> None:
        self._usual = RequestBodyLimitMiddleware(app, MAX_BODY_BYTES)
        self._upload = RequestBodyLimitMiddleware(app, MAX_ARCHIVE_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        uploads = route_path(scope) == "/api/v1/checkpoints"
        await (self._upload if uploads else self._usual)(scope, receive, send)


def create_app(
    tokens: Tokens,
    registry: CollectorRegistry,
    roles: Mapping[str, Role],
    api: ApiRole | None,
    worked_on: Callable[[], Iterable[str]] = tuple,
) -> FastAPI:
    """Without the API role there are only /healthz, /readyz and /metrics.

    `worked_on` gives the ids of the cameras that this process's workers know.
    """
    app = FastAPI(
        title="oddframe",
        version=version("oddframe"),
        description=_DESCRIPTION,
        openapi_url="/openapi.json" if api else None,
        docs_url=None,
        redoc_url=None,
        dependencies=[Depends(admins_unless_opened)],
        generate_unique_id_function=lambda route: route.name,
    )
    handle_errors(app)
    if api is None:
        gate = Authenticator(tokens, registry)
        app.include_router(process_routes(gate, registry, roles, worked_on))
    else:
        sessions = api.access.open_sessions(tokens.admin)
        gate = Authenticator(tokens, registry, api.access.tokens, sessions)
        app.include_router(
            process_routes(gate, registry, roles, lambda: (*worked_on(), *api.directory.ids()))
        )
        app.include_router(session_routes(gate, sessions), prefix="/api/v1", responses=_REFUSALS)
        for routes in _ROUTES:
            app.include_router(
                routes(api), prefix="/api/v1", dependencies=[Depends(BEARER)], responses=_REFUSALS
            )
        sockets = Sockets(registry, [api.alert_feed, api.score_feed])
        app.include_router(sockets.router, prefix="/api/v1")
        app.include_router(reference_routes(app))
        app.include_router(web_routes())
    app.add_middleware(_LimitBodies)
    app.add_middleware(RequireToken, gate=gate)
    framers = api.core.settings.frame_origins if api else ()
    app.add_middleware(SecurityHeaders, frame_origins=framers)
    return app
