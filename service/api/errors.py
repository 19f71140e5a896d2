"""Every refusal is `{"detail": "one line"}`, and never repeats the request's body."""

import logging
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError, WebSocketRequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.requests import HTTPConnection

from oddframe.models.core.errors import UserError
from oddframe.service.runtime.errors import (
    Conflict,
    Forbidden,
    NotFound,
    StaleWrite,
    TooManyRequests,
    Unauthorized,
)
from oddframe.service.store.database import StoreError

_MAX_FAULTS = 5
_MEANINGS = {
    400: "The body cannot be read",
    401: "The token is missing or wrong",
    403: "The token does not allow it, or another page sent the cookie",
    404: "There is no such thing",
    409: "The present state does not allow it; `detail` gives the remedy",
    412: "It has changed since that `version` was read; read it again",
    422: "A value is not valid; `detail` says which",
    429: "Too many requests; wait, and try again",
    503: "The database cannot be used just now",
}
_STATUSES = {
    Unauthorized: 401,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    StaleWrite: 412,
    TooManyRequests: 429,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}}
TOO_LARGE: dict[int | str, dict[str, Any]] = {413: {"description": "The body is too large"}}

log = logging.getLogger(__name__)


class Refusal(BaseModel):
    """Why a request was refused."""

    detail: str


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Refusal, "description": _MEANINGS[status]} for status in statuses}


def refusal(status: int, detail: str) -> JSONResponse:
    # A field's name can hold half a surrogate pair, which UTF-8 cannot.
    body = {"detail": detail.encode(errors="replace").decode()}
    return JSONResponse(body, status, _HEADERS.get(status))


def refused(error: UserError) -> JSONResponse:
    status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 422)
    return refusal(status, str(error))


def handle_errors(app: FastAPI) -> None:
    for invalid in (RequestValidationError, WebSocketRequestValidationError):
        app.exception_handler(invalid)(_invalid)
    app.exception_handler(UserError)(_refused)
    app.exception_handler(StoreError)(_unavailable)


async def _invalid(
    _: HTTPConnection, error: RequestValidationError | WebSocketRequestValidationError
) -> JSONResponse:
    """FastAPI's own reply quotes the input, password and all."""
    faults = []
    for fault in error.errors()[:_MAX_FAULTS]:
        where = ".".join(str(part)[:40] for part in fault["loc"][1:] if part != "[key]")
        if not where and fault["type"] == "value_error":
            faults.append(fault["msg"].removeprefix("Value error, "))
        elif fault["loc"][0] == "body" and (not where or fault["type"] == "json_invalid"):
            faults.append("the body must be a JSON object, sent as Content-Type: application/json")
        elif fault["type"] == "string_pattern_mismatch":
            faults.append(f"{where}: remove the line break or control character")
        else:
            faults.append(f"{where}: {fault['msg'].removeprefix('Value error, ')}")
    return refusal(422, "; ".join(faults))


async def _refused(_: HTTPConnection, error: UserError) -> JSONResponse:
    return refused(error)


async def _unavailable(_: HTTPConnection, error: StoreError) -> JSONResponse:
    log.error("a request failed: %s", error)
    return refusal(503, f"{error}; check the disk, and try again")
