"""Routes that take many jobs or ids at once, and must not hold up the scheduler for it."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from starlette.exceptions import HTTPException

from framework.api.gate import LARGE_BODY_BYTES


class BatchRoute(APIRoute):
    """Holds a body to `limits.batch` before its items are checked, and checks a large one in a
    thread. FastAPI would do that on the event loop, but takes a finished model as it is."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        if self.body_field is None:
            return handle
        model = self.body_field.field_info.annotation

        async def check_first(request: Request) -> Response:
            parsed = _ParsedRequest(request.scope, request.receive)
            try:
                parsed.value = await Request.json(parsed)
            except ValueError:  # FastAPI says what is wrong with it.
                return await handle(parsed)
            _limit(parsed.value, request.app.state.service.own_settings.limits.batch)
            if len(await parsed.body()) > LARGE_BODY_BYTES:
                parsed.value = await asyncio.to_thread(_validate, model, parsed.value)
            return await handle(parsed)

        return check_first


class _ParsedRequest(Request):
    value: Any = None

    async def json(self) -> Any:
        return await super().json() if self.value is None else self.value


def _limit(body: object, most: int) -> None:
    for field, value in body.items() if isinstance(body, dict) else ():
        if isinstance(value, list) and len(value) > most:
            raise HTTPException(413, f"{field}: a batch holds at most {most}; send it in parts")


def _validate(model: Any, body: object) -> object:
    try:
        return TypeAdapter(model).validate_python(body)
    except ValidationError as error:
        fault = error.errors()[0]
        raise RequestValidationError([{**fault, "loc": ("body", *fault["loc"])}]) from None
