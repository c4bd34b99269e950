"""What may be asked of a sandbox, wherever it is."""

from pathlib import PurePosixPath

from placement.errors import InputError

_MAX_PATH = 4096
_MAX_OFFSET = 2**62


class GoneError(FileNotFoundError):
    """The file did exist. The message says why it cannot be had."""


def inside_sandbox(path: str) -> PurePosixPath:
    """Judged by its text alone. Symbolic links are judged where the files are."""
    relative = PurePosixPath(path)
    if "\0" in path or len(path) > _MAX_PATH:
        raise InputError(f"{path[:100]!r}: not a file name")
    # Mesos takes a backslash for a slash.
    if relative.is_absolute() or ".." in path.replace("\\", "/").split("/"):
        raise InputError(f"{path}: outside the sandbox")
    return relative


def check_span(offset: int, length: int) -> None:
    if not (0 <= offset < _MAX_OFFSET and 0 <= length < _MAX_OFFSET):
        raise InputError(f"offset {offset} and length {length}: not a part of a file")
