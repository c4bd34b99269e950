"""What a script asks of sbatch, as flags of ours. A node becomes a member of a gang."""

import math
import re
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

from framework.cli.arrays import parse_array
from framework.cli.slurm.directives import Directives, count, fewest_nodes, megabytes, seconds
from placement.errors import InputError
from placement.model.constraints import Constraint, Operator
from placement.model.phrases import counted

Flags = dict[str, Any]
_Names = Callable[[], Collection[str]]

_DEPENDENCIES = {"afterok": "after", "afterany": "after_any"}
_SRUN = re.compile(r"""(?<![\w./-])srun((?:[ \t]+-\S+(?:[ \t]+[0-9$"]\S*)?)*)(?=\s|$)""")


class Request(NamedTuple):
    flags: Flags
    notes: list[str]
    """Of each way in which the job differs from what sbatch would run."""


class _Layout(NamedTuple):
    nodes: int
    tasks: int
    """On each node."""


def read_request(path: str, script: str, given: Flags, pools: _Names, teams: _Names) -> Request:
    """The flags that were given win."""
    lines = Directives(path, script)
    if not lines:
        return Request(given, [])
    notes: list[str] = []
    layout = _layout(lines, given["gang"])
    asked = {
        **_resources(lines, layout, given, notes),
        **_prerequisites(lines),
        "gang": layout.nodes if layout.nodes > 1 else None,
        "gang_unique": layout.nodes > 1,
        "name": lines.take("job-name", str),
        "max_runtime": lines.take("time", seconds) or None,
        "pool": lines.take("partition", lambda names: _first_known(names, pools())),
        "team": lines.take("account", lambda name: _first_known(name, teams())),
        "chdir": lines.take("chdir", str),
        "exclusive": lines.take("exclusive", lambda scope: None if scope else True),
        "array": lines.take("array", partial(parse_array, lone_number_counts=False)),
        "constraint": _hosts(lines),
    }
    flags = given | {name: value for name, value in asked.items() if _is_unset(given.get(name))}
    exported = lines.take("export", partial(_exported, notes)) or []
    flags["env"] = (*_variables(path, flags, layout).items(), *exported, *given["env"])
    _check_steps(path, script, layout)
    if layout.nodes > 1:
        notes.append(
            f"the whole script runs on each of its {layout.nodes} nodes, not on the first alone; "
            "SLURM_NODEID tells them apart"
        )
    if layout.tasks > 1:
        notes.append(f"a node has room for its {layout.tasks} tasks, which the script must start")
    return Request(flags, lines.passed_over() + [f"{path}: {note}" for note in notes])


def _is_unset(value: object) -> bool:
    return value is None or value is False or value == ()


def _layout(lines: Directives, gang: int | None) -> _Layout:
    in_all, on_each = lines.take("ntasks", count), lines.take("ntasks-per-node", count)
    nodes = lines.take("nodes", fewest_nodes)
    nodes = nodes or (math.ceil(in_all / on_each) if in_all and on_each else 1)
    return _Layout(gang or nodes, math.ceil(in_all / nodes) if in_all else on_each or 1)


def _resources(lines: Directives, layout: _Layout, given: Flags, notes: list[str]) -> Flags:
    """Each node's. An amount for each cpu or gpu follows the flag that sets how many."""

    def devices(text: str) -> int:
        kind, _, number = text.rpartition(":")
        if kind:
            notes.append(f"the gpu type {kind} is passed over; choose hosts with --constraint")
        return count(number, least=0)

    def gpus_among(gres: str) -> int | None:
        wanted = [part.removeprefix("gres:").partition(":") for part in gres.split(",")]
        gpus = [rest for name, _, rest in wanted if name == "gpu"]
        for name in [name for name, _, _ in wanted if gpus and name != "gpu"]:
            notes.append(f"the resource {name} is passed over; ask for it with --resource")
        counts = (devices(it if ":" in it or it.isdecimal() else f"{it}:1") for it in gpus)
        return sum(counts) if gpus else None

    def memory(text: str) -> float:
        if not megabytes(text) and not given["mem"]:
            raise InputError("a job cannot ask for all of a host's memory; give a size with --mem")
        return megabytes(text)

    def times(name: str, parse: Callable[[str], float], factor: float) -> float:
        return (lines.take(name, parse) or 0) * factor if factor else 0

    gpus = (
        lines.take("gres", gpus_among)
        or lines.take("gpus-per-node", devices)
        or times("gpus-per-task", devices, layout.tasks)
        or math.ceil((lines.take("gpus", devices) or 0) / layout.nodes)
    )
    gpus = gpus if given["gpus"] is None else given["gpus"]
    cpus = times("cpus-per-task", count, layout.tasks) or times("cpus-per-gpu", count, gpus)
    cpus = given["cpus"] or cpus or layout.tasks
    mem = (
        lines.take("mem", memory)
        or times("mem-per-cpu", memory, cpus)
        or times("mem-per-gpu", memory, gpus)
    )
    if not (mem or given["mem"]):
        notes.append("it asks for no memory, and the default is small; give --mem")
    return {"cpus": cpus, "mem": mem or None, "gpus": gpus, "disk": lines.take("tmp", megabytes)}


