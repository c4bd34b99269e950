"""A job's sandbox, which holds its `stdout` and `stderr`."""

from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Depends, Query

from framework.api.access import SignedIn
from framework.api.sandbox import SENDS_BYTES, Bytes, Sandbox
from framework.api.schemas.fields import MAX_OFFSET, Id, Text
from framework.api.schemas.jobs import FileInfo

router = APIRouter(tags=["files"])


async def _sandbox(
    job_id: Id,
    context: SignedIn,
    attempt: Annotated[int | None, Query(ge=1, description="The default is the latest")] = None,
    member: Annotated[int, Query(ge=0, description="Its rank, in a gang")] = 0,
) -> Sandbox:
    return Sandbox(context, await context.service.jobs.one(job_id), attempt, member)


_Sandbox = Annotated[Sandbox, Depends(_sandbox)]


@router.get("/jobs/{job_id}/files")
async def list_files(sandbox: _Sandbox, path: Text = "") -> list[FileInfo]:
    return [FileInfo(**asdict(file)) for file in await sandbox.browse(path)]


@router.get("/jobs/{job_id}/files/{path:path}", **SENDS_BYTES)
async def read_file(
    sandbox: _Sandbox,
    path: Text,
    offset: Annotated[int, Query(ge=-MAX_OFFSET, le=MAX_OFFSET)] = 0,
    length: Annotated[int, Query(ge=0, le=MAX_OFFSET)] = MAX_OFFSET,
) -> Bytes:
    """A negative offset counts from the end. The header X-File-Size gives the whole size."""
    return await sandbox.download(path, offset, length)
