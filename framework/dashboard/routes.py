"""The dashboard's files, and signing in to it."""

from functools import cache
from importlib.resources import files
from pathlib import PurePath
from urllib.parse import parse_qs

from fastapi import APIRouter, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from framework.api.credentials import SIGN_IN_PATH, credentials_of
from framework.dashboard import hosts
from framework.service.errors import NotFoundError

router = APIRouter()
router.include_router(hosts.router)

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_REFUSAL = "That token is unknown or revoked."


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
async def sign_in_page() -> Response:
    return HTMLResponse(_sign_in_form(""))


@router.post(SIGN_IN_PATH)
async def sign_in_or_out(request: Request) -> Response:
    form = parse_qs((await request.body()).decode(errors="replace"))
    credentials = credentials_of(request)
    if "signout" in form:
        response = RedirectResponse(SIGN_IN_PATH, 303)
        credentials.sign_out(request, response)
        return response
    response = RedirectResponse("/", 303)
    if credentials.sign_in(request, response, form.get("token", [""])[0].strip()):
        return response
    return HTMLResponse(_sign_in_form(_REFUSAL), 401)


def _sign_in_form(message: str) -> str:
    """The stylesheet is inlined, since every other path needs a session."""
    static = _static_files()
    page = static["signin.html"].replace("/* theme.css */", static["theme.css"])
    return page.replace("<!-- message -->", message)


@cache
def _static_files() -> dict[str, str]:
    """By name, so that no request ever chooses a path."""
    folder = files("framework.dashboard") / "static"
    return {file.name: file.read_text("utf-8") for file in folder.iterdir() if file.is_file()}
