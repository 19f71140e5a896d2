"""The console's page and its files. They hold no data, so they need no token."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import get_args

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.staticfiles import StaticFiles

from oddframe.models.core.alert_kinds import ALERT_KINDS
from oddframe.models.core.types import ObjectClass
from oddframe.service.api.application import POLICY

STATIC = Path(__file__).with_name("static")

_HEADERS = {
    # With trusted types required, the browser refuses to parse any string as HTML.
    "Content-Security-Policy": (
        f"{POLICY}; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src 'self' data:; media-src 'self' blob:; require-trusted-types-for 'script'"
    ),
    # Asked for again each time, or an upgrade would mix old modules with new ones.
    "Cache-Control": "no-cache",
}
# Not left to `mimetypes`: Windows' registry can call a script plain text, which then does not run.
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".svg": "image/svg+xml",
}


def web_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    files = StaticFiles(directory=STATIC)
    names = {file.relative_to(STATIC).as_posix() for file in STATIC.rglob("*")}

    @router.get("/static/{name:path}")
    async def console_file(name: str, request: Request) -> Response:
        if name == "js/core/kinds.js":
            return Response(_kinds_module(), headers={**_HEADERS, "Content-Type": _TYPES[".js"]})
        kind = _TYPES.get(Path(name).suffix)
        if name not in names or kind is None:
            raise HTTPException(404, "the console has no such file")
        response = await files.get_response(name, request.scope)
        response.headers.update({**_HEADERS, "Content-Type": kind})
        return response

    @router.get("/")
    async def console(request: Request) -> Response:
        return await console_file("index.html", request)

    return router


def _kinds_module() -> str:
    """The table of alert kinds for the console, the most urgent first, and the object classes."""
    kinds = sorted(ALERT_KINDS.items(), key=lambda each: -each[1].urgency)
    tables = {
        "KINDS": {name: asdict(kind) for name, kind in kinds},
        "OBJECTS": get_args(ObjectClass),
    }
    return "".join(f"export const {name} = {json.dumps(each)};\n" for name, each in tables.items())