def _prerequisites(lines: Directives) -> Flags:
    def parse(text: str) -> Flags:
        found: Flags = {}
        for kind, *ids in (part.split(":") for part in text.split(",")):
            if kind not in _DEPENDENCIES or not ids or "?" in text:
                raise InputError("a job can wait only with afterok:ID or afterany:ID")
            found.setdefault(_DEPENDENCIES[kind], []).extend(ids)
        return found

    return lines.take("dependency", parse) or {}


def _hosts(lines: Directives) -> list[Constraint]:
    def plain(names: str) -> list[str] | None:
        return names.split(",") if re.fullmatch(r"[\w.,-]+", names) else None

    wanted, unwanted = lines.take("nodelist", plain), lines.take("exclude", plain)
    tests = [Constraint("hostname", Operator.DIFFERS, (name,)) for name in unwanted or ()]
    return [*tests, Constraint("hostname", Operator.IN, tuple(wanted))] if wanted else tests


def _first_known(names: str, known: Collection[str]) -> str | None:
    return next((name for name in names.split(",") if name in known), None)


def _exported(notes: list[str], text: str) -> list[tuple[str, str]]:
    """Only values that the line itself gives. A job inherits nothing."""
    pairs = [part.partition("=") for part in text.split(",") if part.upper() != "NONE"]
    if inherited := ",".join(name for name, equals, _ in pairs if not equals):
        notes.append(f"--export={inherited} is passed over; pass on yours with --env NAME")
    return [(name, value) for name, equals, value in pairs if equals]


def _variables(path: str, flags: Flags, layout: _Layout) -> dict[str, str]:
    """Those that are known at submission. The task's shell sets the rest."""
    cpus, array = math.ceil(flags["cpus"]), flags["array"]
    known = {
        "JOB_NAME": flags["name"] or path.rpartition("/")[2],
        "JOB_PARTITION": flags["pool"],
        **dict.fromkeys(("NNODES", "JOB_NUM_NODES"), layout.nodes),
        **dict.fromkeys(("NTASKS", "NPROCS"), layout.nodes * layout.tasks),
        "NTASKS_PER_NODE": layout.tasks,
        "CPUS_ON_NODE": cpus,
        "CPUS_PER_TASK": max(1, cpus // layout.tasks),
        "GPUS_ON_NODE": math.ceil(flags["gpus"]) or None,
        "GPUS_PER_NODE": math.ceil(flags["gpus"]) or None,
        "MEM_PER_NODE": flags["mem"] and math.ceil(flags["mem"]),
        "ARRAY_TASK_COUNT": array and len(array.indices),
        "ARRAY_TASK_MIN": array and array.indices[0],
        "ARRAY_TASK_MAX": array and array.indices[-1],
    }
    return {f"SLURM_{name}": str(value) for name, value in known.items() if value is not None}


def _check_steps(path: str, script: str, layout: _Layout) -> None:
    """Our `srun` runs its command once on each node. Any other number would give wrong results."""
    for line in script.replace("\\\n", " ").split("\n"):
        for options in _SRUN.findall(re.sub(r"(^|\s)#.*", "", line)):
            nodes = _number(options, "-N|--nodes") or layout.nodes
            on_each = _number(options, "--ntasks-per-node") or layout.tasks
            tasks = _number(options, "-n|--ntasks") or nodes * on_each
            if not tasks == nodes == layout.nodes:
                raise InputError(
                    f"{path}: srun would start {counted(tasks, 'task')} on "
                    f"{counted(nodes, 'node')}, and here it can start only one on each of the "
                    "job's nodes; ask for one task a node and let that start the others, as "
                    "torchrun does"
                )


def _number(options: str, names: str) -> int | None:
    match = re.search(rf"\s(?:{names})[=\s]*([0-9]{{1,9}})\b", options)
    return int(match[1]) if match else None
