"""The simulator's own settings: how slow and how unreliable the modelled cluster is."""

from typing import Self

from pydantic import Field, model_validator

from placement.settings import Seconds, Section


class Faults(Section):
    launch_failure: float = Field(default=0, ge=0, lt=1)
    """The share of ACCEPTs that the master refuses outright."""


class Latency(Section):
    offer: Seconds = Field(default=1, le=3600)
    """The master's allocation interval: freed resources are offered at its next tick."""
    launch: Seconds = Field(default=0.5, le=3600)
    """From ACCEPT until the command runs."""
    kill: Seconds = Field(default=0.5, le=3600)
    """From KILL until the task is gone. The grace period cuts it short."""
    host: Seconds = Field(default=120, le=86400)
    """From an autoscaler's asking for a host until it is offered."""


class Autoscale(Section):
    """Of the hosts of the commonest kind. With no `max`, the cluster stays as it is given."""

    min: int = Field(default=0, ge=0)
    max: int | None = Field(default=None, ge=1, le=100_000)
    idle: Seconds = Field(default=600, le=7 * 86400)
    """How long an empty host is kept."""

    @model_validator(mode="after")
    def _ascends(self) -> Self:
        if self.min > (self.max or 0):
            raise ValueError("max must be given, and be at least min")
        return self


class SimulationSettings(Section):
    autoscale: Autoscale = Autoscale.model_construct()
    faults: Faults = Faults.model_construct()
    latency: Latency = Latency.model_construct()
