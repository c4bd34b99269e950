"""Reads a file of hosts in any format that we know, telling which from its content."""

import logging
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path

import yaml

from placement.errors import InputError
from placement.model.devices import counting_devices, with_devices
from placement.model.hosts import Host
from placement.wire.kubernetes.nodes import is_node_document, read_nodes
from placement.wire.mesos.agents import read_agents
from simulations.traces import cells
from simulations.traces.columns import RESOURCE_COLUMNS, Column
from simulations.traces.cook import cook_host, is_cook_host
from simulations.traces.foreign import naming_foreign_formats
from simulations.traces.gpu_traces import in_our_columns
from simulations.traces.json_values import JsonObject, is_json, json_objects, rewritten
from simulations.traces.server import is_server_host, server_hosts
from simulations.traces.sheet import Sheet
from simulations.traces.sinfo import read_sinfo
from simulations.traces.tables import Rows, delimited_rows, json_rows
from simulations.traces.text import Text, open_text
from simulations.traces.trace import PARTITION, UniqueNames

_log = logging.getLogger(__name__)

_MAX_DOCUMENT = 128 << 20
"""Room for Mesos's /slaves with 50,000 agents."""
_EXPECTED = (
    "a header with host, cpus and mem, or a list from Mesos, kubectl, sinfo, Cook or offerpack"
)
_KUBECTL_YAML = re.compile(r"^apiVersion: ", re.MULTILINE)
_MAX_DEPTH = 100
_REMEDY = "write it as CSV with host, cpus and mem"


def _port_count(cell: str) -> int:
    """A count, or ranges as Mesos writes them: `[31000-32000]`."""
    if not re.fullmatch(r"\[?(\d{1,5}-\d{1,5}\b[,; ]*){1,100}\]?", cell):
        return cells.count(cell)
    ranges = [range(int(begin), int(end) + 1) for begin, end in re.findall(r"(\d+)-(\d+)", cell)]
    if not all(ranges):
        raise InputError("a range ends before it begins")
    return len(set(chain.from_iterable(ranges)))


HOST_COLUMNS = (
    Column("host", required=True, aliases=("hostname",)),
    *(
        replace(column, parse=_port_count) if column.name == "ports" else column
        for column in RESOURCE_COLUMNS
    ),
    Column("pool", default=""),
)


def are_partitioned(hosts: Iterable[Host]) -> bool:
    return any(host.values(PARTITION) for host in hosts)


def read_hosts(source: str | Path) -> list[Host]:
    """Read a path, or standard input for `-`. Raises InputError, which names the line."""
    with open_text(source) as text, naming_foreign_formats(text, _REMEDY):
        if is_json(text):
            hosts = _read_json(text)
        elif _KUBECTL_YAML.search(text.head):
            hosts = _read_kubernetes(text, _yaml_documents(text))
        elif (nodes := read_sinfo(text)) is not None:
            hosts = nodes
        else:
            batches = in_our_columns(text, delimited_rows(text, HOST_COLUMNS, _EXPECTED))
            hosts = _read_table(text, batches)
    if not hosts:
        raise InputError(f"{text.name}: it has no hosts")
    return hosts


def _read_json(text: Text) -> list[Host]:
    rest = json_objects(text, _MAX_DOCUMENT)
    first = next(rest, None)
    if first is None:
        return []
    if "slaves" in first[1]:
        if second := next(rest, None):
            raise text.error(second[0], "there is more after the master's answer")
        return _read_mesos(text, first[1])
    if is_node_document(first[1]):
        return _read_kubernetes(text, [first[1], *(document for _, document in rest)])
    objects: Iterable[tuple[int, JsonObject]] = chain([first], rest)
    if is_server_host(first[1]):
        return server_hosts(text, objects)
    if is_cook_host(first[1]):
        objects = rewritten(text, objects, cook_host)
    return _read_table(text, json_rows(text, objects))


def _yaml_documents(text: Text) -> list[JsonObject]:
    content = ""
    for piece in text.pieces:
        content += piece
        if len(content) > _MAX_DOCUMENT:
            raise InputError(f"{text.name}: it is over {_MAX_DOCUMENT >> 20} MB")
    try:
        depth = 0
        for event in yaml.parse(content, yaml.CSafeLoader):  # Either would exhaust the loader.
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_DEPTH or isinstance(event, yaml.AliasEvent):
                raise InputError(f"{text.name}: bad YAML: too deep, or it has an alias")
        documents = [*filter(None, yaml.load_all(content, yaml.CSafeLoader))]
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        raise text.error(line + 1, f"bad YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError):
        raise InputError(f"{text.name}: bad YAML: a character or value cannot be read") from None
    if not all(isinstance(one, dict) and is_node_document(one) for one in documents):
        raise InputError(f"{text.name}: expected the output of kubectl get nodes -o yaml")
    return documents


def _read_mesos(text: Text, document: JsonObject) -> list[Host]:
    try:
        agents = read_agents(document)
    except InputError as error:
        raise InputError(f"{text.name}: {error}") from None
    if agents.problems:
        raise InputError(f"{text.name}: {agents.problems[0]}")
    if agents.inactive:
        _log.warning("%s: inactive agents left out: %d", text.name, len(agents.inactive))
    unique = UniqueNames()
    return [
        host._replace(name=unique(host.name), resources=with_devices(host.resources))
        for host in agents.hosts.values()
    ]


def _read_kubernetes(text: Text, documents: list[JsonObject]) -> list[Host]:
    try:
        lists = [*map(read_nodes, documents)]
    except InputError as error:
        raise InputError(f"{text.name}: {error}") from None
    if closed := sum(len(each.closed) for each in lists):
        _log.warning("%s: cordoned or unready nodes left out: %d", text.name, closed)
    if tainted := sum(len(each.tainted) for each in lists):
        _log.warning("%s: nodes used in spite of their taints: %d", text.name, tainted)
    unique = UniqueNames()
    return [host._replace(name=unique(host.name)) for each in lists for host in each.hosts]


def _read_table(text: Text, batches: Iterable[Rows]) -> list[Host]:
    hosts: list[Host] = []
    sheet = Sheet(text, HOST_COLUMNS)
    for rows in batches:
        sheet.load(rows)
        sheet.require(("host", "cpus", "mem"))
        doubts = dict.fromkeys(sheet.unread_gpus(), "gpus") | sheet.misspellings()
        for heading, name in () if hosts else doubts.items():
            _log.warning(
                "%s: %r is read as an attribute; did you mean %s?", text.name, heading, name
            )
        names, sizes = sheet.keys("host"), map(counting_devices, sheet.resources())
        # Constraints match letter case, so `Rack` is also known as `rack`.
        columns = {"pool": sheet.values("pool")} | {
            spelling: values
            for heading, values in sheet.others.items()
            for spelling in (heading.lower(), heading)
        }
        attributes = (
            tuple((name, value) for name, value in zip(columns, values, strict=True) if value)
            for values in zip(*columns.values(), strict=True)
        )
        hosts += map(Host, names, sizes, attributes)
    return hosts
