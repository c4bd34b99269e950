"""The server's own settings, which share a file with the engine's."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from framework.addresses import web_address
from framework.broker.queue import Policy
from framework.clusters.kubernetes.settings import KubernetesSettings
from framework.clusters.settings import EmbeddedSettings, MesosSettings
from framework.store.files.settings import FilesSettings
from framework.store.settings import StoreSettings
from placement.settings import Megabytes, Period, Seconds, Section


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
    values: int = Field(1_000_000, ge=1000)
    """Numbers, texts, lists and objects in one request."""
    nesting: int = Field(16, ge=8, le=100)
    """Levels of JSON in one request."""
    queued_per_user: int = Field(1_000_000, ge=1)
    """Jobs of one user that have not ended."""
    grace: Seconds = Field(300, le=86400)
    """The longest grace period that a job may ask for."""


class NotifySettings(Section):
    allow: tuple[str, ...] = ()
    """The server posts to these addresses and to those below them, and to no other."""

    @field_validator("allow")
    @classmethod
    def _are_web_addresses(cls, allow: tuple[str, ...]) -> tuple[str, ...]:
        for address in allow:
            web_address(address)
        return allow


class BrokerSettings(Section):
    workers: int = Field(8, ge=1, le=1000)
    """Calls to the master at once, for kills and for launches alike."""
    extender_workers: int = Field(16, ge=1, le=1000)
    """Calls to each extender at once."""
    deadline: Period = Field(60, le=86400)
    """How long one delivery may take."""
    delivery_limit: int = Field(3, ge=1, le=100)
    retry_delay: Period = Field(1, le=3600)
    """The wait before the second delivery. It doubles with each further one."""

    def policy(self, workers: int) -> Policy:
        return Policy(workers, self.deadline, self.delivery_limit, self.retry_delay)


class ServiceSettings(Section):
    server: ServerSettings = ServerSettings.model_construct()
    limits: Limits = Limits.model_construct()
    notify: NotifySettings = NotifySettings.model_construct()
    store: StoreSettings = StoreSettings.model_construct()
    files: FilesSettings = FilesSettings.model_construct()
    broker: BrokerSettings = BrokerSettings.model_construct()
    mesos: MesosSettings = MesosSettings.model_construct()
    kubernetes: KubernetesSettings = KubernetesSettings.model_construct()
    embedded: EmbeddedSettings = EmbeddedSettings.model_construct()
