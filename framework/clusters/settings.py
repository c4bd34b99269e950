"""The settings under `mesos` and `embedded`."""

import getpass
import os
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from placement.settings import Amount, Megabytes, Period, Section

Role = Annotated[str, Field(pattern=r"^[^\s\\/\-][^\s\\]*$")]
Port = Annotated[int, Field(ge=1, le=65535)]


class MesosTls(Section):
    enabled: bool = False
    """Use https for masters given with no scheme, and for those found in ZooKeeper."""
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    ciphers: str | None = Field(None, min_length=1)
    """In OpenSSL's notation. By default Python's, and then the weak ones that Mesos starts with."""
    agents: bool | None = None
    """Whether agents speak TLS. By default, they do if the master does."""

    @model_validator(mode="after")
    def _key_has_its_certificate(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self


class MesosSettings(Section):
    name: str = Field("offerpack", min_length=1)
    user: str | None = Field(None, min_length=1)
    """The account of the framework, and of the operator's own jobs. By default, the server's."""
    run_as_owner: bool = True
    """If false, every task runs as `user`, whoever owns its job."""
    user_images: bool = False
    """Users may name images. That is safe only if every agent has the `linux/nnp` isolator."""
    roles: tuple[Role, ...] = Field(("*",), min_length=1)
    other_regions: bool = False
    """Also use the agents of regions other than the master's."""
    failover_timeout: Period = Field(7 * 86400, le=10 * 365 * 86400)
    """How long Mesos keeps our tasks while no server is subscribed."""
    principal: str | None = None
    secret: SecretStr | None = None
    secret_file: Path | None = None
    authenticate_to_agents: bool = False
    """Also give the secret to agents, for those that guard their sandboxes with it."""
    server_url: str | None = Field(None, pattern=r"^https?://[^\s?#]+$")
    """Where agents reach this server, for uploads and secrets. By default, where it listens."""
    tls: MesosTls = MesosTls.model_construct()
    call_timeout: Period = Field(10, le=3600)
    missed_heartbeats: float = Field(5, gt=0, le=1000)
    """How many heartbeat intervals of silence end a session."""
    max_backoff: Period = Field(15, le=3600)
    agents_interval: Period = Field(60, le=86400)
    """How often the master's list of agents is read."""

    @property
    def account(self) -> str:
        try:
            return self.user or getpass.getuser()
        except (KeyError, OSError):  # A container may run under an id that has no name.
            return str(os.getuid())

    @field_validator("roles", mode="before")
    @classmethod
    def _split_roles(cls, roles: object) -> object:
        return [role.strip() for role in roles.split(",")] if isinstance(roles, str) else roles

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len(set(self.roles)) < len(self.roles):
            raise ValueError("roles names a role twice")
        if self.secret and self.secret_file:
            raise ValueError("give secret or secret_file, not both")
        if (self.secret or self.secret_file) and not self.principal:
            raise ValueError("a secret needs a principal")
        return self


class EmbeddedSettings(Section):
    """What this machine offers, and how it runs tasks."""

    hostname: str = Field("localhost", min_length=1)
    cpus: Annotated[Amount, Field(gt=0)] | None = None
    """By default, all that the machine has. Likewise `mem` and `disk`."""
    mem: Annotated[Megabytes, Field(gt=0)] | None = None
    disk: Megabytes | None = None
    gpus: int | None = Field(None, ge=0, le=1024)
    """By default, those that `nvidia-smi` lists and the server's CUDA_VISIBLE_DEVICES allows."""
    ports: tuple[Port, Port] = (31000, 32000)
    """The first and the last."""
    scalars: dict[str, Amount] = Field(default_factory=dict)
    attributes: dict[str, Annotated[str, Field(coerce_numbers_to_str=True)]] = Field(
        default_factory=dict
    )
    failover_timeout: Period = 3600
    """How long tasks go on while no server is running."""
    keep_sandboxes: Period = 7 * 86400
    """How long the files of an ended task are kept."""
    run_as_owner: bool = False
    """Users may submit. A task runs as its owner, and is ended at twice its memory."""
    sandbox_folder: Path = Path("/var/lib/offerpack-sandboxes")
    """Where sandboxes are with `run_as_owner`, since owners cannot enter the state folder."""

    @model_validator(mode="after")
    def _ports_ascend(self) -> Self:
        if self.ports[0] > self.ports[1]:
            raise ValueError("ports must be the first and the last, in that order")
        return self
