"""What callers send."""

from __future__ import annotations

from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from framework.api.schemas.fields import (
    MAX_AMOUNT,
    WHOLE,
    Amount,
    Argument,
    Attempts,
    Digest,
    Flag,
    Id,
    Key,
    PoolName,
    Positive,
    Prerequisite,
    Priority,
    RequestBody,
    ShortText,
    Spread,
    Text,
    UserName,
    VariableName,
    Word,
    few_keys,
)
from framework.api.schemas.wrapping import first_word, wrap
from framework.store.annotations import NOTIFY
from placement.model.constraints import Constraint, Group, GroupRule, Operator
from placement.model.jobs import DEFAULT_POOL, DEFAULT_PRIORITY, Job, Pairs, Uri
from placement.model.lifecycle import JobState
from placement.model.resources import Resources

_MAX_ENVIRONMENT_BYTES = 1_000_000  # Linux allows 2 MB, and the agent adds its own.


class ConstraintSpec(RequestBody):
    """A test on a host's attribute, or on `hostname`."""

    attribute: Word
    operator: Operator = Operator.EQUALS
    values: Annotated[tuple[ShortText, ...], Field(min_length=1, max_length=1000, fail_fast=True)]
    soft: Flag = False
    """A preference, which never keeps the job waiting."""

    def to_constraint(self) -> Constraint:
        return Constraint(self.attribute, self.operator, self.values, self.soft)


class GroupSpec(RequestBody):
    """Jobs of one owner that are listed together, and placed with regard to each other."""

    id: Id
    rule: GroupRule = GroupRule.ANY
    attribute: Word = "hostname"
    minimum: Spread = 0
    """For `balanced`: how many values to spread over. 0 means all."""
    soft: Flag = False
    name: ShortText = ""
    max_running: Spread = 0
    """How many members may run at once. 0 means all."""

    def to_group(self) -> Group:
        return Group(**dict(self))


class UriSpec(RequestBody):
    """A file that the agent fetches into the sandbox."""

    value: Annotated[Text, Field(min_length=1)]
    executable: Flag = False
    extract: Flag = True
    cache: Flag = False

    def to_uri(self) -> Uri:
        return Uri(self.value, self.executable, self.extract, self.cache)


def _meaningful(constraint: ConstraintSpec) -> ConstraintSpec:
    constraint.to_constraint()
    return constraint


def _all_named(resources: dict[str, float]) -> dict[str, float]:
    for name, amount in resources.items():
        if name in Resources._fields[:-1]:
            raise ValueError(f"{name} is not a named resource; it has a field of its own")
        if "=" in name and amount != 1:
            raise ValueError(f"{name} is one item of a set, so its amount must be 1")
    return resources


def _fits_a_process(env: dict[str, str]) -> dict[str, str]:
    if len("".join([*env, *env.values()]).encode()) > _MAX_ENVIRONMENT_BYTES:
        raise ValueError(f"is over {_MAX_ENVIRONMENT_BYTES} bytes in all")
    return env


def _not_blank(command: str) -> str:
    if not command or command.isspace():
        raise ValueError("is empty; say what to run")
    return command


def _whole_or_part_of_one(gpus: float) -> float:
    if not (float(gpus).is_integer() or 0.001 <= gpus < 1):
        raise ValueError("ask for whole gpus, or for a part of one, from 0.001 up")
    return gpus


