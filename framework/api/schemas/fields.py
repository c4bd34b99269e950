"""The names, texts and amounts that a request may hold.

Every text has a pattern. That keeps NUL out, and makes pydantic refuse a lone surrogate, so
nothing reaches the store or a process that it could not take.

Every list fails fast, and every object is measured first. Otherwise pydantic would describe each
of a million bad items, which takes gigabytes and stops the scheduler meanwhile.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

MAX_AMOUNT = 10**9
MAX_PRIORITY = 16_000_000
MAX_OFFSET = 2**53
GROUP_PREFIX = "group:"
ARRAY_INDEX = "OFFERPACK_ARRAY_INDEX"
_MAX_ID = 128
_MAX_KEYS = 1000
_MAX_ARGUMENT_BYTES = 128_000  # Linux refuses to run a program with one argument over 128 KiB.

_ID = r"^[A-Za-z0-9][A-Za-z0-9._-]*$"
_PREREQUISITE = rf"^({GROUP_PREFIX})?[A-Za-z0-9][A-Za-z0-9._-]{{0,{_MAX_ID - 1}}}$"
_USER = r"^[A-Za-z_][A-Za-z0-9._@-]*$"
_POOL = r"^[A-Za-z0-9_][A-Za-z0-9._-]*$"
_TEAM = r"^[^\x00-\x2f=@\x7f][^\x00-\x1f/\x7f]*$"
_WORD = r"^[^\x00-\x20\x7f]+$"
_TEXT = r"^[^\x00]*$"
_KEY = r"^[^\x00=]+$"
_VARIABLE = r"^[A-Za-z_][A-Za-z0-9_]*$"
_DIGEST = r"^[0-9a-f]{64}$"

_PATTERN_MEANINGS = {
    _VARIABLE: "use letters, digits and _ and do not start with a digit",
    _DIGEST: "should be the SHA-256 of an archive that was uploaded",
    _ID: "use letters, digits and ._- and start with a letter or digit",
    _PREREQUISITE: f"should be the id of a job, or {GROUP_PREFIX}ID",
    _USER: "use letters, digits and ._@- and start with a letter",
    _POOL: "use letters, digits and ._- and start with a letter, digit or _",
    _TEAM: "start with a letter or digit, and use no slash or control character",
    _WORD: "must be one word, with no spaces or control characters",
    _TEXT: "must not hold a NUL character",
    _KEY: "must not be empty, or hold = or a NUL character",
}


def _fits_an_argument(text: str) -> str:
    if len(text.encode()) > _MAX_ARGUMENT_BYTES:
        raise ValueError(f"is over {_MAX_ARGUMENT_BYTES} bytes; put it in a file and fetch that")
    return text


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def few_keys(value: object) -> object:
    if isinstance(value, dict) and len(value) > _MAX_KEYS:
        raise ValueError(f"should have at most {_MAX_KEYS} keys")
    return value


Id = Annotated[str, Field(pattern=_ID, max_length=_MAX_ID)]
"""Safe as a Mesos task id, a folder name, a URL segment and a CSV cell."""
Prerequisite = Annotated[str, Field(pattern=_PREREQUISITE)]
UserName = Annotated[str, Field(pattern=_USER, max_length=64)]
"""Never a number, which a container runtime would take for a uid."""
PoolName = Annotated[str, Field(pattern=_POOL, max_length=64)]
TeamName = Annotated[str, Field(pattern=_TEAM, max_length=256)]
Word = Annotated[str, Field(pattern=_WORD, max_length=256)]
Key = Annotated[str, Field(pattern=_KEY, max_length=256)]
VariableName = Annotated[str, Field(pattern=_VARIABLE, max_length=128)]
Digest = Annotated[str, Field(pattern=_DIGEST)]
ShortText = Annotated[str, Field(pattern=_TEXT, max_length=256)]
Text = Annotated[str, Field(pattern=_TEXT, max_length=4096)]
Argument = Annotated[str, Field(pattern=_TEXT), AfterValidator(_fits_an_argument)]

Flag = Annotated[bool, Field(strict=True)]
Amount = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=0, le=MAX_AMOUNT)]
Positive = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=0.001, le=MAX_AMOUNT)]
"""At least a thousandth, the smallest amount that Mesos counts."""
WHOLE = BeforeValidator(_whole)
"""JSON does not tell 2.0 from 2."""
Priority = Annotated[int, Field(strict=True, ge=-MAX_PRIORITY, le=MAX_PRIORITY), WHOLE]
Attempts = Annotated[int, Field(strict=True, ge=1, le=1000), WHOLE]
Spread = Annotated[int, Field(strict=True, ge=0, le=1_000_000), WHOLE]
Time = Annotated[float, Field(allow_inf_nan=False)]


class RequestBody(BaseModel):
    """A misspelt field is an error, not a default."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _has_few_keys(cls, value: object) -> object:
        return few_keys(value)


class Reply(BaseModel):
    """Unknown fields are dropped, so that an old client can talk to a newer server."""

    model_config = ConfigDict(defer_build=True, use_attribute_docstrings=True)


class Problem(Reply):
    """The body of every error."""

    error: str
    field: str | None = None
    """Where in the request the fault is, such as `jobs[3].cpus`."""


def is_id(text: str) -> bool:
    return len(text) <= _MAX_ID and re.fullmatch(_ID, text) is not None


def is_uuid(text: str) -> bool:
    return re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", text) is not None


def describe_fault(place: Sequence[int | str], fault: Mapping[str, Any]) -> tuple[str, str]:
    """The field and the cause of one of pydantic's errors. The value may be secret, so not that."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    field = "".join(step for step in steps if step != ".[key]").removeprefix(".")
    if fault["type"] == "string_pattern_mismatch":
        return field, _PATTERN_MEANINGS.get(fault["ctx"]["pattern"], fault["msg"])
    if fault["type"] == "string_unicode":
        return field, "is not valid Unicode text"
    if fault["type"] == "extra_forbidden":
        return field, "there is no such field"
    return field, fault["msg"].removeprefix("Value error, ").replace("Input should", "should")
