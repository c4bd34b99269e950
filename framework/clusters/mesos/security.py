"""Credentials and certificates, loaded once so that a bad file stops the start."""

import logging
import ssl
from base64 import b64encode
from dataclasses import dataclass, field

import aiohttp

from framework.clusters.settings import MesosSettings
from framework.tls import client_context
from placement.errors import InputError

log = logging.getLogger(__name__)

HTTP_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)

# All that a master with default settings can agree on. Python leaves them out: they have no
# forward secrecy, and use CBC with SHA-1.
_MESOS_CIPHERS = ("AES256-SHA", "AES128-SHA")


@dataclass(frozen=True, slots=True)
class Security:
    tls: ssl.SSLContext
    authorization: str | None = field(repr=False)
    """The value of the HTTP header."""

    def client(
        self, timeout: aiohttp.ClientTimeout, *, authenticate: bool = True
    ) -> aiohttp.ClientSession:
        secret = self.authorization if authenticate else None
        headers = {"Accept": "application/json"} | ({"Authorization": secret} if secret else {})
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self.tls, use_dns_cache=False),
            headers=headers,
            timeout=timeout,
        )


def load_security(settings: MesosSettings) -> Security:
    secret = _secret(settings)
    pair = f"{settings.principal}:{secret}".encode()
    tls = settings.tls
    context = client_context("mesos.tls", tls.ca_file, tls.cert_file, tls.key_file)
    strong = [cipher["name"] for cipher in context.get_ciphers()]
    try:
        context.set_ciphers(tls.ciphers or ":".join([*strong, *_MESOS_CIPHERS]))
    except (ssl.SSLError, ValueError):
        raise InputError(f"mesos.tls.ciphers: OpenSSL knows none of {tls.ciphers!r}") from None
    return Security(context, secret and f"Basic {b64encode(pair).decode()}")


def warn_if_weak(cipher: tuple[str, str, int] | None) -> None:
    """Takes a connection's cipher, as `ssl` reports it."""
    if cipher and cipher[0] in _MESOS_CIPHERS:
        log.warning(
            "the master chose the weak cipher %s, a default of Mesos; give it and its agents "
            "LIBPROCESS_SSL_CIPHERS=ECDHE+AESGCM",
            cipher[0],
        )


def describe_failure(error: Exception) -> str:
    """Timeouts and resets may have no text, and aiohttp wraps the system's in much of its own."""
    if isinstance(error, aiohttp.ClientConnectorError):
        error = error.__cause__ if isinstance(error.__cause__, Exception) else error
    return str(error) or type(error).__name__


def _secret(settings: MesosSettings) -> str | None:
    if settings.secret_file is None:
        return settings.secret.get_secret_value() if settings.secret else None
    place = f"mesos.secret_file: {settings.secret_file}"
    try:
        secret = settings.secret_file.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise InputError(f"{place}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{place}: it is not UTF-8 text") from None
    if not secret:
        raise InputError(f"{place}: it is empty")
    return secret
