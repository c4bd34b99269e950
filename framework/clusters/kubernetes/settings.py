"""The settings under `kubernetes`."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from placement.settings import Megabytes, Period, Section
from placement.wire.kubernetes.selection import parse_selector

_Name = Annotated[str, Field(pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$", max_length=253)]
_Port = Annotated[int, Field(ge=1, le=65535)]


class KubernetesSettings(Section):
    namespace: str | None = Field(None, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", max_length=63)
    """By default, that of the kubeconfig's context or of the service account."""
    context: str | None = Field(None, min_length=1)
    """By default, the kubeconfig's current one."""
    node_selector: str = ""
    scheduler_names: tuple[_Name, ...] = ()
    """We also schedule the pods that name one of these."""
    autoscale: bool = False
    """Show the cluster's autoscaler the waiting work that more nodes would start."""
    node_startup: Period = Field(120, le=86400)
    """About how long a new node takes. Work that will start sooner anyway is not shown."""
    pod_template: Path | None = None
    image: str | None = Field(None, pattern=r"^\S+$")
    """For jobs that name none."""
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = None
    host_network: bool = False
    limit_cpus: bool = True
    """If false, a task may use cpus that are idle."""
    ports: tuple[_Port, _Port] = (29000, 29999)
    """The first and the last that each node offers. These lie below the range of NodePorts."""
    sandbox_size: Megabytes = Field(10240, gt=0)
    """The most that `/sandbox` may hold, for a job that asks for no disk."""
    keep_logs: Period = 7 * 86400
    """How long the server keeps its copy of an ended task's log."""
    max_logs: Megabytes = Field(4096, gt=0)
    """The room for all those copies. The oldest go first, and one task may use a tenth."""
    start_timeout: Period = Field(900, le=7 * 86400)
    """How long a pod may take to start, with the pulling of its image."""
    stuck_after: Period = Field(15, le=86400)
    """How long a pod is given when its node is gone, it cannot start, or its end is overdue."""
    call_timeout: Period = Field(10, le=3600)

    @field_validator("scheduler_names", mode="before")
    @classmethod
    def _split_names(cls, names: object) -> object:
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names

    @field_validator("node_selector")
    @classmethod
    def _is_a_selector(cls, selector: str) -> str:
        parse_selector(selector)
        return selector

    @model_validator(mode="after")
    def _ports_ascend(self) -> Self:
        if self.ports[0] > self.ports[1]:
            raise ValueError("ports must be the first and the last, in that order")
        return self
