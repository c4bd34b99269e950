"""Certificates for the connections that we open."""

import ssl
from pathlib import Path

from placement.errors import InputError

File = str | Path | None


def client_context(section: str, ca_file: File, cert_file: File, key_file: File) -> ssl.SSLContext:
    """With no `ca_file`, the system's authorities are trusted. `section` names the settings."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InputError(f"{section}.ca_file: {ca_file}: {error.strerror}") from None
    if cert_file:
        try:
            # With no password given, OpenSSL would ask the terminal for one.
            context.load_cert_chain(cert_file, key_file, password="")
        except OSError as error:
            raise InputError(
                f"{section}.cert_file: {cert_file}: cannot be loaded with its "
                f"unencrypted key: {error.strerror}"
            ) from None
    return context
