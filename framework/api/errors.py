"""Turns every expected failure into a status and one line that names the place and the cause."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from framework.api.schemas.fields import describe_fault
from framework.service.errors import ConflictError, NotFoundError, UnavailableError
from placement.errors import InputError, RefusedError


class ForbiddenError(HTTPException):
    def __init__(self, reason: str) -> None:
        super().__init__(403, reason)


_STATUSES: dict[type[Exception], int] = {
    NotFoundError: 404,
    ConflictError: 409,
    UnavailableError: 503,
    RefusedError: 422,
    InputError: 400,
}
_MAX_MESSAGE = 1000


@contextmanager
def passing_failures() -> Iterator[None]:
    """Of the file store, or of a host."""
    try:
        yield
    except ConnectionError as error:
        raise UnavailableError(str(error)) from None


def problem(
    status: int, message: str, field: str | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    # Escaped to ASCII, since a message may quote text that has no UTF-8 form.
    body = json.dumps({"error": message[:_MAX_MESSAGE], "field": field and field[:_MAX_MESSAGE]})
    return Response(body, status, headers, "application/json")


def response_for(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, headers=error.headers)
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    field = error.field if isinstance(error, RefusedError) else None
    return problem(status, str(error), field, {"Retry-After": "1"} if status == 503 else None)


def answer_errors(app: FastAPI) -> None:
    async def expected(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException) and error.status_code in (404, 405):  # From the router.
            route = f"{request.method} {request.scope['path']}"
            error.detail = f"there is no route {route}; /openapi.json lists them"
        return response_for(error)

    for kind in (*_STATUSES, HTTPException):
        app.add_exception_handler(kind, expected)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        fault = error.errors()[0]
        if fault["type"] == "json_invalid":
            cause = f"{fault['ctx']['error']} at character {fault['loc'][1]}"
            return problem(400, f"the body is not JSON: {cause}")
        field, cause = describe_fault(fault["loc"][1:] or fault["loc"], fault)
        # Cook answers 400 to every malformed request, and keeps 422 for quotas.
        status = 422 if request.url.path.startswith("/v1/") else 400
        return problem(status, f"{field}: {cause}", field)
