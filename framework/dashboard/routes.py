"""The dashboard's files, and signing in to it."""

from functools import cache
from html import escape
from importlib.resources import files
from pathlib import PurePath
from urllib.parse import parse_qs

from fastapi import APIRouter, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from framework.api.credentials import SIGN_IN_PATH, cookie_name
from framework.dashboard import history, hosts, jobs
from framework.service.errors import NotFoundError, UnavailableError
from framework.service.service import Service
from framework.service.sessions import SignedOutError

router = APIRouter()
for part in (history, hosts, jobs):
    router.include_router(part.router)

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_COOKIE_SECONDS = 7 * 86400
"""Longer than its session, so that the person can be told why that ended."""


@router.get("/")
async def dashboard() -> Response:
    return HTMLResponse(_static_files()["index.html"])


@router.get("/ui/static/{name}")
async def static_file(name: str) -> Response:
    media_type = _MEDIA_TYPES.get(PurePath(name).suffix)
    if not media_type or name not in _static_files():
        raise NotFoundError("the dashboard has no such file")
    return Response(_static_files()[name], media_type=media_type)


@router.get(SIGN_IN_PATH)
async def sign_in_page(request: Request) -> Response:
    """Says why the browser's session ended, or leads back to the dashboard if it has not."""
    service: Service = request.app.state.service
    cookie = request.cookies.get(cookie_name(request))
    if not cookie:
        return _form()
    try:
        service.sessions.identify(cookie)
    except SignedOutError as error:
        return _form(str(error))
    except UnavailableError as error:
        waiting = _form(f"{error}. Trying again", 503)
        # With no address, a page that has a fragment would only be scrolled.
        waiting.headers["Refresh"] = "2; url=/"
        return waiting
    if "again" in request.query_params:
        return _form("this browser has lost the key with which it may act; sign in again")
    return RedirectResponse("/", 303)


@router.post(SIGN_IN_PATH)
async def sign_in_or_out(request: Request) -> Response:
    form = parse_qs((await request.body()).decode(errors="replace"))
    try:
        if "signout" in form:
            return await _sign_out(request)
        return await _sign_in(request, form.get("token", [""])[0].strip())
    except UnavailableError as error:
        return _form(f"signing {'out' if 'signout' in form else 'in'} failed: {error}", 503)


async def _sign_in(request: Request, token: str) -> Response:
    """This is the one answer that holds the key: any other could be had with the cookie alone."""
    service: Service = request.app.state.service
    session = await service.sessions.start(token)
    if session is None:
        return _form("that token is unknown or revoked", 401)
    response = HTMLResponse(_static_files()["signedin.html"].replace("SESSION_KEY", session.key))
    secure = request.url.scheme == "https"
    name = cookie_name(request)
    response.set_cookie(name, session.cookie, _COOKIE_SECONDS, secure=secure, httponly=True)
    return response


async def _sign_out(request: Request) -> Response:
    service: Service = request.app.state.service
    await service.sessions.end(request.cookies.get(cookie_name(request), ""))
    response = RedirectResponse(SIGN_IN_PATH, 303)
    response.delete_cookie(cookie_name(request))
    return response


def _form(message: str = "", status: int = 200) -> Response:
    """The stylesheet is inlined, since every other path needs a session."""
    static = _static_files()
    page = static["signin.html"].replace("/* theme.css */", static["theme.css"])
    sentence = message and f"{message[0].upper()}{message[1:]}."
    return HTMLResponse(page.replace("<!-- message -->", escape(sentence)), status)


@cache
def _static_files() -> dict[str, str]:
    """By name, so that no request ever chooses a path."""
    folder = files("framework.dashboard") / "static"
    return {file.name: file.read_text("utf-8") for file in folder.iterdir() if file.is_file()}
