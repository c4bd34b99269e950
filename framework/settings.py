"""The server's own settings, which share a file with the engine's."""

from pydantic import Field

from framework.api.settings import Limits, ServerSettings
from framework.broker.queue import Policy
from framework.clusters.settings import EmbeddedSettings, MesosSettings
from placement.settings import Period, Section


class StoreSettings(Section):
    keep_finished: Period = 30 * 86400
    """How long an ended job is kept."""
    prune_interval: Period = Field(60, le=86400)
    timeout: Period = Field(15, le=3600)
    """How long a request waits for the store."""
    lease: Period = Field(8, ge=1, le=3600)
    """On PostgreSQL, how long a silent leader keeps the lead."""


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
    store: StoreSettings = StoreSettings.model_construct()
    broker: BrokerSettings = BrokerSettings.model_construct()
    mesos: MesosSettings = MesosSettings.model_construct()
    embedded: EmbeddedSettings = EmbeddedSettings.model_construct()
