"""Cook's job specifications, and the jobs that they become.

A field that we cannot honour is declared only so that it can be refused by name, with a reason.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from framework.api.schemas.fields import (
    MAX_AMOUNT,
    MAX_PRIORITY,
    WHOLE,
    Amount,
    Attempts,
    Flag,
    Id,
    PoolName,
    Positive,
    RequestBody,
    ShortText,
    Spread,
    Word,
    is_uuid,
)
from framework.api.schemas.requests import Command, Environment, Gpus, Labels, Ports, UriSpec, pairs
from framework.service.instances import COOK_ANNOTATION
from placement.model.constraints import Constraint, Group, GroupRule, Operator
from placement.model.jobs import DEFAULT_PRIORITY, Job
from placement.model.resources import MILLI, Resources

FOR_EVER_MS = 2**63 - 1
GROUP_RULES = {
    "all": GroupRule.ANY,
    "unique": GroupRule.UNIQUE,
    "balanced": GroupRule.BALANCED,
    "attribute-equals": GroupRule.SAME,
}


def _uuid(text: str) -> str:
    if not is_uuid(text.lower()):
        raise ValueError("is not a UUID")
    return text.lower()


def _refused(reason: str, *harmless: object) -> AfterValidator:
    def check(value: Any) -> Any:
        if value and value not in harmless:
            raise ValueError(f"is not supported: {reason}")
        return value

    return AfterValidator(check)


def _limit_or_none(milliseconds: float) -> float:
    if MAX_AMOUNT * 1000 < milliseconds < FOR_EVER_MS:
        raise ValueError(f"should be at most {MAX_AMOUNT * 1000}; leave it out for no limit")
    return milliseconds


def _upper(value: object) -> object:
    return value.upper() if isinstance(value, str) else value


Uuid = Annotated[str, AfterValidator(_uuid), Field(json_schema_extra={"format": "uuid"})]
Reference = Annotated[
    Id, AfterValidator(lambda text: text.lower() if is_uuid(text.lower()) else text)
]
"""Any id, since jobs that came through /v1 are listed here too."""
_Milliseconds = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=1, le=2**63)]
_Equals = Annotated[Literal["EQUALS"], BeforeValidator(_upper)]
_GPU_MODEL_LABEL = "gpu-type"
_TEAM_LABEL = "offerpack/team"  # Cook's clients can send no field of ours.
_NO_EXECUTOR = "it needs Cook's own executor"


class CookBody(RequestBody):
    """Cook's clients spell keys with `-` or `_`, even within one object."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"), populate_by_name=True
    )


class Application(CookBody):
    name: ShortText
    version: ShortText
    workload_class: ShortText | None = None
    workload_id: ShortText | None = None
    workload_details: ShortText | None = None


class Disk(CookBody):
    request: Amount
    limit: Annotated[Any, _refused("the request is also the limit")] = None
    type: Annotated[Any, _refused("use a constraint on an attribute of the host")] = None


class Image(CookBody):
    image: Word


class Docker(Image):
    network: Annotated[Any, BeforeValidator(_upper), _refused("only HOST is", "HOST")] = None
    force_pull_image: Annotated[Any, _refused("name the image by its digest")] = None
    parameters: Annotated[Any, _refused("a container has only an image")] = None
    port_mapping: Annotated[Any, _refused("ask for ports instead")] = None


class Container(CookBody):
    type: Annotated[Literal["DOCKER", "MESOS"], BeforeValidator(_upper)]
    docker: Docker | None = None
    mesos: Image | None = None
    volumes: Annotated[Any, _refused("a container has only an image")] = None

    @property
    def image(self) -> str:
        source = self.docker or self.mesos
        assert source is not None
        return source.image

    @model_validator(mode="after")
    def _has_one_image(self) -> Self:
        if (self.docker is None) == (self.mesos is None):
            raise ValueError("give the image under either docker or mesos")
        return self


class CookUri(UriSpec):
    extract: Flag = False


