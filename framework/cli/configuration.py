"""Settings from a TOML file and `--set`. One file serves every command."""

import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, overload

import click
from pydantic import ValidationError

from placement.errors import InputError
from placement.model.units import quote
from placement.settings import Section, Settings, overlay
from simulations.traces.text import MAX_LINE, open_text

Command = TypeVar("Command", bound=Callable[..., Any])
Extra = TypeVar("Extra", bound=Section)
Table = dict[str, Any]
Place = tuple[str | int, ...]


def configurable(command: Command) -> Command:
    """Give a command `--config` and `--set`, as its arguments `config` and `overrides`."""
    command = click.option(
        "--set",
        "overrides",
        multiple=True,
        metavar="KEY=VALUE",
        help="Change one setting, as in window.max=200. Repeatable, and wins over --config.",
    )(command)
    return click.option(
        "--config",
        type=click.Path(path_type=Path, readable=False),
        metavar="FILE.toml",
        help="Read settings from this file.",
    )(command)


@overload
def load(config: str | Path | None, overrides: Sequence[str]) -> tuple[Settings]: ...
@overload
def load(
    config: str | Path | None, overrides: Sequence[str], extra: type[Extra], /
) -> tuple[Settings, Extra]: ...
def load(
    config: str | Path | None, overrides: Sequence[str], *extra: type[Section]
) -> tuple[Section, ...]:
    """The engine's settings, then those asked for. Other commands' settings are checked too."""
    wanted: tuple[type[Section], ...] = (Settings, *extra)
    layers = [] if config is None else [_read_file(config)]
    layers += [("--set", _read_override(override)) for override in overrides]
    merged: Table = {}
    tidied = []
    for source, table in layers:
        try:
            table = _tidy_top(table, wanted)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
        tidied.append((source, table))
        merged = overlay(merged, table)
    models = dict.fromkeys((*wanted, *(_owner(name, wanted) for name in merged)))
    return tuple(_validate(model, merged, tidied) for model in models)[: len(wanted)]


def setting_models() -> tuple[type[Section], ...]:
    # Imported late, since most runs name none of another command's settings.
    from framework.settings import ServiceSettings
    from simulations.settings import SimulationSettings

    return Settings, SimulationSettings, ServiceSettings


def setting_names(kind: Any, prefix: str = "") -> Iterator[str]:
    """Every setting's dotted name, with `NAME` where a user's or a pool's goes."""
    kind = _bare(kind)
    if _is_section(kind):
        for name, field in kind.model_fields.items():
            yield from setting_names(field.annotation, f"{prefix}{name}.")
    elif get_origin(kind) is dict and _is_section(get_args(kind)[1]):
        yield from setting_names(get_args(kind)[1], f"{prefix}NAME.")
    elif get_origin(kind) is tuple and _is_section(get_args(kind)[0]):
        yield from setting_names(get_args(kind)[0], prefix)
    else:
        yield prefix.rstrip(".")


def _read_file(path: str | Path) -> tuple[str, Table]:
    content = ""
    with open_text(path) as text:
        for piece in text.pieces:
            content += piece
            if len(content) > 8 * MAX_LINE:
                raise InputError(f"{text.name}: it is too large to be a configuration")
    try:
        return text.name, tomllib.loads(content)
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).rpartition(" (at ")
        lines = content.rstrip("\n").split("\n")
        line = min(int(at[1]), len(lines)) if (at := re.match(r"line (\d+)", place)) else len(lines)
        bare = re.fullmatch(r"[\w\s.-]+=\s*[^\s\"'\[{].*", lines[line - 1])
        hint = '; text goes in quotes, as in "4G", and numbers read 1.5' if bare else ""
        if "\xa0" in lines[line - 1]:
            hint = "; the line has a no-break space"
        raise text.error(line, f"bad TOML: {cause[:1].lower()}{cause[1:]}{hint}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{text.name}: bad TOML: too deep, or a huge number") from None


def _read_override(override: str) -> Table:
    """Values stay text, for each setting to read in its own way, unless they start as TOML does."""
    key, equals, written = (part.strip() for part in override.partition("="))
    names = re.findall(r'"([^"]+)"|([^."]+)', key)
    if not equals or not 0 < len(names) < 20:
        raise InputError(f"--set {quote(override)}: write KEY=VALUE, as in window.max=200")
    value: Any = written
    if written.startswith(("[", "{", '"', "'")):
        try:
            value = tomllib.loads(f"value = {written}")["value"]
        except (RecursionError, ValueError):
            raise InputError(f"--set: {key}: the value starts as TOML does, but is not") from None
    for quoted, bare in reversed(names):
        value = {quoted or bare: value}
    table: Table = value
    return table


