"""One POST for each call: bounded in time and size, with no retry, redirect or proxy."""

import asyncio
import ssl
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import aclosing
from functools import cache

import httpx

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
        self._clients: dict[Extender, httpx.AsyncClient] = {}

    async def ask(self, call: CallExtender) -> ExtenderAnswered:
        """Never raises: a failure is the answer's `error`."""
        seconds = call.extender.http_timeout
        request = wire.encode_request(call)
        try:
            # httpx's own timeouts are for each read, so a reply that trickles would outlast them.
            async with asyncio.timeout(seconds):
                reply = await self._post(call, request)
        except TimeoutError:
            return ExtenderAnswered(call.id, f"{_NO_REPLY} within {seconds:g} s")
        except Exception as error:  # Not all that sockets and TLS raise is wrapped by httpx.
            return ExtenderAnswered(call.id, _cause(error))
        return wire.decode_reply(call, reply)

    async def aclose(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].aclose()

    async def _post(self, call: CallExtender, request: bytes) -> bytes:
        extender = call.extender
        if extender not in self._clients:
            self._clients[extender] = httpx.AsyncClient(
                verify=_tls(extender),
                headers=_HEADERS,
                timeout=None,
                limits=httpx.Limits(max_connections=None),
                trust_env=False,
            )
        name = extender.tls_config.server_name
        async with self._clients[extender].stream(
            "POST", wire.url(call), content=request, extensions={"sni_hostname": name}
        ) as response:
            if response.status_code != httpx.codes.OK:
                raise _RefusedReplyError(f"it answered with status {response.status_code}")
            reply, limit = bytearray(), _REPLY_ALLOWANCE + 2 * len(request)
            async for piece in response.aiter_raw():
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
                address = httpx.URL(url).copy_with(userinfo=b"")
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
def _tls(extender: Extender) -> ssl.SSLContext:
    try:
        address = httpx.URL(extender.url_prefix)
        if not address.host or (address.port is not None and not 0 < address.port < 2**16):
            raise InputError("url_prefix: it needs a host, and a port from 1 to 65535")
    except (httpx.InvalidURL, UnicodeError):
        raise InputError("url_prefix: it is not a URL") from None
    if "?" in extender.url_prefix or "#" in extender.url_prefix:
        raise InputError("url_prefix: the verb goes at its end, so it cannot hold ? or #")
    tls = extender.tls_config
    if tls.key_file and not tls.cert_file:
        raise InputError("tls_config.key_file: it is of no use without cert_file")
    if address.scheme != "https":
        if extender.enable_https or any(tls.model_dump().values()):
            raise InputError("url_prefix: TLS is asked for, so it must start with https://")
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Unused; httpx's default is slow to load.
    context = client_context("tls_config", tls.ca_file, tls.cert_file, tls.key_file)
    if tls.insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _cause(error: Exception) -> str:
    text = str(error) or type(error).__name__
    return f"{_UNREACHABLE}: {text}" if isinstance(error, httpx.ConnectError) else text
