"""Pieces of the sentences that explain a job."""

from collections.abc import Sequence

from placement.insight.views import RuledOut
from placement.model.resources import Resources
from placement.model.units import format_amount


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def no_host_because(ruled_out: Sequence[RuledOut]) -> str:
    reasons = "; ".join(f"{counted(item.hosts, 'host')}: {item.reason}" for item in ruled_out)
    return f"no host can take it ({reasons})"


def in_words(resources: Resources) -> str:
    """`2 cpus, 4 GB and 1 gpu`."""
    parts = [format_amount(name, amount) for name, amount in resources.amounts().items() if amount]
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:]))) or "nothing"
