"""One POST for each call: bounded in time and size, with no retry, redirect or proxy."""

import asyncio
import io
import os
import ssl
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import aclosing
from functools import cache
from http import HTTPStatus

import aiohttp
from yarl import URL

from framework.tls import client_context
from placement.actions import CallExtender
from placement.errors import InputError
from placement.events import ExtenderAnswered
from placement.settings import Extender
from placement.wire import extenders as wire

_REPLY_ALLOWANCE = 16 * 2**20
"""A reply may have this many bytes, plus twice its request's, whose nodes a filter sends back."""
_MOST_SILENCES = 5
_UNREACHABLE, _NO_REPLY = "it cannot be reached", "no reply"

# A compressed reply could unpack to any size.
_HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json",
    "Accept-Encoding": "identity",
}


class _RefusedReplyError(Exception):
    pass


class ExtenderClient:
    """Each extender has connections of its own, so one that hangs holds up no other."""

    def __init__(self) -> None:
        self._clients: dict[Extender, aiohttp.ClientSession] = {}

    async def ask(self, call: CallExtender) -> ExtenderAnswered:
        """Never raises: a failure is the answer's `error`."""
        seconds = call.extender.http_timeout
        request = wire.encode_request(call)
        try:
            async with asyncio.timeout(seconds):
                reply = await self._post(call, request)
        except TimeoutError:
            return ExtenderAnswered(call.id, f"{_NO_REPLY} within {seconds:g} s")
        except Exception as error:  # Not all that sockets and TLS raise is wrapped by aiohttp.
            return ExtenderAnswered(call.id, _cause(error))
        return wire.decode_reply(call, reply)

    async def aclose(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].close()

    async def _post(self, call: CallExtender, request: bytes) -> bytes:
        extender = call.extender
        if extender not in self._clients:
            self._clients[extender] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=_tls(extender), limit=0, use_dns_cache=False),
                headers=_HEADERS,
                timeout=aiohttp.ClientTimeout(),
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
            )
        name = extender.tls_config.server_name or None
        async with self._clients[extender].post(
            wire.url(call), data=io.BytesIO(request), server_hostname=name, allow_redirects=False
        ) as response:
            if response.status != HTTPStatus.OK:
                raise _RefusedReplyError(f"it answered with status {response.status}")
            reply, limit = bytearray(), _REPLY_ALLOWANCE + 2 * len(request)
            async for piece in response.content.iter_any():
                reply += piece
                if len(reply) > limit:
                    raise _RefusedReplyError(f"the reply is over {limit // 2**20} MB")
            return bytes(reply)


def ask_blocking(call: CallExtender) -> ExtenderAnswered:
    """The same, for a program with no event loop."""

    async def ask_once() -> ExtenderAnswered:
        async with aclosing(ExtenderClient()) as client:
            return await client.ask(call)

    return asyncio.run(ask_once())


class SimulationClient:
    """`ask_blocking` that gives up on an extender that is down.

    A simulated job asks again every few virtual seconds, and each try may cost a real timeout.
    """

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._silences: Counter[str] = Counter()
        self._last_error: dict[str, str] = {}

    def __call__(self, call: CallExtender) -> ExtenderAnswered:
        url = wire.url(call)
        if self._silences[url] >= _MOST_SILENCES:
            return ExtenderAnswered(call.id, self._last_error[url])
        answer = ask_blocking(call)
        if answer.error and answer.error.startswith((_UNREACHABLE, _NO_REPLY)):
            self._silences[url] += 1
            self._last_error[url] = answer.error
            if self._silences[url] == _MOST_SILENCES:
                address = URL(url).with_user(None)
                self._warn(f"warning: extender {address} is not called again: {answer.error}")
        else:
            self._silences[url] = 0
        return answer


def check_extenders(extenders: Iterable[Extender]) -> None:
    """Refuse a bad address or certificate at the start, and not at the first call."""
    for number, extender in enumerate(extenders):
        try:
            _tls(extender)
        except InputError as error:
            raise InputError(f"extenders[{number}].{error}") from None


@cache
def _tls(extender: Extender) -> ssl.SSLContext | bool:
    try:
        address = URL(extender.url_prefix)
        usable = address.host and address.explicit_port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("url_prefix: it needs a host, and a port from 1 to 65535")
    if "?" in extender.url_prefix or "#" in extender.url_prefix:
        raise InputError("url_prefix: the verb goes at its end, so it cannot hold ? or #")
    tls = extender.tls_config
    if tls.key_file and not tls.cert_file:
        raise InputError("tls_config.key_file: it is of no use without cert_file")
    if address.scheme != "https":
        if extender.enable_https or any(tls.model_dump().values()):
            raise InputError("url_prefix: TLS is asked for, so it must start with https://")
        return True  # Unused.
    context = client_context("tls_config", tls.ca_file, tls.cert_file, tls.key_file)
    if tls.insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _cause(error: Exception) -> str:
    """Users read it in `why`, so it leaves out the address, which only the operator may see."""
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = error.__cause__
        refused = isinstance(cause, ConnectionError) and cause.errno
        return f"{_UNREACHABLE}: {os.strerror(refused) if refused else cause}"
    if isinstance(error, aiohttp.ClientResponseError):
        return "the reply is not HTTP"
    if isinstance(error, aiohttp.ClientPayloadError):
        return "the reply was cut off"
    return str(error) or type(error).__name__
