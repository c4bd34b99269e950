"""Our own link: one streaming SUBSCRIBE, and other calls on connections of their own."""

import json
from collections.abc import AsyncGenerator
from http import HTTPStatus

import aiohttp
from yarl import URL

from framework.clusters.mesos.link import SCHEDULER_PATH, LinkError, StatusError
from framework.clusters.mesos.parsing import parse
from framework.clusters.mesos.security import (
    HTTP_ERRORS,
    Security,
    describe_failure,
    warn_if_weak,
)
from placement.wire.mesos.fields import Json
from placement.wire.mesos.recordio import FramingError, RecordDecoder

_STREAM_ID = "Mesos-Stream-Id"
_MAX_ERROR_BYTES = 4096


class HttpLink:
    _events: AsyncGenerator[object]

    def __init__(self, url: str, *, security: Security, connect_timeout: float) -> None:
        self._url = URL(url + SCHEDULER_PATH)
        self._client = security.client(aiohttp.ClientTimeout(None, connect=connect_timeout))
        self._client.headers["Content-Type"] = "application/json"

    async def subscribe(self, call: Json) -> None:
        response = await self._request(call, HTTPStatus.OK)
        if _STREAM_ID not in response.headers:
            raise LinkError("it is not a Mesos master: its answer has no stream id", sent=False)
        if response.connection and response.connection.transport:
            warn_if_weak(response.connection.transport.get_extra_info("cipher"))
        self._client.headers[_STREAM_ID] = response.headers[_STREAM_ID]
        self._events = _decode(response)

    async def receive(self) -> object:
        return await anext(self._events)

    async def post(self, call: Json) -> None:
        (await self._request(call, HTTPStatus.ACCEPTED)).release()

    async def close(self) -> None:
        await self._client.close()

    async def _request(self, call: Json, expected: HTTPStatus) -> aiohttp.ClientResponse:
        if self._client.closed:
            raise LinkError("not subscribed", sent=False)
        body = json.dumps(call).encode()
        try:
            response = await self._client.post(self._url, data=body, allow_redirects=False)
        except HTTP_ERRORS as error:
            raise _link_error(error) from None
        if response.status == expected:
            return response
        async with response:
            words = await _start_of_body(response)
        raise StatusError(response.status, words, response.headers.get("Location", ""))


async def _start_of_body(response: aiohttp.ClientResponse) -> str:
    try:
        return (await response.content.read(_MAX_ERROR_BYTES)).decode(errors="replace")
    except HTTP_ERRORS:
        return ""  # The status has said what became of the call.


async def _decode(response: aiohttp.ClientResponse) -> AsyncGenerator[object]:
    decoder = RecordDecoder()
    try:
        async for chunk in response.content.iter_any():
            for record in decoder.feed(chunk):
                yield await _parse(record)
    except FramingError as error:
        raise LinkError(str(error)) from None
    except HTTP_ERRORS as error:
        raise _link_error(error) from None
    raise LinkError("the master closed the stream")


async def _parse(record: bytes) -> object:
    try:
        return await parse(record)
    except (ValueError, RecursionError):
        return None


def _link_error(error: Exception) -> LinkError:
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return LinkError(f"cannot connect: {describe_failure(error)}", sent=False)
    return LinkError(f"the connection broke: {describe_failure(error)}")
