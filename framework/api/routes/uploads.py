"""The archives that sandboxes start with: from their owners, and on to Mesos's agents."""

import asyncio
from collections.abc import AsyncIterator

from fastapi import APIRouter, Request
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from framework.api.access import Owner, SignedIn
from framework.api.errors import passing_failures
from framework.api.sandbox import Bytes
from framework.api.schemas.fields import Digest
from framework.service.errors import NotFoundError, UnavailableError
from framework.service.links import PREFIX
from framework.service.service import Service
from placement.errors import InputError

router = APIRouter(tags=["files"])
for_agents = APIRouter(include_in_schema=False)

_SILENCE_SECONDS = 60
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_TAKES_TAR = {"requestBody": {"required": True, "description": "A tar archive", "content": _BYTES}}


@router.get("/uploads/{digest}", status_code=204)
async def find_upload(digest: Digest, owner: Owner, context: SignedIn) -> None:
    """Whether it need not be sent again."""
    context.require_may_run(())
    with passing_failures():
        if not await context.service.depot.has_upload(owner, digest):
            raise NotFoundError(f"{owner} has no upload {digest}")


@router.put("/uploads/{digest}", status_code=204, openapi_extra=_TAKES_TAR)
async def upload(digest: Digest, owner: Owner, context: SignedIn, request: Request) -> None:
    """Store a plain tar archive under its SHA-256, for jobs to name as their `upload`."""
    context.require_may_run(())
    depot = context.service.depot
    if int(request.headers.get("content-length", 0)) > depot.settings.max_upload * 2**20:
        limit = f"files.max_upload, which is {depot.settings.max_upload:,g} MB"
        raise HTTPException(413, f"the upload is over {limit}; list large files in .gitignore")
    try:
        with passing_failures():
            await depot.add_upload(owner, digest, _body(request))
    except InputError as error:
        raise InputError(f"the upload was refused: {error}") from None
    context.log_change(f"uploaded {digest[:12]} for {owner}")


@for_agents.get(PREFIX + "{ticket}/{name}")
async def supply(ticket: str, request: Request) -> Bytes:
    """The ticket stands in for a token. The name is what the agent calls its copy."""
    service: Service = request.app.state.service
    source = service.links.take(ticket)
    if source is None:
        raise NotFoundError("this address has been used, or its task has ended")
    try:
        size, chunks = await source()
    except OSError as error:
        raise UnavailableError(str(error)) from None
    return Bytes(chunks, headers={"Content-Length": str(size)})


async def _body(request: Request) -> AsyncIterator[bytes]:
    chunks = request.stream()
    try:
        while chunk := await asyncio.wait_for(anext(chunks, b""), _SILENCE_SECONDS):
            yield chunk
    except (ClientDisconnect, TimeoutError):
        raise InputError("it broke off") from None
