"""Finds the caller: from a token in the Authorization header, or from a browser's session."""

import re
from base64 import b64decode

from pydantic import TypeAdapter, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request

from framework.api.access import Caller
from framework.api.errors import ForbiddenError
from framework.api.schemas.fields import UserName, describe_fault
from framework.service.service import Service
from framework.service.sessions import SignedOutError

SIGN_IN_PATH = "/signin"
READ_METHODS = frozenset({"GET", "HEAD"})

_SEND_A_TOKEN = "send a token, as Bearer or as the password of HTTP Basic"
_PAGE_ACTIONS = re.compile(
    "POST /v1/jobs/(kill|retry)|DELETE /v1/groups/[^/]+|POST /v1/groups/[^/]+/retry"
    "|(PUT|DELETE) /v1/hosts/[^/]+/cordon"
)
_USER_NAME: TypeAdapter[str] = TypeAdapter(UserName)


class UnauthorizedError(HTTPException):
    def __init__(self, reason: str) -> None:
        super().__init__(401, reason)


class Credentials:
    """A browser's cookie names a session, never holds the token, and by itself can only read.

    Browsers send a host's cookies to all of its ports, where another user's program may listen.
    So the dashboard's few actions also need the session's key, which only our origin can read.
    """

    def __init__(self, service: Service) -> None:
        self._service = service

    def caller(self, request: Request) -> Caller:
        if header := request.headers.get("authorization"):
            return self._from_header(header)
        if cookie := request.cookies.get(cookie_name(request)):
            return self._from_session(cookie, request)
        raise UnauthorizedError(_SEND_A_TOKEN)

    def holder_of_token(self, connection: HTTPConnection) -> Caller:
        """For a WebSocket, which any page can open with our cookie."""
        if header := connection.headers.get("authorization"):
            return self._from_header(header)
        raise UnauthorizedError(_SEND_A_TOKEN)

    def _from_session(self, cookie: str, request: Request) -> Caller:
        sessions = self._service.sessions
        try:
            identity = sessions.identify(cookie)
        except SignedOutError as error:
            raise UnauthorizedError(str(error)) from None
        if request.method not in READ_METHODS:
            if not _PAGE_ACTIONS.fullmatch(f"{request.method} {request.scope['path']}"):
                raise UnauthorizedError(_SEND_A_TOKEN)
            if not sessions.has_key(cookie, request.headers.get("x-session-key", "")):
                raise UnauthorizedError("this browser lacks its session's key; sign in again")
        return Caller(identity.user, identity.operator)

    def _from_header(self, header: str) -> Caller:
        scheme, _, value = header.partition(" ")
        if scheme.lower() == "bearer":
            return self._holder(value.strip())
        if scheme.lower() != "basic":
            raise UnauthorizedError("the Authorization header must be Bearer or Basic")
        try:
            user, _, token = b64decode(value.strip(), validate=True).decode().partition(":")
        except ValueError:
            raise UnauthorizedError("HTTP Basic must be base64 of OWNER:TOKEN") from None
        return acting_as(self._holder(token), user)

    def _holder(self, token: str) -> Caller:
        identity = self._service.tokens.identify(token)
        if identity is None:
            raise UnauthorizedError("this token is unknown or revoked; ask the operator for one")
        return Caller(identity.user, identity.operator)


def acting_as(caller: Caller, user: str) -> Caller:
    if not user or user == caller.user:
        return caller
    if not caller.operator:
        raise ForbiddenError(f"this token belongs to {caller.user}, who may act as no one else")
    try:
        return Caller(_USER_NAME.validate_python(user), operator=True)
    except ValidationError as error:
        raise HTTPException(400, ": ".join(describe_fault(["user"], error.errors()[0]))) from None


def cookie_name(request: Request) -> str:
    """One for each port, so that two servers on a host do not sign each other's users out.

    It is the port that the browser asked for, which behind a load balancer outlasts a takeover.
    """
    _, _, port = request.headers.get("host", "").rpartition(":")
    return f"offerpack-{port}" if port.isascii() and port.isdecimal() else "offerpack"
