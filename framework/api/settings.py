"""The settings under `server` and `limits`."""

from typing import Self

from pydantic import Field, model_validator

from placement.settings import Megabytes, Section


class ServerSettings(Section):
    host: str = "127.0.0.1"
    port: int = Field(7410, ge=0, le=65535)
    """0 takes any free port."""
    tls_cert: str | None = None
    tls_key: str | None = None
    insecure: bool = False
    """Allows binding beyond loopback without TLS, which sends tokens in the clear."""
    allow_root: bool = False
    """Lets a user submit jobs whose tasks would run as root. The operator always may."""

    @model_validator(mode="after")
    def _a_key_has_its_certificate(self) -> Self:
        if self.tls_key and not self.tls_cert:
            raise ValueError("tls_key needs tls_cert")
        return self


class Limits(Section):
    body: Megabytes = Field(16, gt=0)
    """The size of one request."""
    batch: int = Field(10_000, ge=1)
    """Jobs in one request."""
    nesting: int = Field(16, ge=8, le=100)
    """Levels of JSON in one request."""
    queued_per_user: int = Field(1_000_000, ge=1)
    """Jobs of one user that have not ended."""
