"""Keeps a job's URIs, which may hold a password or a signed query, out of what others can read."""

import re
from urllib.parse import unquote

from placement.model.jobs import Job

_URL = re.compile(r"""\b[a-zA-Z][\w+.-]{0,30}://[^\s'"]*""")
_USER_INFO = re.compile(r"://(([^/:@]*):?([^/]*))@")


def without_uris(message: str, job: Job) -> str:
    """A fetcher may quote one whole, or a part of it, or the one that it was redirected to."""
    parts: list[str] = []
    for number, uri in enumerate((each.value for each in job.uris), 1):
        message = message.replace(uri, f"URI {number}")
        parts.append(uri.partition("?")[2])
        if login := _USER_INFO.search(uri):
            parts += login[1], login[3]
    if parts:
        message = _URL.sub("a URI", message)
    for part in sorted({*parts, *map(unquote, parts)} - {""}, key=lambda text: (-len(text), text)):
        message = message.replace(part, "***")
    return message
