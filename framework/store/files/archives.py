"""Tar archives that are safe to unpack, and their contents.

Whatever arrives is written anew, so the programs that unpack it see only what was checked here.
"""

import stat
import tarfile
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from pathlib import PurePosixPath
from typing import IO, NamedTuple, Protocol, Self, cast

from placement.errors import InputError

MAX_MEMBERS = 100_000
END = bytes(2 * tarfile.BLOCKSIZE)
CHUNK_BYTES = 2**20
LOGS = ("stdout", "stderr")

_MAX_PATH = 1024
_MAX_HEADER_BYTES = 2**16
_LATEST = 2**33 - 1
_KINDS = {tarfile.DIRTYPE: stat.S_IFDIR, tarfile.SYMTYPE: stat.S_IFLNK}


class TarMember(NamedTuple):
    path: str
    mode: int
    """With the bits of its kind, as `stat` has them."""
    size: int
    modified_at: float
    offset: int
    """Of its data, which for a hard link is another member's."""
    span: tuple[int, int]
    """Of its header and all that follows until the next."""


class Stream(NamedTuple):
    size: int
    chunks: AsyncIterator[bytes]


class Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


class Contents:
    def __init__(self, members: Iterable[TarMember]) -> None:
        self.members = {member.path: member for member in members}
        self.folders: dict[str, list[TarMember]] = {}
        for member in self.members.values():
            self.folders.setdefault(member.path.rpartition("/")[0], []).append(member)

    def spans(self, without: Collection[str] = (), beside: "Contents | None" = None) -> list[range]:
        """The bytes of all but what is at or below `without`, or has a name that `beside` has."""
        spans: list[range] = []
        copied = set()
        for path, _, _, _, offset, (start, end) in self.members.values():
            is_replaced = (beside and path in beside.members) or is_within(path, without)
            has_its_data = start < offset or offset in copied
            if has_its_data and not is_replaced:
                copied.add(offset)
                if spans and spans[-1].stop == start:
                    start = spans.pop().start
                spans.append(range(start, end))
        return spans


def is_within(path: str, folders: Collection[str]) -> bool:
    return any(each in (".", path) or path.startswith(f"{each}/") for each in folders)


def header(member: tarfile.TarInfo) -> bytes:
    """In the format that GNU tar, BusyBox and Mesos all read."""
    return member.tobuf(tarfile.GNU_FORMAT, "utf-8")


def padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)


def too_large(max_bytes: int) -> InputError:
    return InputError(f"it is over the limit of {max_bytes / 2**20:,g} MB")


def rewrite(
    source: IO[bytes], target: Writable, max_bytes: int, only: Collection[str] = (".",)
) -> list[TarMember]:
    """Copy the files, folders and links at or below `only`. Raises `InputError`.

    Every member comes once and after its folder, so none can be written through a link.
    """
    writer = _Writer(target, max_bytes)
    try:
        with tarfile.open(fileobj=source, mode="r|", tarinfo=_Strict, encoding="utf-8") as archive:
            for count, found in enumerate(iter(archive.next, None)):
                if count == MAX_MEMBERS:
                    raise InputError(f"it holds over {MAX_MEMBERS:,} files")
                path = _checked_path(found.name)
                if path != "." and path.partition("/")[0] not in LOGS and is_within(path, only):
                    writer.add(path, found, _data(archive, found))
    except (tarfile.TarError, RecursionError) as error:
        raise InputError(f"it is not a whole tar archive ({error})") from None
    target.write(END)
    return list(writer.members.values())


class _Strict(tarfile.TarInfo):
    """By itself, tarfile takes a broken header for the end, and reads a name of any length."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except (tarfile.HeaderError, ValueError) as error:
            raise tarfile.ReadError(error) from None

    def _proc_member(self, archive: tarfile.TarFile) -> Self:
        if self.size < 0 or (self.size > _MAX_HEADER_BYTES and not self.isreg()):
            raise tarfile.ReadError("a header is too long")
        if self.issparse() or self.type == tarfile.GNUTYPE_SPARSE:
            raise tarfile.ReadError("it holds a sparse file")
        return cast(Self, super()._proc_member(archive))  # type: ignore[misc]


class _Writer:
    def __init__(self, target: Writable, max_bytes: int) -> None:
        self.members: dict[str, TarMember] = {}
        self._target = target
        self._max_bytes = max_bytes
        self._size = 0

    def add(self, path: str, found: tarfile.TarInfo, data: Iterable[bytes] = ()) -> None:
        if path in self.members or not (
            found.isreg() or found.isdir() or found.issym() or found.islnk()
        ):
            return
        self._require_folder(path.rpartition("/")[0], path, found.mtime)
        plain = _plain(path, found)
        first = self.members.get(plain.linkname) if plain.islnk() else None
        if plain.islnk() and not (first and stat.S_ISREG(first.mode)):
            raise InputError(f"{path!r} is a hard link to no file of the archive")
        start, head = self._size, header(plain)
        self._size += len(head) + plain.size + len(padding(plain.size))
        if self._size > self._max_bytes:
            raise too_large(self._max_bytes)
        if len(self.members) == MAX_MEMBERS:
            raise InputError(f"it holds over {MAX_MEMBERS:,} files")
        self._target.write(head)
        for chunk in data:
            self._target.write(chunk)
        self._target.write(padding(plain.size))
        mode = plain.mode | _KINDS.get(plain.type, stat.S_IFREG)
        size, offset = (first.size, first.offset) if first else (plain.size, start + len(head))
        self.members[path] = TarMember(path, mode, size, plain.mtime, offset, (start, self._size))

    def _require_folder(self, folder: str, path: str, modified_at: float) -> None:
        if folder and folder not in self.members:
            implied = tarfile.TarInfo()
            implied.type, implied.mode, implied.mtime = tarfile.DIRTYPE, 0o755, modified_at
            self.add(folder, implied)
        elif folder and not stat.S_ISDIR(self.members[folder].mode):
            raise InputError(f"{path!r} is below {folder!r}, which is not a folder")


def _plain(path: str, found: tarfile.TarInfo) -> tarfile.TarInfo:
    """With no owner or special bits, and open to whoever unpacks it."""
    if len(found.linkname) > _MAX_PATH:
        raise InputError(f"the target of {path!r} is too long")
    plain = tarfile.TarInfo(path)
    plain.mtime = int(found.mtime) if 0 <= found.mtime <= _LATEST else 0
    plain.mode = found.mode & 0o755 | (0o700 if found.isdir() else 0o600)
    if found.isreg():
        plain.size = found.size
    else:
        plain.type = found.type
        plain.linkname = _checked_path(found.linkname) if found.islnk() else found.linkname
    return plain


def _checked_path(name: str) -> str:
    path = PurePosixPath(name)
    if len(name) > _MAX_PATH or len(path.parts) > 100 or "\0" in name:
        raise InputError(f"{name[:100]!r} is too long, or no file's name")
    if path.is_absolute() or ".." in path.parts:
        raise InputError(f"{name!r} is outside the sandbox")
    return str(path)


def _data(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[bytes]:
    if member.isreg() and (file := archive.extractfile(member)):
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
