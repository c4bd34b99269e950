"""The engine's settings. Times are seconds and sizes MB, or text such as `90m` and `4G`."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from placement.model.units import parse_duration, parse_size


def _seconds(value: object) -> object:
    return parse_duration(value) if isinstance(value, str) and value != "inf" else value


def _megabytes(value: object) -> object:
    return parse_size(value) if isinstance(value, str) else value


Seconds = Annotated[float, BeforeValidator(_seconds), Field(ge=0)]
"""May be `inf`, for never."""
Period = Annotated[float, BeforeValidator(_seconds), Field(gt=0)]
Count = Annotated[int, Field(le=10**12)]
Amount = Annotated[float, Field(ge=0, le=1e12)]
Megabytes = Annotated[float, BeforeValidator(_megabytes), Field(ge=0, le=1e12)]

Policy = Literal["window", "lookahead", "fcfs", "greedy", "easy"]
FitnessName = Literal["best-fit", "first-fit", "spread", "aligned"]


FIXED = frozenset({"ranking", "fitness", "pool_attribute", "plugins", "extenders"})
"""What cannot change while an engine runs, at the top or under `pools.NAME`."""


class Section(BaseModel):
    """A table of settings. A misspelt name is an error, not a default."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Window(Section):
    max: Count = Field(default=1000, ge=1)
    scaleback: float = Field(default=0.5, gt=0, le=1)
    stall_limit: Period = 3600
    guard: Literal["soonest", "all"] = "soonest"
    guard_depth: Count = Field(default=4, ge=1)
    """How many blocked jobs may guard hosts at once."""


class Cycle(Section):
    interval: Seconds = Field(default=0.5, le=3600)


class Queue(Section):
    backoff: Period = Field(default=1, le=86400)
    max_backoff: Period = Field(default=10, le=86400)
    flush_after: Period = 300


class Backfill(Section):
    reclaim: bool = True
    reclaim_after: Seconds = 60
    max_preemptions: Count = Field(default=2, ge=1)
    """A job preempted this often no longer takes guarded room for being within the window."""


class Preemption(Section):
    grace: Seconds = Field(default=10, le=86400)
    hold: Period = Field(default=60, le=86400)
    """How long a cleared host is held for its job, beyond the grace period."""


class Rebalancer(Section):
    enabled: bool = True
    interval: Period = 15
    safe_dru_threshold: float = Field(default=1.0, ge=0)
    patience: Seconds = 60
    """A job claims only after this long in the queue, and only if that saves it longer."""
    waste: float = Field(default=0.001, ge=0, le=1)
    """The part of a pool-day whose loss raises the price of preemption by 1."""
    max_victims: Count = Field(default=64, ge=1)
    max_claimants: Count = Field(default=256, ge=1)


class Runtime(Section):
    default: Period | None = None
    """The limit of a job that gives none. If unset, it is `max`."""
    max: Period | None = None
    """A job that asks for more is refused."""


class Headroom(Section):
    cpus: Amount = 0
    mem: Megabytes = 0


class Offers(Section):
    hold: Period = 15
    hold_for_head: Period = 300
    """How long the offers of a held host, and of those where the head starts soonest, are kept."""
    refuse: Seconds = Field(default=1, le=86400)
    """The decline filter while jobs wait."""
    linger: Seconds = 1
    """How long nothing must wait before we decline and suppress, so that REVIVE stays rare."""
    headroom: Headroom = Headroom.model_construct()
    """Left unused on every agent, for executors that are charged to the offer."""


class Tasks(Section):
    max_free_retries: Count = Field(default=10, ge=0)
    """Lost attempts that cost a job nothing. Preemptions never cost anything."""
    launch_timeout: Period = 60
    gang_timeout: Period = 300
    """From a gang's launch until all its members must be running."""
    kill_timeout: Period = 30
    """Beyond the grace period, before a kill is sent again."""
    unreachable_grace: Seconds = 300
    reconcile_interval: Period = 900


class BadHosts(Section):
    failures: Count = Field(default=5, ge=1)
    """This many different jobs failing in a row make a host rest."""
    rest: Period = Field(default=30, le=86400)
    max_rest: Period = Field(default=900, le=86400)


