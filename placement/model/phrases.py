"""Pieces of the sentences that explain a job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from placement.model.resources import Resources
from placement.model.units import format_amount

MAX_REASONS = 8


@dataclass(frozen=True, slots=True)
class RuledOut:
    hosts: int
    reason: str


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def commonest(refusals: Mapping[str, int], hosts: int, otherwise: str) -> list[RuledOut]:
    """A few lines that add up to `hosts`, even if each host was refused in other words."""
    found = []
    for reason in sorted(refusals, key=refusals.__getitem__, reverse=True)[:MAX_REASONS]:
        if count := min(hosts, refusals[reason]):
            found.append(RuledOut(count, reason))
            hosts -= count
    return [*found, RuledOut(hosts, otherwise)] if hosts else found


def no_host_because(ruled_out: Sequence[RuledOut]) -> str:
    reasons = "; ".join(f"{counted(item.hosts, 'host')}: {item.reason}" for item in ruled_out)
    return f"no host can take it ({reasons})"


def sentence(text: str) -> str:
    """With one full stop, though it may end in someone else's words."""
    return f"{text.rstrip().removesuffix('.')}."


def one_line(text: str) -> str:
    """With a space for whatever could break a line or steer a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def listed(parts: Sequence[str]) -> str:
    """`a, b and c`."""
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def in_words(resources: Resources) -> str:
    """`2 cpus, 4 GB and 1 gpu`."""
    # Every task on Kubernetes takes one of its node's pods.
    amounts = (each for each in resources.amounts().items() if each[1] and each != ("pods", 1))
    parts = [format_amount(name, amount) for name, amount in amounts]
    return listed(parts) or "nothing"


def quota_amount(part: str, amount: float) -> str:
    return counted(int(amount), "task") if part == "count" else format_amount(part, amount)


def beyond_quota(need: Resources, tasks: int, user: str, part: str, cap: float) -> str:
    asked = need.amounts().get(part, tasks)
    return (
        f"it alone needs {quota_amount(part, asked)}, "
        f"and the quota of {user} is {quota_amount(part, cap)}"
    )
