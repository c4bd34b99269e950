"""Which settings a running server can take from a file that has changed."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from framework.settings import ServiceSettings
from placement.settings import FIXED, Section, Settings

_Model = TypeVar("_Model", bound=Section)
_Path = tuple[str, ...]

_LIVE_SECTIONS = ("limits", "notify")
_LIVE_STORE_SETTINGS = (("store", "keep_finished"), ("store", "prune_interval"))


class Reloaded(NamedTuple, Generic[_Model]):
    settings: _Model
    """The new ones, but with the old value of each that cannot change."""
    changed: list[str]
    need_restart: list[str]


def reload_scheduling(old: Settings, new: Settings) -> Reloaded[Settings]:
    return _reload(old, new, lambda path: _in_pool(path)[0] not in FIXED)


def reload_service(old: ServiceSettings, new: ServiceSettings) -> Reloaded[ServiceSettings]:
    return _reload(old, new, lambda path: path[0] in _LIVE_SECTIONS or path in _LIVE_STORE_SETTINGS)


def _in_pool(path: _Path) -> _Path:
    return path[2:] if path[0] == "pools" and path[2:] else path


def _reload(old: _Model, new: _Model, can_change: Callable[[_Path], bool]) -> Reloaded[_Model]:
    # Only what was given is carried over, since a pool inherits whatever it leaves out.
    given = [dict(_flatten(each.model_dump(exclude_unset=True))) for each in (old, new)]
    kept = {path: value for path, value in given[0].items() if not can_change(path)}
    taken = {path: value for path, value in given[1].items() if can_change(path)}
    before, after = _values(old), _values(new)
    differing = sorted(path for path in before | after if before.get(path) != after.get(path))
    return Reloaded(
        old.model_validate(_nest(kept | taken)),
        [".".join(path) for path in differing if can_change(path)],
        [".".join(path) for path in differing if not can_change(path)],
    )


def _values(settings: Section) -> dict[_Path, Any]:
    """With defaults, so that spelling one out is no change."""
    tables = settings.model_dump(exclude={"pools"})
    tables |= settings.model_dump(include={"pools"}, exclude_unset=True)
    values = {path: value for path, value in _flatten(tables) if value != {}}
    return values | {("pools", name): "declared" for name in tables.get("pools", ())}


def _flatten(table: dict[str, Any], above: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    for name, value in table.items():
        if isinstance(value, dict) and value:
            yield from _flatten(value, (*above, name))
        else:
            yield (*above, name), value


def _nest(flat: dict[_Path, Any]) -> dict[str, Any]:
    top: dict[str, Any] = {}
    for (*above, name), value in flat.items():
        table = top
        for step in above:
            table = table.setdefault(step, {})
        table.setdefault(name, value)
    return top
