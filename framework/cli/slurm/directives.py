"""Reads a script's `#SBATCH` lines, and the values that they hold."""

import re
import shlex
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from placement.errors import InputError
from placement.model.units import quote

_Value = TypeVar("_Value")

_MARK = "#SBATCH"
_BY_LETTER = {
    "a": "array",
    "A": "account",
    "c": "cpus-per-task",
    "d": "dependency",
    "D": "chdir",
    "G": "gpus",
    "J": "job-name",
    "n": "ntasks",
    "N": "nodes",
    "p": "partition",
    "t": "time",
    "w": "nodelist",
    "x": "exclude",
}
_NAMES = (
    *_BY_LETTER.values(),
    *("ntasks-per-node", "cpus-per-gpu", "gres", "gpus-per-node", "gpus-per-task"),
    *("mem", "mem-per-cpu", "mem-per-gpu", "tmp", "exclusive", "export"),
)
_FORMER_NAMES = {"tasks": "ntasks", "tasks-per-node": "ntasks-per-node", "workdir": "chdir"}
_MEGABYTES = {"K": 1 / 1024, "": 1, "M": 1, "G": 1024, "T": 1024**2}


class Directive(NamedTuple):
    line: int
    written: str
    name: str = ""
    """The long one. Empty if it is not one that we read."""
    value: str = ""
    remark: str = ""
    """Why it is not followed, where that needs saying."""


class Directives:
    """Those of one script. Whatever nobody takes is passed over."""

    def __init__(self, path: str, script: str) -> None:
        self.path = path
        self._all = list(_read(path, script))
        self._latest = {each.name: each for each in self._all}
        self._taken: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._all)

    def take(self, name: str, parse: Callable[[str], _Value | None]) -> _Value | None:
        """The last of that name wins. `parse` gives None for a value that we cannot follow."""
        if (directive := self._latest.get(name)) is None:
            return None
        try:
            if not directive.value and name != "exclusive":
                raise InputError("it needs a value")
            value = parse(directive.value)
        except InputError as error:
            raise InputError(f"{self._place(directive)}: {error}") from None
        if value is not None:
            self._taken.add(name)
        return value

    def passed_over(self) -> list[str]:
        return [
            f"{self._place(each)} is passed over{each.remark}"
            for each in self._all
            if each.name not in self._taken
        ]

    def _place(self, directive: Directive) -> str:
        return f"{self.path}, line {directive.line}: {directive.written}"


def _read(path: str, script: str) -> Iterator[Directive]:
    in_header = True
    for number, line in enumerate(script.split("\n"), 1):
        text = line.strip()
        if in_header and line.startswith(_MARK):
            try:
                words = shlex.split(line.removeprefix(_MARK).replace("\xa0", " "), comments=True)
                yield from _options(number, words)
            except (ValueError, InputError) as error:
                raise InputError(f"{path}, line {number}: {error}") from None
        elif text.upper().startswith(_MARK):
            rule = f"must start its line with {_MARK}" if in_header else "follows a command"
            yield Directive(number, text, remark=f", as by sbatch, since it {rule}")
        elif text and not text.startswith("#"):
            in_header = False


def _options(line: int, words: list[str]) -> Iterator[Directive]:
    while words:
        written = word = words.pop(0)
        if word.lower() in ("hetjob", "packjob"):
            raise InputError("a job cannot have parts that differ; submit each by itself")
        if word.startswith("--"):
            start, joined, value = word[2:].partition("=")
            name = _whole_name(start)
        elif word.startswith("-"):
            name, joined, value = _BY_LETTER.get(word[1:2], ""), word[2:], word[2:]
        else:
            raise InputError(f"{quote(word)} is not an option; write one as in --time=90")
        if not joined and words and not words[0].startswith("-"):
            value = words.pop(0)
            written += f" {value}"
        yield Directive(line, written, name, value)


def _whole_name(start: str) -> str:
    """A name may be cut short where that leaves no doubt."""
    start = _FORMER_NAMES.get(start, start)
    names = [start] if start in _NAMES else [name for name in _NAMES if name.startswith(start)]
    return names[0] if len(names) == 1 else ""


def count(text: str, least: int = 1) -> int:
    if not re.fullmatch("[0-9]{1,9}", text) or int(text) < least:
        raise InputError(f"write a whole number, from {least} up")
    return int(text)


def fewest_nodes(text: str) -> int:
    """Of a range such as `2-4`."""
    return min(map(count, text.split("-", 1)))


def megabytes(text: str) -> float:
    match = re.fullmatch("([0-9]{1,12})(?:([KMGT])B?)?", text.upper())
    if not match:
        raise InputError("write a whole number with K, M, G or T, as in 4G")
    return int(match[1]) * _MEGABYTES[match[2] or ""]


def seconds(text: str) -> int:
    """0 is no limit."""
    if text.lower() in ("infinite", "unlimited", "-1"):
        return 0
    match = re.fullmatch("(?:([0-9]{1,9})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})", text)
    if not match:
        raise InputError("write minutes, MM:SS, HH:MM:SS, D-HH, D-HH:MM or D-HH:MM:SS")
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    return 86400 * int(match[1] or 0) + sum(n * unit for n, unit in zip(parts, units, strict=False))
