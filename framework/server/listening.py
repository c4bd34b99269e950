"""The HTTP server's socket, and the server on it."""

import errno
import ipaddress
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from framework.settings import ServerSettings
from placement.errors import InputError

_GRACE_SECONDS = 5


class HttpServer(uvicorn.Server):
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        config = uvicorn.Config(
            app,
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
            lifespan="off",
            ws="websockets-sansio",
            ws_max_size=2**20,
            ws_ping_timeout=None,  # The answer may be stuck behind input that nobody reads.
            ws_per_message_deflate=False,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        super().__init__(config)
        self._settings = settings

    def reload_certificate(self) -> None:
        """New connections get what its files hold now. If that is no good, nothing changes."""
        certificate, key = self._settings.tls_cert, self._settings.tls_key
        if certificate and self.config.loaded and self.config.ssl:
            _check_certificate(certificate, key)
            _load_certificate(self.config.ssl, certificate, key)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave them to the caller, which has the scheduler to stop as well."""
        yield


def address_for(settings: ServerSettings) -> tuple[int, int, int, Any]:
    """The family, kind, protocol and address to listen on, if the settings allow that."""
    if settings.tls_cert:
        _check_certificate(settings.tls_cert, settings.tls_key)
    try:
        found = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise InputError(f"--host {settings.host}: no such address") from error
    family, kind, protocol, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    if not (ipaddress.ip_address(address[0]).is_loopback or settings.tls_cert or settings.insecure):
        raise InputError(
            f"--host {settings.host}: beyond loopback, tokens would travel in the clear; "
            "give --tls-cert and --tls-key, or else --insecure"
        )
    return family, kind, protocol, address


def listen(settings: ServerSettings) -> socket.socket:
    family, kind, protocol, address = address_for(settings)
    # With the protocol named, asyncio turns off Nagle's delay on each connection.
    listener = socket.socket(family, kind, protocol)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen()
    except OSError as error:
        listener.close()
        advice = "; choose another --port, or 0 for any" if error.errno == errno.EADDRINUSE else ""
        raise InputError(
            f"cannot listen on {settings.host}:{settings.port}: {error.strerror}{advice}"
        ) from error
    return listener


def url_of(listener: socket.socket, settings: ServerSettings, machine: str = "localhost") -> str:
    """`machine` stands in for a wildcard. A given name is kept, since a certificate needs it."""
    address, port, *_ = listener.getsockname()
    host = machine if ipaddress.ip_address(address).is_unspecified else settings.host
    scheme = "https" if settings.tls_cert else "http"
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def _check_certificate(certificate: str, key: str | None) -> None:
    _load_certificate(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), certificate, key)


def _load_certificate(context: ssl.SSLContext, certificate: str, key: str | None) -> None:
    files = " and ".join(filter(None, (certificate, key)))
    try:
        context.load_cert_chain(certificate, key, password="")
    except ssl.SSLError as error:
        raise InputError(f"{files}: not a PEM certificate with its unencrypted key") from error
    except OSError as error:
        raise InputError(f"{files}: {error.strerror}") from error
