"""Credentials and certificates, loaded once so that a bad file stops the start."""

import ssl
from base64 import b64encode
from dataclasses import dataclass, field

import httpx

from framework.clusters.settings import MesosSettings
from framework.tls import client_context
from placement.errors import InputError


@dataclass(frozen=True, slots=True)
class Security:
    tls: ssl.SSLContext
    authorization: str | None = field(repr=False)
    """The value of the HTTP header."""

    def client(self, timeout: float | None, *, authenticate: bool = True) -> httpx.AsyncClient:
        secret = self.authorization if authenticate else None
        headers = {"Accept": "application/json"} | ({"Authorization": secret} if secret else {})
        return httpx.AsyncClient(verify=self.tls, headers=headers, timeout=timeout, trust_env=False)

    def agent_client(self, settings: MesosSettings) -> httpx.AsyncClient:
        return self.client(settings.call_timeout, authenticate=settings.authenticate_to_agents)


def load_security(settings: MesosSettings) -> Security:
    secret = _secret(settings)
    pair = f"{settings.principal}:{secret}".encode()
    tls = settings.tls
    context = client_context("mesos.tls", tls.ca_file, tls.cert_file, tls.key_file)
    return Security(context, secret and f"Basic {b64encode(pair).decode()}")


def describe_failure(error: Exception) -> str:
    """httpx's timeouts and resets have no text."""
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
