"""Which addresses the server may post to."""

from collections.abc import Iterable
from urllib.parse import unquote

from yarl import URL


def web_address(text: str) -> URL:
    """As the client that posts will read it. Raises `ValueError`, which never quotes the text."""
    try:
        url = URL(text)
    except ValueError:
        raise ValueError("it is not a web address") from None
    if url.scheme not in ("http", "https") or not url.raw_host or "@" in url.raw_authority:
        raise ValueError("write it as https://HOST/PATH, with no user or password")
    # A server that decodes these would end up outside the path that was allowed.
    if ".." in unquote(url.path):
        raise ValueError("its path must not hold ..")
    return url


def is_allowed(text: str, allowed: Iterable[str]) -> bool:
    """Whether it has the scheme, host and port of one of those, and lies at or below its path."""
    url = web_address(text)
    return any(
        (url.scheme, url.raw_host, url.port) == (above.scheme, above.raw_host, above.port)
        and _folder(url).startswith(_folder(above))
        and above.raw_query_string in ("", url.raw_query_string)
        for above in map(web_address, allowed)
    )


def _folder(url: URL) -> str:
    return url.raw_path.removesuffix("/") + "/"
