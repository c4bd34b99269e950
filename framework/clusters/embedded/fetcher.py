"""A program that fetches a task's URIs into the sandbox and then becomes its command.

It is started as `fetcher.py SPEC_FILE FAILURE_FILE`, with none of the job's variables. It reads the
URIs from the file, since they may hold secrets that a process listing would show.
"""

import json
import os
import shutil
import signal
import sys
from http.client import HTTPException
from tarfile import TarError
from urllib.parse import unquote, urlsplit
from urllib.request import urlopen
from zipfile import BadZipFile

_ARCHIVES = (".tar", ".tgz", ".tar.gz", ".tbz2", ".tar.bz2", ".txz", ".tar.xz", ".zip")
_TIMEOUT_SECONDS = 60


def _file_name(uri: str) -> str:
    return os.path.basename(unquote(urlsplit(uri).path) if "://" in uri else uri)


def _fetch(uri: str, executable: bool, extract: bool) -> None:
    name = _file_name(uri)
    opened = urlopen(uri, timeout=_TIMEOUT_SECONDS) if "://" in uri else open(uri, "rb")  # noqa: SIM115
    with opened as source, open(name, "wb") as target:
        shutil.copyfileobj(source, target)
    if executable:
        os.chmod(name, 0o755)
    elif extract and name.endswith(_ARCHIVES):
        shutil.unpack_archive(name)


def main(spec_file: str, failure_file: str) -> None:
    with open(spec_file) as file:
        spec = json.load(file)
    for number, uri in enumerate(spec["uris"], 1):
        try:
            _fetch(uri["value"], uri["executable"], uri["extract"])
        except (OSError, ValueError, EOFError, HTTPException, TarError, BadZipFile) as error:
            failure = f"cannot fetch URI {number}: {error}"
            with open(failure_file, "w", errors="replace") as file:
                file.write(failure)
            sys.exit(f"offerpack: {failure}")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(spec["argv"][0], spec["argv"], spec["environment"])


if __name__ == "__main__":
    main(*sys.argv[1:])
