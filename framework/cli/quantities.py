"""Types for flags that take an amount, a size or a duration."""

from collections.abc import Callable
from typing import Any

import click

from placement.errors import InputError
from placement.model.units import parse_duration, parse_size, quote


class Parsed(click.ParamType[Any]):
    """Lets click name the flag whose value a parser refuses."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except InputError as error:
            self.fail(str(error), param, ctx)


def _cpus(text: str) -> float:
    """Also as Kubernetes writes it, and as job files may: `500m` is half a cpu."""
    try:
        return int(text[:-1]) / 1000 if text.endswith("m") else float(text)
    except (ValueError, OverflowError):
        raise InputError(f"{quote(text)} is not a number of cpus, as in 2, 0.5 or 500m") from None


CPUS = Parsed("cpus", _cpus)
SIZE = Parsed("size", parse_size)
DURATION = Parsed("duration", parse_duration)
