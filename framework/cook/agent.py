"""The file routes of a Mesos agent. Each instance names this server as its agent."""

from typing import Annotated, NamedTuple

from fastapi import APIRouter, Depends, Query

from framework.api.sandbox import CHUNK_BYTES, SENDS_BYTES, Bytes, Sandbox
from framework.api.schemas.fields import MAX_OFFSET, Text
from framework.cook.callers import CookUser
from framework.cook.lookups import find_instances
from framework.cook.replies import SANDBOXES, Json
from framework.service.errors import NotFoundError
from placement.errors import InputError

router = APIRouter(prefix="/files")


class _Place(NamedTuple):
    sandbox: Sandbox
    root: str
    path: str
    owner: str


async def _place(context: CookUser, path: Text) -> _Place:
    if not path.startswith(SANDBOXES):
        raise NotFoundError("that path is not in an instance's sandbox_directory")
    uuid, _, inside = path.removeprefix(SANDBOXES).partition("/")
    [(record, attempt)] = await find_instances(context, [uuid], partial=False)
    earlier_tries, member = divmod(record.attempts.index(attempt), record.job.gang)
    sandbox = Sandbox(context, record, earlier_tries + 1, member)
    return _Place(sandbox, SANDBOXES + uuid, inside, record.job.user)


_AtPlace = Annotated[_Place, Depends(_place)]


@router.get("/browse")
async def cook_browse(place: _AtPlace) -> list[Json]:
    """A plain file is listed as an empty folder, which `cs ls FILE` relies on."""
    try:
        files = await place.sandbox.browse(place.path)
    except InputError:
        await place.sandbox.size(place.path)  # Fails too, unless it is a plain file.
        return []
    return [
        {
            "path": f"{place.root}/{file.path}",
            "mode": file.mode,
            "nlink": 1,
            "size": file.size,
            "mtime": int(file.modified_at),
            "uid": place.owner,
            "gid": place.owner,
        }
        for file in files
    ]


@router.get("/download", **SENDS_BYTES)
async def cook_download(place: _AtPlace) -> Bytes:
    return await place.sandbox.download(place.path)


@router.get("/read")
@router.get("/read.json", include_in_schema=False)
async def cook_read(
    place: _AtPlace,
    offset: Annotated[int, Query(ge=-1, le=MAX_OFFSET)] = -1,
    length: Annotated[int, Query(ge=-1)] = -1,
) -> Json:
    """With no offset, the answer is empty and its offset is the file's size."""
    if offset < 0:
        return {"data": "", "offset": await place.sandbox.size(place.path)}
    data = await place.sandbox.read(place.path, offset, CHUNK_BYTES if length < 0 else length)
    return {"data": data.decode(errors="replace"), "offset": offset}
