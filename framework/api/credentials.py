"""Finds the caller: from a token in the Authorization header, or from a browser's session."""

import secrets
from base64 import b64decode

from pydantic import TypeAdapter, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from framework.api.access import Caller
from framework.api.errors import ForbiddenError
from framework.api.schemas.fields import UserName, describe_fault
from framework.service.service import Service

SIGN_IN_PATH = "/signin"
READ_METHODS = frozenset({"GET", "HEAD"})

_SESSION_SECONDS = 12 * 3600
_SESSIONS_PER_TOKEN = 16
_USER_NAME: TypeAdapter[str] = TypeAdapter(UserName)


class UnauthorizedError(HTTPException):
    def __init__(self, reason: str) -> None:
        super().__init__(401, reason)


class Credentials:
    """A browser's cookie names a session that can only read, and never holds the token.

    Browsers send a host's cookies to all of its ports, where another user's program may listen.
    """

    def __init__(self, service: Service) -> None:
        self._service = service
        self._sessions: dict[str, tuple[str, float]] = {}
        """The token and the expiry time of each session, oldest first."""

    def caller(self, request: Request) -> Caller:
        if header := request.headers.get("authorization"):
            return self._from_header(header)
        token, expires_at = self._sessions.get(request.cookies.get(_cookie(request), ""), ("", 0))
        if expires_at > self._service.now() and request.method in READ_METHODS:
            return self._holder(token)
        raise UnauthorizedError("send a token, as Bearer or as the password of HTTP Basic")

    def sign_in(self, request: Request, response: Response, token: str) -> bool:
        """Start a session, if the token is good."""
        if self._service.tokens.identify(token) is None:
            return False
        earlier = [session for session, (held, _) in self._sessions.items() if held == token]
        if len(earlier) >= _SESSIONS_PER_TOKEN:
            del self._sessions[earlier[0]]
        session = secrets.token_urlsafe(32)
        self._sessions[session] = token, self._service.now() + _SESSION_SECONDS
        secure = request.url.scheme == "https"
        response.set_cookie(
            _cookie(request), session, _SESSION_SECONDS, secure=secure, httponly=True
        )
        return True

    def sign_out(self, request: Request, response: Response) -> None:
        self._sessions.pop(request.cookies.get(_cookie(request), ""), None)
        response.delete_cookie(_cookie(request))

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


def credentials_of(request: Request) -> Credentials:
    credentials: Credentials = request.app.state.credentials
    return credentials


def _cookie(request: Request) -> str:
    # One name for each port, so that two servers on a host do not sign each other's users out.
    _, port = request.scope.get("server") or ("", "")
    return f"offerpack-{port}"
