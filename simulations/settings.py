"""The simulator's own settings: how slow and how unreliable the modelled cluster is."""

from pydantic import Field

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


class SimulationSettings(Section):
    faults: Faults = Faults.model_construct()
    latency: Latency = Latency.model_construct()