def _in_the_sandbox(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in text.replace("\\", "/").split("/") or not text.isprintable():
        raise ValueError("should be a path within the sandbox, such as out/model.pt")
    if {*"*?"} & {*text}:
        raise ValueError("takes no pattern; name a file, or a folder")
    if str(path) in ("stdout", "stderr"):
        raise ValueError("is a log, which is kept in any case")
    return str(path)


_FEW_KEYS = BeforeValidator(few_keys)
_NO_OTHER_KEYS = Field(json_schema_extra={"additionalProperties": False})

Command = Annotated[Argument, AfterValidator(_not_blank), Field(json_schema_extra={"minLength": 1})]
Environment = Annotated[
    dict[Key, Argument],
    Field(max_length=1000),
    AfterValidator(_fits_a_process),
    _FEW_KEYS,
    _NO_OTHER_KEYS,
]
Labels = Annotated[dict[Key, Text], Field(max_length=100), _FEW_KEYS, _NO_OTHER_KEYS]
Gpus = Annotated[Amount, AfterValidator(_whole_or_part_of_one)]
Ports = Annotated[int, Field(strict=True, ge=0, le=1000), WHOLE]
_Members = Annotated[int, Field(strict=True, ge=1, le=10_000), WHOLE]
_Moment = Annotated[float, Field(strict=True, allow_inf_nan=False, gt=0, le=10**11)]
_Prerequisites = Annotated[tuple[Prerequisite, ...], Field(max_length=10_000, fail_fast=True)]
_Named = Annotated[
    dict[Word, Amount], Field(max_length=16), AfterValidator(_all_named), _FEW_KEYS, _NO_OTHER_KEYS
]
_Output = Annotated[ShortText, Field(min_length=1), AfterValidator(_in_the_sandbox)]
_Constraint = Annotated[ConstraintSpec, AfterValidator(_meaningful)]


class JobSpec(RequestBody):
    """One job. Only the command is required."""

    command: Command
    """Run by `sh -c`."""
    script: Argument | None = None
    """The text of the file that the command's first word names. The host need not have it."""
    chdir: Annotated[Text, Field(min_length=1)] | None = None
    """Where the command starts, in place of its sandbox."""
    id: Id | None = None
    """Choose it, and sending the same job again is harmless. The default is a new UUID."""
    user: UserName | None = None
    """The owner. Only the operator may name someone else."""
    team: ShortText = ""
    """The one that it counts for. Only an owner who is in several must say."""
    borrow: Flag = True
    """If false, it starts only within its team's guarantee, and is never preempted for others."""
    name: ShortText = ""
    cpus: Positive = 1
    mem: Positive = 128
    """MB."""
    disk: Amount = 0
    """MB."""
    gpus: Gpus = 0
    """Whole devices, or a part of one."""
    ports: Ports = 0
    """How many. The command finds them in PORT0, PORT1 and so on."""
    resources: _Named | None = None
    """Named scalar resources. `name=item` asks for one item of a set."""
    priority: Priority = DEFAULT_PRIORITY
    """Higher goes first, among the owner's own jobs."""
    pool: PoolName = DEFAULT_POOL
    max_runtime: Positive | None = None
    """Seconds for each attempt."""
    expected_runtime: Positive | None = None
    """Seconds. A first guess for the planner, which never stops a task."""
    start_by: _Moment | None = None
    """The time at which it fails, unless it has been launched."""
    max_attempts: Attempts = 1
    """How many attempts may fail by the job's own fault."""
    free_retries: Flag = True
    """If false, a lost attempt counts against `max_attempts` too."""
    backfill: Flag = True
    """If false, the job never starts out of turn."""
    exclusive: Flag = False
    constraints: Annotated[tuple[_Constraint, ...], Field(max_length=32, fail_fast=True)] = ()
    group: GroupSpec | None = None
    after: _Prerequisites = ()
    """Jobs that must succeed first. `group:ID` stands for that group's members so far."""
    after_any: _Prerequisites = ()
    """The same for jobs that must end first, whatever their outcome."""
    gang: _Members = 1
    """How many like members start together. The resources are each member's."""
    gang_unique: Flag = False
    """If true, no two members share a host."""
    gang_same: Word | None = None
    """An attribute, such as `rack`, of which all members' hosts have one value."""
    gang_soft: Flag = False
    """If true, the last two are preferences."""
    env: Environment | None = None
    uris: Annotated[tuple[UriSpec, ...], Field(max_length=100, fail_fast=True)] = ()
    upload: Digest | None = None
    """The archive that its sandbox starts with, as sent to `PUT /v1/uploads/{digest}`."""
    outputs: Annotated[tuple[_Output, ...], Field(max_length=100, fail_fast=True)] = ()
    """Paths in the sandbox that are kept when a task ends. The next attempt starts with them."""
    secrets: Annotated[tuple[VariableName, ...], Field(max_length=32, fail_fast=True)] = ()
    """Names of the owner's secrets, which it gets as variables."""
    grace: Amount | None = None
    """Seconds from SIGTERM to SIGKILL, up to `limits.grace`."""
    image: Word | None = None
    labels: Labels | None = None
    notify: Annotated[Text, Field(min_length=1, max_length=1000)] | None = None
    """An address in `notify.allow`, which gets a POST when the job ends, or its whole group has."""

    @field_validator("script")
    @classmethod
    def _is_named(cls, script: str | None, info: ValidationInfo) -> str | None:
        try:
            if script is not None and "command" in info.data:
                first_word(info.data["command"])
        except ValueError:
            raise ValueError("the command must start with the script's file name") from None
        return script

    @field_validator("secrets")
    @classmethod
    def _have_their_own_names(cls, names: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        for name in names:
            if name in (info.data.get("env") or ()):
                raise ValueError(f"{name} is in env too")
        return tuple(sorted({*names}))

    def to_job(self, job_id: str, user: str) -> Job:
        job = Job(
            id=job_id,
            resources=Resources.of(
                self.cpus, self.mem, self.disk, self.gpus, self.ports, self.resources
            ),
            user=user,
            team=self.team,
            borrow=self.borrow,
            command=self.command,
            name=self.name,
            priority=self.priority,
            pool=self.pool,
            max_runtime=self.max_runtime,
            max_attempts=self.max_attempts,
            free_retries=self.free_retries,
            backfill=self.backfill,
            exclusive=self.exclusive,
            constraints=tuple(map(ConstraintSpec.to_constraint, self.constraints)),
            group=self.group.to_group() if self.group else None,
            after=self.after,
            env=pairs(self.env),
            uris=tuple(map(UriSpec.to_uri, self.uris)),
            image=self.image,
            labels=pairs(self.labels),
            annotations=((NOTIFY, self.notify),) if self.notify else (),
            after_any=self.after_any,
            start_by=self.start_by,
            expected_runtime=self.expected_runtime,
            gang=self.gang,
            gang_unique=self.gang_unique,
            gang_same=self.gang_same or "",
            gang_soft=self.gang_soft,
            grace=self.grace,
            upload=self.upload or "",
            outputs=tuple(sorted({*self.outputs})),
            secrets=self.secrets,
        )
        return wrap(job, self.script, self.chdir)


def pairs(mapping: dict[str, str] | None) -> Pairs:
    """Sorted, so that a job sent twice is equal to itself whatever the order of its keys."""
    return tuple(sorted(mapping.items())) if mapping else ()


class Batch(RequestBody):
    """Stored whole or not at all."""

    jobs: Annotated[list[JobSpec], Field(min_length=1, fail_fast=True)]


class JobIds(RequestBody):
    ids: Annotated[list[Id], Field(min_length=1, fail_fast=True)]


class Retry(JobIds):
    attempts: Attempts = 1
    """How many more attempts each job may spend."""


class SeenJob(RequestBody):
    id: Id
    state: JobState | None
    """As the caller last saw it. Null for a job that is yet to be submitted."""


class Watch(RequestBody):
    jobs: Annotated[list[SeenJob], Field(min_length=1, fail_fast=True)]
    timeout: Annotated[float, Field(strict=True, ge=0, le=60)] = 0
    """How many seconds to wait for a change."""


class NewPriority(RequestBody):
    priority: Priority


class ShareSpec(RequestBody):
    """A weight, not a cap. An amount left out falls to user `default`, then to an equal split."""

    cpus: Positive | None = None
    mem: Positive | None = None
    gpus: Positive | None = None


class QuotaSpec(RequestBody):
    """A cap on live tasks. An amount left out falls to user `default`, then to no cap."""

    count: Annotated[int, Field(strict=True, ge=0, le=MAX_AMOUNT), WHOLE] | None = None
    cpus: Amount | None = None
    mem: Amount | None = None
    gpus: Amount | None = None


class Cordon(RequestBody):
    drain: Flag = False
    """Also stop the host's tasks and queue their jobs again, at no cost in retries."""
    reason: ShortText = ""
    """Shown beside the host, to everyone."""


class TokenSpec(RequestBody):
    user: UserName
    label: ShortText = ""
