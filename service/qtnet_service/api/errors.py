"""One shape for every refusal."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from qtnet.errors import QTNetError
from qtnet_service.errors import ConflictError, NotFoundError, UnavailableError

_STATUSES = {NotFoundError: 404, ConflictError: 409, UnavailableError: 503}
_MEANINGS = {
    400: ("bad_request", "The body cannot be decoded."),
    401: ("unauthorized", "The token is missing or wrong."),
    403: ("forbidden", "The read-only token cannot change anything."),
    404: ("not_found", "Nothing has that name."),
    409: ("conflict", "The request contradicts what is stored."),
    413: ("too_large", "The body, or its count of bars, is past the limit."),
    422: ("invalid", "A value is wrong. Nothing was changed."),
    503: ("unavailable", "The database or Redis cannot be had. Try again."),
}
_PROBLEMS_TOLD, _LONGEST_DETAIL = 5, 1000


class Error(BaseModel):
    """Every reply that is not a success."""

    code: str = Field(examples=["not_found"])
    detail: str = Field(examples=["no account is named 'champion'"])


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Describe refusals for a route's `responses`."""
    return {status: {"model": Error, "description": _MEANINGS[status][1]} for status in statuses}


def refusal(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    code = _MEANINGS[status][0] if status in _MEANINGS else HTTPStatus(status).name.lower()
    # `json.dumps` escapes whatever a request held, even text that UTF-8 cannot carry.
    body = json.dumps({"code": code, "detail": detail[:_LONGEST_DETAIL]})
    return Response(body, status, headers, "application/json")


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(QTNetError)
    async def expected(_: Request, error: QTNetError) -> Response:
        status = next((s for kind, s in _STATUSES.items() if isinstance(error, kind)), 422)
        return refusal(status, str(error))

    @app.exception_handler(RequestValidationError)
    async def misshapen(_: Request, error: RequestValidationError) -> Response:
        return refusal(422, "; ".join(map(_problem, error.errors()[:_PROBLEMS_TOLD])))

    @app.exception_handler(HTTPException)
    async def from_the_router(_: Request, error: HTTPException) -> Response:
        return refusal(error.status_code, error.detail, error.headers)

    @app.exception_handler(Exception)
    async def unexpected(_: Request, error: Exception) -> Response:
        return refusal(500, "the service met a fault of its own; its log has the cause")


def _problem(problem: Mapping[str, Any]) -> str:
    place = ".".join(map(str, problem["loc"][1:] or problem["loc"]))
    return f"{place}: {problem['msg'].removeprefix('Value error, ')}"
