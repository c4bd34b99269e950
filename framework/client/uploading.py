"""Makes an archive of a folder, less what git would ignore."""

import os
import re
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from pathspec import GitIgnoreSpec

from placement.errors import InputError

_NEVER_SENT = (".git", ".offerpack")
# A folder's own time changes with the files that are left out, and must not change the digest.
_FOLDERS_TIME = 10**9
# pathspec applies a pattern to all below what it matches, and git to that alone. So both the
# pattern and the path end in what no name holds.
_END = "\0"

_Rules = tuple[tuple[Path, GitIgnoreSpec, GitIgnoreSpec], ...]
"""Each folder, with its patterns for files and those for folders."""


def pack(folder: Path, target: IO[bytes]) -> None:
    """Links are sent as links. The same files give the same bytes."""
    try:
        folder = folder.resolve(strict=True)
        with tarfile.open(fileobj=target, mode="w", format=tarfile.GNU_FORMAT) as archive:
            for path in _contents(folder, _rules_above(folder)):
                archive.inodes.clear()  # type: ignore[attr-defined]  # No hard links.
                archive.add(path, str(path.relative_to(folder)), False, filter=_impersonal)
    except OSError as error:
        raise InputError(f"cannot upload {error.filename or folder}: {error.strerror}") from None


def _contents(folder: Path, rules: _Rules) -> Iterator[Path]:
    rules += _rules_of(folder)
    for name in sorted(os.listdir(folder)):
        path = folder / name
        is_folder = path.is_dir() and not path.is_symlink()
        if name not in _NEVER_SENT and not _is_ignored(path, is_folder, rules):
            yield path
            if is_folder:
                yield from _contents(path, rules)


def _is_ignored(path: Path, is_folder: bool, rules: _Rules) -> bool:
    for folder, for_files, for_folders in reversed(rules):
        name = path.relative_to(folder).as_posix() + _END
        verdict = (for_folders if is_folder else for_files).check_file(name).include
        if verdict is not None:
            return verdict
    return False


def _rules_above(folder: Path) -> _Rules:
    """As in git, those of its repository apply. A folder that they leave out has only its own."""
    rules: _Rules = ()
    for each in reversed([folder, *folder.parents]):
        if (each / ".git").exists():
            rules = ((each, _patterns([]), _patterns([])),)
        elif _is_ignored(each, True, rules):
            rules = ()
        if rules and each != folder:
            rules += _rules_of(each)
    return rules


def _rules_of(folder: Path) -> _Rules:
    file = folder / ".gitignore"
    if not file.is_file():
        return ()
    try:
        text = file.read_text("utf-8-sig", "surrogateescape")
        if "\0" in text:
            raise ValueError("it is not in UTF-8, so git cannot read it either")
        lines = [re.sub(r"(?<!\\) +$", "", line) for line in text.split("\n")]
        for_files = _patterns(line for line in lines if not line.endswith("/"))
        return ((folder, for_files, _patterns(line.removesuffix("/") for line in lines)),)
    except ValueError as error:
        raise InputError(f"{file}: {error}") from None


def _patterns(lines: Iterable[str]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(re.sub(r"/\*\*$", "/**/*", line) + _END for line in lines)


def _impersonal(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    if member.isdir():
        member.mtime = _FOLDERS_TIME
    return member