class Share(Section):
    """A weight, not a cap. An amount left out falls to user `default`, then to an equal split."""

    cpus: Annotated[Amount, Field(gt=0)] | None = None
    mem: Annotated[Megabytes, Field(gt=0)] | None = None
    gpus: Annotated[Amount, Field(gt=0)] | None = None


class Quota(Section):
    """A cap on live tasks. An amount left out falls to user `default`, then to no cap."""

    count: Annotated[Count, Field(ge=0)] | None = None
    cpus: Amount | None = None
    mem: Megabytes | None = None
    gpus: Amount | None = None


class Guarantee(Section):
    cpus: Amount | None = None
    mem: Megabytes | None = None
    gpus: Amount | None = None


class Team(Section):
    """What is left out has no say, so that one team's values can be laid over another's."""

    members: tuple[str, ...] | None = None
    namespaces: tuple[str, ...] | None = None
    parent: str | None = None
    weight: Annotated[float, Field(ge=1e-6, le=1e6)] | None = None
    guarantee: Guarantee = Guarantee.model_construct()
    quota: Quota = Quota.model_construct()


class ManagedResource(Section):
    name: str
    ignored_by_scheduler: bool = False


class ExtenderTls(Section):
    insecure: bool = False
    server_name: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    ca_file: str | None = None


class Extender(Section):
    url_prefix: str = Field(pattern=r"^https?://[^/\s]+")
    filter_verb: str = ""
    prioritize_verb: str = ""
    preempt_verb: str = ""
    weight: Count = Field(default=1, ge=1)
    http_timeout: Period = Field(default=5, le=3600)
    node_cache_capable: bool = False
    ignorable: bool = False
    managed_resources: tuple[ManagedResource, ...] = ()
    enable_https: bool = False
    tls_config: ExtenderTls = ExtenderTls.model_construct()
    refresh_after: Period = 60
    """How old its answer about a waiting job may grow before it is asked again."""


class PoolSettings(Section):
    """What each pool may set for itself, under `pools.NAME`."""

    policy: Policy = "window"
    ranking: Literal["dru", "fifo"] = "dru"
    dru_mode: Literal["default", "gpu"] = "default"
    fitness: FitnessName | Literal["auto"] = "auto"
    window: Window = Window.model_construct()
    cycle: Cycle = Cycle.model_construct()
    queue: Queue = Queue.model_construct()
    backfill: Backfill = Backfill.model_construct()
    preemption: Preemption = Preemption.model_construct()
    rebalancer: Rebalancer = Rebalancer.model_construct()
    runtime: Runtime = Runtime.model_construct()
    offers: Offers = Offers.model_construct()
    bad_hosts: BadHosts = BadHosts.model_construct()
    shares: dict[str, Share] = Field(default_factory=dict)
    quotas: dict[str, Quota] = Field(default_factory=dict)
    teams: dict[Annotated[str, Field(min_length=1)], Team] = Field(default_factory=dict)

    def fitness_for(self, *, gpus: bool) -> FitnessName:
        return choose_fitness(self.fitness, gpus=gpus)


class Settings(PoolSettings):
    pool_attribute: str = "pool"
    pools: dict[str, PoolSettings] = Field(default_factory=dict)
    tasks: Tasks = Tasks.model_construct()
    plugins: tuple[str, ...] = ()
    """Each is `module:Class`, or the name of an entry point in the group `offerpack.plugins`."""
    extenders: tuple[Extender, ...] = ()

    @model_validator(mode="after")
    def _each_resource_has_one_manager(self) -> Self:
        names = [item.name for extender in self.extenders for item in extender.managed_resources]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"extenders: {name} is managed more than once")
        return self

    def for_pool(self, name: str) -> PoolSettings:
        """These settings, with what the pool sets for itself laid over them."""
        if name not in self.pools:
            return self
        common = self.model_dump(include=set(PoolSettings.model_fields))
        own = self.pools[name].model_dump(exclude_unset=True)
        return PoolSettings.model_validate(overlay(common, own))


def choose_fitness(wanted: FitnessName | Literal["auto"], *, gpus: bool) -> FitnessName:
    if wanted != "auto":
        return wanted
    return "aligned" if gpus else "best-fit"


def overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Merge nested tables, with `changes` winning."""
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = overlay(merged[key], value) if both_tables else value
    return merged
