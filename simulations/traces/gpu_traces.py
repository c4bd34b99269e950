"""Public gpu traces whose columns need more than another heading, rewritten as our own."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from placement.errors import InputError
from simulations.traces import cells
from simulations.traces.columns import squeeze
from simulations.traces.tables import Rows
from simulations.traces.text import Text

Row = dict[str, str]

_TIMES = ("creationtime", "scheduledtime", "deletiontime")
_REQUESTS = {"cpurequest": "cpus", "gpurequest": "gpus", "memoryrequest": "mem (GB)"}


def in_our_columns(text: Text, batches: Iterable[Rows]) -> Iterator[Rows]:
    """Alibaba's pods and nodes of 2023, and its instances of 2025. Any other table stays."""
    for rows in batches:
        header = list(map(squeeze, rows.header))
        if {"name", "cpumilli", "numgpu", "gpumilli"}.issubset(header):
            rows = _rewritten(text, rows, header, _pod)
        elif {"sn", "cpumilli"}.issubset(header):
            rows = _rewritten(text, rows, header, _node)
        elif {"instancesn", "appname", *_REQUESTS, *_TIMES}.issubset(header):
            rows = _rewritten(text, rows, header, _instance)
        yield rows


def _rewritten(text: Text, rows: Rows, header: list[str], rewrite: Callable[[Row], Row]) -> Rows:
    ours = []
    for line, row in zip(rows.lines, rows.cells, strict=True):
        try:
            ours.append(rewrite(dict(zip(header, map(str.strip, row), strict=True))))
        except InputError as error:
            raise text.error(line, error) from None
    names = list(rewrite(dict.fromkeys(header, "0")))
    return rows._replace(header=names, cells=[list(row.values()) for row in ours])


def _pod(pod: Row) -> Row:
    """It runs on any of the models that it names."""
    gpus, models = _number(pod, "numgpu"), pod.get("gpuspec", "").replace("|", ",")
    row = {
        "job": pod["name"],
        **_size(pod),
        "gpus": repr(_number(pod, "gpumilli") / 1000 if gpus == 1 else gpus),
        "constraints": models and f"model in {models}",
    }
    return row | _times(pod) if pod.keys() >= {*_TIMES} else row


def _instance(instance: Row) -> Row:
    sizes = {ours: instance[theirs] for theirs, ours in _REQUESTS.items()}
    return {"job": instance["instancesn"], "user": instance["appname"], **sizes, **_times(instance)}


def _times(row: Row) -> Row:
    """It runs from being scheduled until being deleted. Either may lie outside the trace."""
    if any(row[name].lower() in ("", "nan") for name in _TIMES):
        return {"submit": "0", "runtime": ""}
    runtime = _number(row, "deletiontime") - _number(row, "scheduledtime")
    return {"submit": row["creationtime"], "runtime": repr(runtime)}


def _node(node: Row) -> Row:
    rest = {
        name: cell for name, cell in node.items() if name not in ("sn", "cpumilli", "memorymib")
    }
    return {"host": node["sn"], **_size(node), **rest}


def _size(row: Row) -> Row:
    memory = {"mem": row["memorymib"]} if "memorymib" in row else {}
    return {"cpus": repr(_number(row, "cpumilli") / 1000), **memory}


def _number(row: Mapping[str, str], name: str) -> float:
    try:
        return cells.plain_count(row[name])
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
