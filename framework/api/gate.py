"""What every request passes before any route sees it, so that a new route is closed by default.

The order matters: a stranger is turned away before a byte of their body is read.
"""

import asyncio
from itertools import accumulate

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from framework.api.credentials import READ_METHODS, SIGN_IN_PATH, Credentials, UnauthorizedError
from framework.api.errors import ForbiddenError, problem, response_for
from framework.service.errors import UnavailableError
from framework.service.links import PREFIX
from framework.service.service import Service
from framework.settings import Limits

OPEN_PATHS = frozenset({"/health", SIGN_IN_PATH})
LARGE_BODY_BYTES = 2**16
"""A larger one is checked in a thread, so that the scheduler goes on meanwhile."""

_OPEN_BODY_BYTES = 4096
_UPLOADS = "/v1/uploads/"
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'",[]{}'))
_DEPTH_CHANGE = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_RESPONSE_HEADERS = [
    (b"cache-control", b"no-store"),
    (
        b"content-security-policy",
        b"default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        b"base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    ),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


class Gate:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service
        self._credentials = Credentials(service)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await self._admit_socket(HTTPConnection(scope))(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_RESPONSE_HEADERS]
            await send(message)

        request = Request(scope, receive)
        try:
            body = await self._admit(request)
        except ClientDisconnect:
            return
        except (HTTPException, UnavailableError) as error:
            await _refusal(request, error)(scope, receive, send_with_headers)
        else:
            rest = receive if body is None else _replaying(body, receive)
            await self._app(scope, rest, send_with_headers)

    def _admit_socket(self, connection: HTTPConnection) -> ASGIApp:
        try:
            connection.state.caller = self._credentials.holder_of_token(connection)
        except (HTTPException, UnavailableError) as error:
            return response_for(error)
        return self._app

    async def _admit(self, request: Request) -> bytes | None:
        """The body, unless it is left for its route to stream."""
        path = request.scope["path"]
        if _from_another_origin(request):
            raise ForbiddenError("a page of another origin may not call this server")
        if path in OPEN_PATHS or path.startswith(PREFIX):  # A link is its own token.
            return await _read_body(request, _OPEN_BODY_BYTES)
        request.state.caller = self._credentials.caller(request)
        if request.method == "PUT" and path.startswith(_UPLOADS):
            return None
        limits = self._service.own_settings.limits
        body = await _read_body(request, int(limits.body * 2**20))
        if body:
            _check_type(request)
            if len(body) > LARGE_BODY_BYTES:
                await asyncio.to_thread(_check_structure, body, limits)
            else:
                _check_structure(body, limits)
        return body


def _from_another_origin(request: Request) -> bool:
    """Whether a browser sends this for another site's page. Following a link does not count."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        link = request.method in READ_METHODS and headers.get("sec-fetch-dest") == "document"
        return site not in ("same-origin", "none") and not link
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")


def _refusal(request: Request, error: HTTPException | UnavailableError) -> Response:
    headers = request.headers
    page = request.method in READ_METHODS and "text/html" in headers.get("accept", "")
    if page and isinstance(error, UnauthorizedError | UnavailableError):
        return RedirectResponse(SIGN_IN_PATH, 303)  # That page says why.
    if not isinstance(error, UnauthorizedError):
        return response_for(error)
    # Offered Basic, a browser would ask for a password and then send it unasked for ever.
    scheme = "Bearer" if "sec-fetch-mode" in headers else 'Basic realm="offerpack"'
    return problem(401, error.detail, headers={"WWW-Authenticate": scheme})


async def _read_body(request: Request, max_bytes: int) -> bytes:
    too_large = HTTPException(413, f"the body is over {max_bytes} bytes; send it in parts")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            raise too_large
    return bytes(body)


def _check_type(request: Request) -> None:
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise HTTPException(415, "send the body as JSON, with Content-Type: application/json")


def _check_structure(body: bytes, limits: Limits) -> None:
    """Without parsing it, which takes some 80 bytes for each value however short that is."""
    if b"\0" in body:
        raise HTTPException(400, "the body is not JSON in UTF-8")
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    # Two quotes with no punctuation between them change nothing, and most strings hold none.
    marks = unescaped.translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    structure = b"".join(marks.split(b'"')[::2])
    brackets = structure.replace(b",", b"")
    if structure.count(b",") + len(brackets) // 2 > limits.values:
        raise HTTPException(413, f"the body has over {limits.values} values; send it in parts")
    if limits.nesting + 1 in accumulate(map(_DEPTH_CHANGE.__getitem__, brackets)):
        raise HTTPException(400, f"the body is nested deeper than {limits.nesting} levels")


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