def _tidy_top(table: Table, wanted: Sequence[type[Section]]) -> Table:
    own = {_squeeze(name) for model in wanted for name in model.model_fields}
    models = wanted if own.issuperset(map(_squeeze, table)) else (*wanted, *setting_models())
    return _tidy_section(table, models, ())


def _tidy_section(table: Table, models: Sequence[type[Section]], place: Place) -> Table:
    fields = {
        name: field.annotation for model in models for name, field in model.model_fields.items()
    }
    spellings = {_squeeze(name): name for name in fields}
    tidy: Table = {}
    for key, value in table.items():
        name = spellings.get(_squeeze(key))
        if name is None:
            raise InputError(_unknown((*place, key), value, spellings))
        if name in tidy:
            raise InputError(f"{_dotted((*place, name))}: it is set twice")
        tidy[name] = _tidy(value, _bare(fields[name]), (*place, name))
    return tidy


def _tidy(value: Any, kind: Any, place: Place) -> Any:
    """Respell setting names and choices as the models have them. Users' and pools' names stay."""
    origin, arguments = get_origin(kind), get_args(kind)
    if _is_section(kind) or origin is dict:
        if not isinstance(value, dict):
            example = next(setting_names(kind, f"{_dotted(place)}."))
            raise InputError(
                f"{_dotted(place)}: it is a table; set one of its keys, as in {example}"
            )
        if origin is dict:
            return {
                key: _tidy(item, _bare(arguments[1]), (*place, key)) for key, item in value.items()
            }
        return _tidy_section(value, [kind], place)
    if origin is tuple:
        if isinstance(value, str):
            value = [item.strip() for item in value.split(",") if item.strip()]
        items = value if isinstance(value, list) else [value]
        return [_tidy(item, _bare(arguments[0]), (*place, at)) for at, item in enumerate(items)]
    if origin is Literal and isinstance(value, str):
        return next((choice for choice in arguments if _squeeze(choice) == _squeeze(value)), value)
    if isinstance(value, bool) and kind is not bool:
        raise InputError(f"{_dotted(place)}: it cannot be true or false")
    # TOML reads a bare 01:30:00 as a time of day.
    return value.isoformat() if hasattr(value, "isoformat") else value


def _unknown(place: Place, value: Any, siblings: dict[str, str]) -> str:
    *above, key = place
    near = [
        _dotted((*above, siblings[name]))
        for name in get_close_matches(_squeeze(str(key)), siblings, 1)
    ]
    if above[-2:-1] in (["shares"], ["quotas"], ["teams"]) and isinstance(value, dict) and not near:
        whole = f'{_dotted(place[:-2])}."{above[-1]}.{key}"'
        return f"{_dotted(place)}: no such setting; put a name with a dot in quotes, as in {whole}"
    while isinstance(value, dict) and value and not near:
        key, value = next(iter(value.items()))
        place = (*place, key)
    names = [name for model in setting_models() for name in setting_names(model)]
    names = [name for name in names if not name.startswith("pools.")]
    # A setting in the wrong table is as likely as a misspelt one.
    misplaced = [name for name in names if _squeeze(name.rpartition(".")[2]) == _squeeze(str(key))]
    near = misplaced[:3] or near or get_close_matches(_dotted(place).lower(), names, 1)
    advice = (
        f"did you mean {' or '.join(near)}?"
        if near
        else f"known here: {', '.join(siblings.values())}"
    )
    return f"{_dotted(place)}: no such setting; {advice}"


def _owner(name: str, wanted: Sequence[type[Section]]) -> type[Section]:
    owners = [model for model in wanted if name in model.model_fields]
    return (owners or [model for model in setting_models() if name in model.model_fields])[0]


def _validate(model: type[Section], merged: Table, layers: list[tuple[str, Table]]) -> Section:
    try:
        return model.model_validate({k: v for k, v in merged.items() if k in model.model_fields})
    except ValidationError as error:
        fault = error.errors()[0]
        place = fault["loc"]
        source = max(reversed(layers), key=lambda layer: _depth(layer[1], place))[0]
        cause = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if fault["type"] == "missing":
            cause = "it is required"
        where = f"{source}: {_dotted(place)}" if place else source
        raise InputError(f"{where}: {cause}") from None


def _depth(table: Any, place: Place) -> int:
    """How much of the way to a setting this table goes."""
    if place and isinstance(table, dict) and place[0] in table:
        return 1 + _depth(table[place[0]], place[1:])
    return 0


def _bare(kind: Any) -> Any:
    """A type without its bounds, and without `| None`."""
    if get_origin(kind) in (Annotated, Union, UnionType):
        return _bare(next(option for option in get_args(kind) if option is not NoneType))
    return kind


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Section)


def _squeeze(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.lower())


def _dotted(place: Place) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)[1:]
