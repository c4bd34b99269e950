"""A program that takes on a task's account, fills its sandbox and then becomes its command.

It is started as `fetcher.py SPEC_FILE FAILURE_FILE`, with none of the job's variables. It reads the
URIs from the file, since they may hold secrets that a process listing would show.
"""

import errno
import json
import os
import shutil
import signal
import sys
import tarfile
import time
from contextlib import suppress
from importlib import import_module
from typing import Any, BinaryIO
from urllib.parse import unquote, urlsplit

_ARCHIVES = (".tar", ".tgz", ".tar.gz", ".tbz2", ".tar.bz2", ".txz", ".tar.xz", ".zip")
_TIMEOUT_SECONDS = 60
_POLL_SECONDS = 0.02
# The owner's account may be unable to read Python's own files.
_IMPORTED_LATE = (
    "bz2",
    "encodings.cp437",
    "encodings.idna",
    "gzip",
    "lzma",
    "urllib.request",
    "zipfile",
)


def _file_name(uri: str) -> str:
    return os.path.basename(unquote(urlsplit(uri).path) if "://" in uri else uri)


def _download(url: str, name: str) -> None:
    # These would double the start of every task that has files.
    import socket
    from http.client import IncompleteRead
    from urllib import request
    from urllib.error import ContentTooShortError, HTTPError

    parts = urlsplit(url)
    url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    logins = request.HTTPPasswordMgrWithPriorAuth()
    if parts.username:
        user, password = unquote(parts.username), unquote(parts.password or "")
        logins.add_password(None, url, user, password, is_authenticated=True)
    request.install_opener(request.build_opener(request.HTTPBasicAuthHandler(logins)))
    socket.setdefaulttimeout(_TIMEOUT_SECONDS)
    try:
        request.urlretrieve(url, name)
    except HTTPError as error:
        raise OSError(errno.EIO, f"HTTP status {error.code}") from None
    except (ContentTooShortError, IncompleteRead):
        raise OSError(errno.EIO, "the download was cut off") from None


def _cause(error: Exception) -> str:
    """Everyone may read this, and an error's own text may quote the URI."""
    return getattr(getattr(error, "reason", error), "strerror", None) or "see its standard error"


def _fetch(uri: str, executable: bool, extract: bool) -> None:
    name = _file_name(uri)
    if "://" in uri:
        _download(uri, name)
    else:
        with open(uri, "rb") as source, open(name, "wb") as target:
            shutil.copyfileobj(source, target)
    if executable:
        os.chmod(name, 0o755)
    elif extract and name.endswith(_ARCHIVES):
        shutil.unpack_archive(name)


def _await_inputs(path: str) -> BinaryIO:
    while True:
        with suppress(FileNotFoundError):
            return open(path, "r+b")
        time.sleep(_POLL_SECONDS)


def _become(account: dict[str, Any]) -> None:
    for module in _IMPORTED_LATE:
        with suppress(ImportError):
            import_module(module)
    # Only now, since until here programs of root's have been starting in this folder.
    for owned in (sys.stdout.fileno(), sys.stderr.fileno(), "."):
        os.chown(owned, account["uid"], account["gid"])
    os.setgroups(account["groups"])
    os.setgid(account["gid"])
    os.setuid(account["uid"])


def _unpack(inputs: BinaryIO) -> None:
    """The server has checked it. Emptying it tells the server that all of it is in place."""
    with tarfile.open(fileobj=inputs, mode="r:") as archive:
        archive.extraction_filter = getattr(tarfile, "tar_filter", None)
        archive.extractall()
    inputs.truncate(0)


def main(spec_file: str, failure_file: str) -> None:
    with open(spec_file) as file:
        spec = json.load(file)
    inputs = _await_inputs(spec["inputs"]) if spec["inputs"] else None
    with open(failure_file, "w", errors="replace") as failure:
        step = "take on its owner's account"
        try:
            if spec["account"]:
                _become(spec["account"])
            for number, uri in enumerate(spec["uris"], 1):
                step = f"fetch URI {number}"
                _fetch(uri["value"], uri["executable"], uri["extract"])
            if inputs:
                step = "unpack its files"
                _unpack(inputs)
        except Exception as error:  # Each protocol and kind of archive has its own.
            failure.write(f"cannot {step}: {_cause(error)}")
            sys.exit(f"offerpack: cannot {step}: {error}")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(spec["argv"][0], spec["argv"], spec["environment"])


if __name__ == "__main__":
    main(*sys.argv[1:])
