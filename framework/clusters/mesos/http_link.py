"""Our own link: one streaming SUBSCRIBE, and other calls on connections of their own."""

import json
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from http import HTTPStatus

import httpx

from framework.clusters.mesos.link import SCHEDULER_PATH, LinkError, StatusError
from framework.clusters.mesos.security import Security, describe_failure
from placement.wire.mesos.fields import Json
from placement.wire.mesos.recordio import FramingError, RecordDecoder

_STREAM_ID = "Mesos-Stream-Id"


class HttpLink:
    _events: AsyncGenerator[object]

    def __init__(self, url: str, *, security: Security, connect_timeout: float) -> None:
        self._url = url + SCHEDULER_PATH
        self._client = security.client(None)
        self._client.timeout = httpx.Timeout(None, connect=connect_timeout)
        self._client.headers["Content-Type"] = "application/json"

    async def subscribe(self, call: Json) -> None:
        response = await self._request(call, HTTPStatus.OK)
        if _STREAM_ID not in response.headers:
            raise LinkError("it is not a Mesos master: its answer has no stream id", sent=False)
        self._client.headers[_STREAM_ID] = response.headers[_STREAM_ID]
        self._events = _decode(response)

    async def receive(self) -> object:
        return await anext(self._events)

    async def post(self, call: Json) -> None:
        response = await self._request(call, HTTPStatus.ACCEPTED)
        try:
            await _start_of_body(response)
        finally:
            await response.aclose()

    async def close(self) -> None:
        await self._client.aclose()

    async def _request(self, call: Json, expected: HTTPStatus) -> httpx.Response:
        request = self._client.build_request("POST", self._url, content=json.dumps(call))
        with _as_link_errors():
            response = await self._client.send(request, stream=True)
        if response.status_code == expected:
            return response
        try:
            body = await _start_of_body(response)
        finally:
            await response.aclose()
        raise StatusError(response.status_code, body, response.headers.get("Location", ""))


async def _start_of_body(response: httpx.Response) -> str:
    """Reading a short body to its end lets the connection be used again."""
    try:
        async for chunk in response.aiter_bytes(4096):
            return chunk.decode(errors="replace")
    except httpx.HTTPError:
        pass  # The status has said what became of the call.
    return ""


async def _decode(response: httpx.Response) -> AsyncGenerator[object]:
    decoder = RecordDecoder()
    with _as_link_errors():
        async for chunk in response.aiter_bytes():
            for record in decoder.feed(chunk):
                yield _parse(record)
    raise LinkError("the master closed the stream")


def _parse(record: bytes) -> object:
    try:
        # A task's own bytes can end up in a status message.
        return json.loads(record.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


@contextmanager
def _as_link_errors() -> Iterator[None]:
    try:
        yield
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        raise LinkError(f"cannot connect: {describe_failure(error)}", sent=False) from None
    except (httpx.HTTPError, OSError) as error:
        raise LinkError(f"the connection broke: {describe_failure(error)}") from None
    except FramingError as error:
        raise LinkError(str(error)) from None
