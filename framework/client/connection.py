"""Finds the server, sends it requests, and rides out its restarts.

The server calls out with aiohttp. A client must block, also inside a running event loop.
"""

import os
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import httpx
import tenacity

from placement.errors import InputError

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

_RETRY_SECONDS = 0.25


class ApiError(Exception):
    """The server refused the request."""

    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.field = field


class UnreachableError(ConnectionError):
    """No answer came. The request may or may not have taken effect."""


class Connection:
    def __init__(self, url: str | None, token: str | None, patience: float) -> None:
        self._patience = patience
        self._deadline: float | None = None
        self._given = url, token
        self._reached = False
        self._http = self._open()

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def patient_until(self, deadline: float) -> Iterator[None]:
        """Meanwhile calls outlast the server's absence until then, by the monotonic clock."""
        before, self._deadline = self._deadline, deadline
        try:
            yield
        finally:
            self._deadline = before

    def send(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: Any = None,
        *,
        repeatable: bool = True,
        archive: IO[bytes] | None = None,
    ) -> httpx.Response:
        params = {name: value for name, value in (query or {}).items() if value is not None}
        give_up_at = self._deadline

        def may_pass(error: BaseException) -> bool:
            nonlocal give_up_at
            give_up_at = give_up_at or time.monotonic() + self._patience
            away = isinstance(error, UnreachableError) and self._reached
            busy = isinstance(error, ApiError) and error.status == 503
            return (away or busy) and repeatable and time.monotonic() < give_up_at

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(may_pass),
            wait=tenacity.wait_fixed(_RETRY_SECONDS),
            sleep=self._reopen_after,
        )
        return retrying(self._send_once, method, path, params, body, archive)

    @contextmanager
    def socket(self, path: str, query: Mapping[str, Any]) -> Iterator["ClientConnection"]:
        from websockets import InvalidStatus, WebSocketException
        from websockets.sync.client import connect

        try:
            url = self._http.build_request("GET", f"/v1{path}", params=query).url
        except UnicodeEncodeError:
            raise InputError("a name in the request is not valid Unicode text") from None
        with ExitStack() as stack:
            try:
                socket = stack.enter_context(
                    connect(
                        str(url.copy_with(scheme=url.scheme.replace("http", "ws"))),
                        additional_headers={"Authorization": self._http.headers["Authorization"]},
                        proxy=self._http.trust_env or None,
                        open_timeout=60,
                        ping_interval=None,
                        close_timeout=1,
                    )
                )
            except InvalidStatus as error:
                status, body = error.response.status_code, bytes(error.response.body)
                answer = httpx.Response(status, content=body, request=httpx.Request("GET", url))
                raise _refusal(answer) from None
            except (OSError, WebSocketException) as error:
                raise self._unreachable(error) from error
            yield socket

    def _send_once(
        self,
        method: str,
        path: str,
        params: Mapping[str, Any],
        body: Any,
        archive: IO[bytes] | None,
    ) -> httpx.Response:
        if archive:
            archive.seek(0)
        try:
            response = self._http.request(
                method, f"/v1{path}", params=params, json=body, content=archive
            )
        except UnicodeEncodeError:
            raise InputError("a name in the request is not valid Unicode text") from None
        except httpx.RequestError as error:
            self._reached |= not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            raise self._unreachable(error) from error
        self._reached = True
        if not response.is_success:
            raise _refusal(response)
        return response

    def _reopen_after(self, seconds: float) -> None:
        """A server that starts again may have taken another port."""
        time.sleep(seconds)
        try:
            fresh = self._open()
        except (InputError, UnreachableError):
            return  # It has not written its address yet.
        self._http.close()
        self._http = fresh

    def _unreachable(self, error: Exception) -> UnreachableError:
        cause = str(error) or "no answer"
        return UnreachableError(f"cannot reach the server at {self._http.base_url}: {cause}")

    def _open(self) -> httpx.Client:
        url = _parse_url(self._given[0] or _find("url"))
        token = self._given[1] or _find("token")
        if not re.fullmatch(r"[!-~]+", token):
            raise InputError("the token holds spaces or odd characters; copy it again")
        return httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(120, connect=5),
            # Loading the trusted certificates is slow, and plain HTTP has no use for them.
            verify=url.scheme == "https" and ssl.create_default_context(),
            # A proxy would see the token of a plain request.
            trust_env=url.scheme == "https" and url.host not in ("localhost", "127.0.0.1", "::1"),
        )


def _find(name: str) -> str:
    variable = f"OFFERPACK_{name.upper()}"
    if value := os.environ.get(variable, "").strip():
        return value
    path = Path(os.environ.get("OFFERPACK_STATE") or ".offerpack") / name
    try:
        return path.read_text(errors="replace").strip()
    except OSError as error:
        if isinstance(error, FileNotFoundError) and path.with_name("token").exists():
            # A server that stops takes its address away, and leaves its token.
            raise UnreachableError(f"the server of {path.parent} has stopped") from None
        raise InputError(
            f"cannot find the server's {name}: {variable} is not set, and {path}: "
            f"{error.strerror}; start one with `offerpack serve`, or set OFFERPACK_STATE "
            "to its folder, or set OFFERPACK_URL and OFFERPACK_TOKEN"
        ) from None


def _parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host and (url.port or 0) <= 65535:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise InputError(f"{text!r} is not a server's URL; write one like http://127.0.0.1:7410")


def _refusal(response: httpx.Response) -> ApiError:
    try:
        problem = response.json()
        return ApiError(response.status_code, problem["error"], problem.get("field"))
    except (ValueError, KeyError, TypeError):
        status = f"{response.status_code} {response.reason_phrase}"
        return ApiError(response.status_code, f"{response.url.netloc.decode()} answered {status}")
