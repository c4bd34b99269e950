"""Copies part of a sandbox to this machine."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from uuid import uuid4

from framework.api.schemas.jobs import FileInfo
from framework.client.connection import ApiError
from placement.errors import InputError

_CHUNK_BYTES = 2**23
_LAPS = 6

_Above = tuple[tuple[str, object], ...]
"""The folders that lead to an entry, each with its listing."""


class Fetched(NamedTuple):
    files: list[Path]
    """Where each was written."""
    skipped: list[str]
    """Links, pipes and names that are not one line of UTF-8, by their paths in the sandbox."""


def fetch(
    browse: Callable[[str], list[FileInfo]],
    read: Callable[[str, int, int], bytes],
    path: str,
    folder: Path,
) -> Fetched:
    """As `cp -r` would. `read` takes a path, an offset and a length."""
    fetched = Fetched([], [])

    def copy(entry: FileInfo, into: Path, above: _Above = ()) -> None:
        try:
            copied = copy_if_plain(entry, into, above)
        except ApiError as error:
            # Mesos lists a link as its target, which may be out of reach. No URL spells some names.
            is_unspelt = error.status == 404 and not {*entry.path}.isdisjoint("\n\ufffd")
            if not (error.status == 400 or is_unspelt):
                raise
            copied = False
        if not copied:
            fetched.skipped.append(entry.path)

    def copy_if_plain(entry: FileInfo, into: Path, above: _Above) -> bool:
        name, kind = PurePosixPath(entry.path).name, entry.mode[:1]
        if name in ("", "..") or kind not in ("d", "-"):
            return False
        if kind == "-":
            _download(read, entry, into / name)
            fetched.files.append(into / name)
            return True
        inside = browse(entry.path)
        listing = _listing(inside)
        if any(is_circle(entry.path, start, listing) for start, it in above if it == listing):
            return False
        (into / name).mkdir(exist_ok=True)
        for inner in inside:
            copy(inner, into / name, (*above, (entry.path, listing)))
        return True

    def is_circle(end: str, start: str, listing: object) -> bool:
        """Mesos shows a link as a folder. Real ones may look alike too, but not lap after lap."""
        with suppress(ApiError):
            return _listing(browse(end + end.removeprefix(start) * _LAPS)) == listing
        return False

    wanted = PurePosixPath(path)
    entries = browse(str(wanted.parent) if len(wanted.parts) > 1 or wanted.root else "")
    if wanted.name:
        entries = [entry for entry in entries if PurePosixPath(entry.path) == wanted]
        if not entries:
            raise ApiError(404, f"the sandbox has no {path!r}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for entry in entries:
            copy(entry, folder)
    except ConnectionError:
        raise
    except OSError as error:
        place = error.filename2 or error.filename or folder
        raise InputError(f"cannot write {place}: {error.strerror}") from None
    return fetched


def _listing(entries: list[FileInfo]) -> object:
    return [(PurePosixPath(each.path).name, each.mode, each.modified_at) for each in entries]


def _download(read: Callable[[str, int, int], bytes], entry: FileInfo, target: Path) -> None:
    """An older copy stays until the new one is whole."""
    partial = target.with_name(f".{uuid4().hex}.part")
    try:
        partial.touch(0o777 if entry.mode[3] == "x" else 0o666)
        with partial.open("wb") as file:
            while file.tell() < entry.size and (
                data := read(entry.path, file.tell(), _CHUNK_BYTES)
            ):
                file.write(data)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
