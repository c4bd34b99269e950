"""Requests to the API server, in plain JSON."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

import aiohttp
from pydantic_core import from_json, to_json

from framework.clusters.kubernetes.credentials import Access, Kubeconfig
from placement.errors import InputError
from placement.wire.kubernetes.names import FINALIZER
from placement.wire.mesos.fields import Json

_PAGE = 500
_WATCH_SECONDS = 50
_GATHER_SECONDS = 0.01  # Events cost less in batches.
_THROTTLED_TRIES = 4
_LONGEST_RETRY_AFTER = 5
_MERGE_PATCH = "application/merge-patch+json"  # Custom resources take no strategic one.
_STRATEGIC_PATCH = "application/strategic-merge-patch+json"
_ONLY_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1, application/json"

Query = Mapping[str, str | int]


class ApiError(Exception):
    """`status` is 0 if there was no answer."""

    def __init__(self, message: str, status: int = 0, reason: str = "", *, sent: bool = True):
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.outcome_unknown = sent and (status == 0 or status >= HTTPStatus.INTERNAL_SERVER_ERROR)


class AccessError(ApiError):
    """We cannot prove who we are, or the server cannot."""


class Api:
    """Open it with `async with`. Every method raises `ApiError`."""

    def __init__(self, kubeconfig: Kubeconfig, namespace: str, timeout: float) -> None:
        self.server = kubeconfig.server
        self.namespace = namespace
        self.pods = f"/api/v1/namespaces/{namespace}/pods"
        self.timeout = timeout
        self._kubeconfig = kubeconfig
        self._access: Access | None = None

    async def __aenter__(self) -> "Api":
        self._renewing = asyncio.Lock()
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),  # Each kind of call bounds its own number.
            read_bufsize=2**20,
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "offerpack", "Content-Type": "application/json"},
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def call(
        self, method: str, path: str, body: Json | None = None, **query: str | int
    ) -> bytes:
        """The server is told our timeout, so a call cannot take effect long after we gave up."""
        query["timeout"] = f"{round(self.timeout * 1000)}ms"
        async with self.stream(path, query, self.timeout, method, body) as response:
            return await response.read()

    async def read(self, path: str) -> Json:
        return _decoded(await self.call("GET", path))

    async def list(self, path: str, each: Callable[[Json], None], **query: str) -> str:
        """Returns the version from which to watch."""
        while True:
            page = _decoded(await self.call("GET", path, None, limit=_PAGE, **query))
            if "items" not in page:
                raise ApiError(f"{self.server} is not a Kubernetes API server")
            for item in page["items"] or ():
                each(item)
            if not page["metadata"].get("continue"):
                return str(page["metadata"]["resourceVersion"])
            query["continue"] = page["metadata"]["continue"]

    async def watch(
        self, path: str, version: str, each: Callable[[Json, bool], None], **query: str | int
    ) -> None:
        """Call `each(object, deleted)` until the watch breaks or its version has expired."""
        query |= {"watch": 1, "allowWatchBookmarks": 1, "timeoutSeconds": _WATCH_SECONDS}
        while True:
            began, resumed = time.monotonic(), {**query, "resourceVersion": version}
            async with self.stream(path, resumed, _WATCH_SECONDS + self.timeout) as response:
                async for lines in whole_lines(response):
                    for event in map(_decoded, lines):
                        item = event["object"]
                        if event["type"] == "ERROR":
                            raise ApiError(item.get("message", ""), item.get("code", 0))
                        version = item["metadata"]["resourceVersion"]
                        if event["type"] != "BOOKMARK":
                            each(item, event["type"] == "DELETED")
                    await asyncio.sleep(_GATHER_SECONDS)
            # One that ends at once must not spin.
            await asyncio.sleep(began + 1 - time.monotonic())

    async def create_pod(self, pod: Json) -> Json:
        """At the least cost to the server. The template's fields were checked at the start."""
        return _decoded(await self.call("POST", self.pods, pod, fieldValidation="Ignore"))

    async def create_secret(self, secret: Json, **query: str) -> None:
        try:
            await self.call("POST", f"/api/v1/namespaces/{self.namespace}/secrets", secret, **query)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise

    async def try_pod(self, pod: Json, fields: str = "Ignore") -> Json:
        """The pod as admission would leave it. Nothing is created."""
        answer = await self.call("POST", self.pods, pod, dryRun="All", fieldValidation=fields)
        return _decoded(answer)

    async def patch_pod(self, name: str, uid: str, patch: Json) -> None:
        """Like the next two, it passes over a pod that is gone."""
        metadata = {**patch.get("metadata", {}), "uid": uid}
        await self._on_pod("PATCH", name, {**patch, "metadata": metadata})

    async def release_pod(self, name: str, uid: str) -> None:
        removal = {"$deleteFromPrimitiveList/finalizers": [FINALIZER]}
        await self.patch_pod(name, uid, {"metadata": removal})

    async def delete_pod(self, name: str, grace_seconds: int | None = None) -> None:
        await self._on_pod("DELETE", name, {"gracePeriodSeconds": grace_seconds})

    @asynccontextmanager
    async def stream(
        self,
        path: str,
        query: Query,
        silence: float | None,
        method: str = "GET",
        body: Json | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful answer, whose body has not been read."""
        # Connecting has a limit of its own, so that "never sent" is not taken for "unknown".
        timeout = aiohttp.ClientTimeout(connect=self.timeout, sock_read=silence)
        try:
            async with await self._answer(method, path, query, body, timeout) as response:
                if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                    raise _refusal(response.status, await response.read())
                yield response
        except aiohttp.ClientConnectorCertificateError as error:
            cause = f"the certificate of {self.server} is not trusted: {error.certificate_error}"
            raise AccessError(cause, sent=False) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise ApiError(f"cannot connect to {self.server}", sent=False) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(f"no answer from {self.server} ({type(error).__name__})") from None

    async def socket(
        self, path: str, query: Sequence[tuple[str, str]], protocols: Sequence[str]
    ) -> aiohttp.ClientWebSocketResponse:
        access = await self._current_access(None)
        try:
            async with asyncio.timeout(3 * self.timeout):  # It must reach the kubelet too.
                socket: aiohttp.ClientWebSocketResponse = await self._http.ws_connect(
                    access.server + path,
                    params=query,
                    protocols=protocols,
                    headers=access.headers,
                    **access.connection,
                )
        except aiohttp.WSServerHandshakeError as error:
            if error.status == HTTPStatus.UNAUTHORIZED:
                await self._current_access(access)
            raise ApiError(f"the API server answered HTTP {error.status}", error.status) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(f"no answer from {self.server} ({type(error).__name__})") from None
        return socket

    async def _answer(
        self,
        method: str,
        path: str,
        query: Query,
        body: Json | None,
        timeout: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        """Try again with new credentials after a 401, and after the wait that a 429 names."""
        data = None if body is None else to_json(body)
        patch = _STRATEGIC_PATCH if path.startswith("/api/") else _MERGE_PATCH
        kind = {"Content-Type": patch} if method == "PATCH" else {}
        if method != "GET" and path.startswith(self.pods) and "dryRun" not in query:
            kind["Accept"] = _ONLY_METADATA  # We read no such answer, and this is the cheapest.
        refused: Access | None = None
        throttled = 0
        while True:
            access = await self._current_access(refused)
            response = await self._http.request(
                method,
                access.server + path,
                params=query,
                data=data,
                headers=[*access.headers, *kind.items()],
                timeout=timeout,
                allow_redirects=False,
                **access.connection,
            )
            if response.status == HTTPStatus.UNAUTHORIZED and refused is None:
                refused = access
                response.release()
            elif response.status == HTTPStatus.TOO_MANY_REQUESTS and throttled < _THROTTLED_TRIES:
                throttled += 1
                response.release()
                wait = response.headers.get("Retry-After", "")
                await asyncio.sleep(min(int(wait), _LONGEST_RETRY_AFTER) if wait.isdecimal() else 1)
            else:
                return response

    async def _current_access(self, refused: Access | None) -> Access:
        async with self._renewing:
            access = self._access
            if access is None or access is refused or access.expires_at < time.time():
                try:
                    access = self._access = await asyncio.to_thread(self._kubeconfig.access)
                except InputError as error:
                    raise AccessError(str(error), sent=False) from None
            return access

    async def _on_pod(self, method: str, name: str, body: Json) -> None:
        try:
            await self.call(method, f"{self.pods}/{name}", body)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise


async def whole_lines(response: aiohttp.ClientResponse) -> AsyncIterator[list[bytes]]:
    """As they arrive, each with its newline but perhaps the very last."""
    pending = bytearray()
    async for chunk in response.content.iter_any():
        pending += chunk
        if b"\n" in chunk:
            *lines, rest = bytes(pending).split(b"\n")
            pending = bytearray(rest)
            yield [line + b"\n" for line in lines]
            await asyncio.sleep(0)  # A backlog must not hold the event loop.
    if pending:
        yield [bytes(pending)]


def _decoded(text: bytes) -> Json:
    with suppress(ValueError):
        if isinstance(document := from_json(text, allow_inf_nan=False), dict):
            return document
    raise ApiError("the answer is not Kubernetes's JSON")


def _refusal(status: int, body: bytes) -> ApiError:
    if status == HTTPStatus.UNAUTHORIZED:
        return AccessError("the API server does not accept our credentials", status)
    try:
        answer = _decoded(body)
        return ApiError(str(answer["message"])[:1000], status, answer.get("reason", ""))
    except (ApiError, KeyError):
        return ApiError(f"the API server answered HTTP {status}", status)
