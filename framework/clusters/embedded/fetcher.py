"""A program that fetches a task's URIs into the sandbox and then becomes its command.

It is started as `fetcher.py SPEC_FILE FAILURE_FILE`, with none of the job's variables. It reads the
URIs from the file, since they may hold secrets that a process listing would show.
"""

import json
import os
import shutil
import signal
import socket
import sys
from http.client import IncompleteRead
from urllib import request
from urllib.error import ContentTooShortError, HTTPError
from urllib.parse import unquote, urlsplit

_ARCHIVES = (".tar", ".tgz", ".tar.gz", ".tbz2", ".tar.bz2", ".txz", ".tar.xz", ".zip")
_TIMEOUT_SECONDS = 60


def _file_name(uri: str) -> str:
    return os.path.basename(unquote(urlsplit(uri).path) if "://" in uri else uri)


def _download(url: str, name: str) -> None:
    parts = urlsplit(url)
    url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    logins = request.HTTPPasswordMgrWithPriorAuth()
    if parts.username:
        user, password = unquote(parts.username), unquote(parts.password or "")
        logins.add_password(None, url, user, password, is_authenticated=True)
    request.install_opener(request.build_opener(request.HTTPBasicAuthHandler(logins)))
    socket.setdefaulttimeout(_TIMEOUT_SECONDS)
    request.urlretrieve(url, name)


def _cause(error: Exception) -> str:
    """Everyone may read this, and an error's own text may quote the URI."""
    if isinstance(error, HTTPError):
        return f"HTTP status {error.code}"
    if isinstance(error, ContentTooShortError | IncompleteRead):
        return "the download was cut off"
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


def main(spec_file: str, failure_file: str) -> None:
    with open(spec_file) as file:
        spec = json.load(file)
    for number, uri in enumerate(spec["uris"], 1):
        try:
            _fetch(uri["value"], uri["executable"], uri["extract"])
        except Exception as error:  # Each protocol and kind of archive has its own.
            with open(failure_file, "w", errors="replace") as file:
                file.write(f"cannot fetch URI {number}: {_cause(error)}")
            sys.exit(f"offerpack: cannot fetch URI {number}: {error}")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(spec["argv"][0], spec["argv"], spec["environment"])


if __name__ == "__main__":
    main(*sys.argv[1:])
