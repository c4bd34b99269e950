"""Types for flags that take a size or a duration."""

from collections.abc import Callable
from typing import Any

import click

from placement.errors import InputError
from placement.model.units import parse_duration, parse_size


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


SIZE = Parsed("size", parse_size)
DURATION = Parsed("duration", parse_duration)