class CookJob(CookBody):
    uuid: Uuid
    command: Command
    cpus: Positive
    mem: Positive
    max_retries: Attempts
    name: ShortText = "cookjob"
    priority: Annotated[int, Field(strict=True, ge=0, le=MAX_PRIORITY), WHOLE] = DEFAULT_PRIORITY
    max_runtime: Annotated[_Milliseconds, AfterValidator(_limit_or_none)] = FOR_EVER_MS
    expected_runtime: _Milliseconds | None = None
    ports: Ports = 0
    gpus: Gpus = 0
    disk: Disk | None = None
    env: Environment | None = None
    labels: Labels | None = None
    constraints: Annotated[
        tuple[tuple[Word, _Equals, ShortText], ...], Field(max_length=32, fail_fast=True)
    ] = ()
    group: Uuid | None = None
    application: Application | None = None
    disable_mea_culpa_retries: Flag = False
    uris: Annotated[tuple[CookUri, ...], Field(max_length=100, fail_fast=True)] = ()
    container: Container | None = None
    executor: Annotated[Any, _refused("commands run without Cook's executor", "mesos")] = None
    checkpoint: Annotated[Any, _refused("a task must save its own state")] = None
    status: ShortText | None = None
    """Ignored. Older Java clients send it."""
    progress_output_file: Annotated[Any, _refused(_NO_EXECUTOR)] = None
    progress_regex_string: Annotated[Any, _refused(_NO_EXECUTOR)] = None

    @model_validator(mode="after")
    def _expects_to_end_in_time(self) -> Self:
        if self.expected_runtime and self.expected_runtime > self.max_runtime:
            raise ValueError("expected-runtime is above max-runtime")
        return self

    def to_job(self, user: str, pool: str, group: Group | None) -> Job:
        disk = self.disk.request if self.disk else 0
        required = [(name, value) for name, _, value in self.constraints]
        if self.gpus and (model := (self.env or {}).get("COOK_GPU_MODEL")):
            required.append((_GPU_MODEL_LABEL, model))
        job = Job(
            id=self.uuid,
            resources=Resources.of(self.cpus, self.mem, disk, self.gpus, self.ports),
            user=user,
            team=(self.labels or {}).get(_TEAM_LABEL, ""),
            command=self.command,
            name=self.name,
            priority=self.priority,
            pool=pool,
            max_runtime=self.max_runtime / 1000 if self.max_runtime < FOR_EVER_MS else None,
            expected_runtime=self.expected_runtime and self.expected_runtime / 1000,
            max_attempts=self.max_retries,
            free_retries=not self.disable_mea_culpa_retries,
            constraints=tuple(
                Constraint(name, Operator.EQUALS, (value,)) for name, value in required
            ),
            group=group,
            uris=tuple(uri.to_uri() for uri in self.uris),
            image=self.container.image if self.container else None,
            labels=pairs(self.labels),
            annotations=((COOK_ANNOTATION, json.dumps(self._echoed())),),
        )
        return job._replace(env=pairs(cook_variables(job) | (self.env or {})))

    def _echoed(self) -> dict[str, Any]:
        """The fields that are only to be shown again."""
        application = self.application
        echoed = {
            "application": application and application.model_dump(by_alias=True, exclude_none=True),
            "executor": self.executor,
        }
        return {name: value for name, value in echoed.items() if value}


def cook_variables(job: Job) -> dict[str, str]:
    """What Cook tells every task about its job."""
    variables = {
        "COOK_JOB_UUID": job.id,
        "COOK_JOB_CPUS": str(job.resources.cpus / MILLI),
        "COOK_JOB_MEM_MB": str(job.resources.mem / MILLI),
    }
    if job.resources.gpus:
        variables["COOK_JOB_GPUS"] = str(job.resources.gpus / MILLI)
    if job.group:
        variables["COOK_JOB_GROUP_UUID"] = job.group.id
    return variables


class PlacementParameters(CookBody):
    attribute: Word = "hostname"
    minimum: Spread = 0


class HostPlacement(CookBody):
    type: Literal["all", "unique", "balanced", "attribute-equals"] = "all"
    parameters: PlacementParameters | None = None

    @model_validator(mode="after")
    def _names_its_attribute(self) -> Self:
        named = self.parameters and "attribute" in self.parameters.model_fields_set
        if self.type in ("balanced", "attribute-equals") and not named:
            raise ValueError(f"{self.type} needs parameters.attribute")
        return self


class StragglerHandling(CookBody):
    type: Annotated[Any, _refused("stragglers are not killed; set max-runtime", "none")] = None
    parameters: Annotated[Any, _refused("stragglers are not killed; set max-runtime")] = None


class CookGroup(CookBody):
    uuid: Uuid
    name: ShortText = "cookgroup"
    host_placement: HostPlacement | None = None
    straggler_handling: StragglerHandling | None = None

    def to_group(self) -> Group:
        placement = self.host_placement or HostPlacement()
        parameters = placement.parameters or PlacementParameters()
        rule = GROUP_RULES[placement.type]
        return Group(self.uuid, rule, parameters.attribute, parameters.minimum, name=self.name)


class CookBatch(CookBody):
    jobs: Annotated[list[CookJob], Field(min_length=1, fail_fast=True)]
    groups: Annotated[tuple[CookGroup, ...], Field(fail_fast=True)] = ()
    pool: PoolName | None = None
    override_group_immutability: Flag = False

    def to_jobs(self, user: str, pool: str, groups: Mapping[str | None, Group]) -> list[Job]:
        return [job.to_job(user, pool, groups.get(job.group)) for job in self.jobs]
