"""A Slurm cluster's nodes, as `sinfo -N` lists them: once for each partition."""

import logging
import re
from collections.abc import Iterator
from itertools import islice

from placement.errors import InputError
from placement.model.hosts import Host
from placement.model.resources import Resources
from simulations.traces import cells
from simulations.traces.columns import squeeze
from simulations.traces.sheet import TOTALS
from simulations.traces.tables import first_lines, split_line
from simulations.traces.text import Text
from simulations.traces.trace import PARTITION

_log = logging.getLogger(__name__)

SINFO_COMMAND = "sinfo -N -o '%N|%P|%c|%m|%G|%T'"
_NAMES = {"nodelist", "hostnames"}
_OUT_OF_SERVICE = re.compile(r"down|drain|drng|fail|maint|futu?r|unk|inval|\*", re.IGNORECASE)
"""A `*` marks a node that does not respond. One that is only powered down can be woken."""
_GPUS = re.compile(r"(?:\bgpu|\b7696487)((?::[^:,]+)*)(?:,|$)")
"""Some versions of Slurm print the number that stands for `gpu`."""


def gres_gpus(cell: str) -> int:
    """Of `gpu`, `gpu:2`, `gpu:a100:4(S:0-1)` and lists of such."""
    return sum(cells.count(end) if end.isdigit() else 1 for end in _gpu_counts(cell))


def _gpu_counts(cell: str) -> list[str]:
    """The last part of each kind. A column of fixed width may end within the brackets."""
    return [kind.rpartition(":")[2] for kind in _GPUS.findall(re.sub(r"\([^()]*\)?", "", cell))]


def read_sinfo(text: Text) -> list[Host] | None:
    """None if the text is not sinfo's."""
    for number, line in first_lines(text):
        for delimiter in "|,;\t ":
            header = [*map(squeeze, split_line(line.strip(), delimiter))]
            if {"cpus", "memory"} <= {*header} and _NAMES & {*header} and "host" not in header:
                if "gres" not in header:
                    _log.warning(
                        "%s: no node has gpus without GRES; run %s", text.name, SINFO_COMMAND
                    )
                return _hosts(text, _rows(text, number, delimiter, header))
    return None


def _rows(
    text: Text, above: int, delimiter: str, header: list[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    for number, line in islice(enumerate(text.lines(), 1), above, None):
        row = [cell.strip() for cell in split_line(line.strip(), delimiter)]
        if not "".join(row).strip("-") or row[0].startswith(("#", "`")):
            continue
        if len(row) < len(header) or (any(row[len(header) :]) and header[-1] != "reason"):
            raise text.error(number, f"the row has {len(row)} fields, not {len(header)}")
        if [*map(squeeze, row)] != header:
            yield number, dict(zip(header, row, strict=False))


def _hosts(text: Text, rows: Iterator[tuple[int, dict[str, str]]]) -> list[Host]:
    hosts: dict[str, Host] = {}
    down = set()
    for line, row in rows:
        try:
            host = _host(row)
        except InputError as error:
            raise text.error(line, error) from None
        known = hosts.get(host.name, host)
        if known.resources != host.resources:
            raise text.error(line, f"{host.name} has another size above; run {SINFO_COMMAND}")
        if _OUT_OF_SERVICE.search(re.sub(r"(?i)power\w+", "", row.get("state", ""))):
            down.add(host.name)
        attributes = dict.fromkeys(known.attributes + host.attributes)
        hosts[host.name] = host._replace(attributes=tuple(attributes))
    if down:
        _log.warning("%s: nodes that are down or drained left out: %d", text.name, len(down))
    return [host for name, host in hosts.items() if name not in down]


def _host(row: dict[str, str]) -> Host:
    name = cells.label(row.get("hostnames") or row.get("nodelist", ""))
    if not name or "[" in name or "," in name or name.lower() in TOTALS:
        raise InputError(f"expected one node in each row; run {SINFO_COMMAND}")
    cpus, memory = cells.plain_count(row["cpus"]), cells.plain_count(row["memory"])
    gres = row.get("gres", "")
    if not all(map(str.isdigit, _gpu_counts(gres))):
        raise InputError(f"GRES is cut short before the number of gpus; run {SINFO_COMMAND}")
    size = Resources.of(cpus, memory, gpus=gres_gpus(gres))
    partition = cells.label(row.get("partition", "")).removesuffix("*")
    return Host(name, size, ((PARTITION, partition),) if partition else ())
