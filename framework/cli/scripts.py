"""Tells a local script, which is sent with the job, from a program that the host has."""

import os
import shutil
from pathlib import Path

from placement.errors import InputError

_MAX_BYTES = 100_000
_SUFFIXES = (".sh", ".sbatch", ".slurm")


def read_script(word: str) -> str | None:
    """The text of the script that a command's first word names, if it names one."""
    if not os.path.isfile(word) or _is_installed(word):
        return None
    try:
        with open(word, "rb") as file:
            start = file.read(_MAX_BYTES + 1).removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        return _unless_run_in_place(word, error.strerror or "it cannot be read")
    if not (start.startswith(b"#!") or word.endswith(_SUFFIXES)):
        return None
    if len(start) > _MAX_BYTES:
        return _unless_run_in_place(word, f"a script may have at most {_MAX_BYTES:,} bytes")
    if b"\0" in start or start.decode(errors="ignore").encode() != start:
        return _unless_run_in_place(word, "a script must be text in UTF-8")
    if b"\r" in start.partition(b"\n")[0]:
        raise InputError(f"{word}: its lines end as on Windows, which a shell cannot run")
    return start.decode()


def _is_installed(word: str) -> bool:
    """Whether the shell would find this program, or one of this name, on the PATH."""
    found = shutil.which(Path(word).name)
    if found is None or not os.path.isabs(found):
        return False
    return "/" not in word or (os.path.isabs(word) and os.path.samefile(found, word))


def _unless_run_in_place(word: str, problem: str) -> str | None:
    """A whole path may well be on a file system that the hosts share."""
    if os.path.isabs(word) and os.access(word, os.X_OK):
        return None
    raise InputError(f"{word}: {problem}")
