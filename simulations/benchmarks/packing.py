"""How fast and how tightly `offerpack place` packs."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

from simulations.benchmarks.figures import Figure, duration, time_ratio
from simulations.benchmarks.workbench import Workbench

ALIBABA = "alibaba-2023"

_ZONES, _RACKS, _GENERATIONS = "abc", 60, 4
_TIGHTNESS_TARGETS = {"P1": 87, "P2": 97}


def best_fit(bench: Workbench, name: str, at_least: float) -> Iterator[Figure]:
    instance = bench.instance(name)
    ours, theirs = bench.scratch / "ours.csv", bench.scratch / "theirs.csv"
    bench.place(instance, "best-fit", "--out", ours)
    bench.bestfit(instance, theirs)
    yield _speed_up(bench, name, "best-fit", at_least)
    differing = sum(a != b for a, b in zip(_read(ours), _read(theirs), strict=True))
    yield Figure(f"jobs of {name} placed otherwise than exhaustively", differing, "at most", 0)


def aligned_speed(bench: Workbench) -> Iterator[Figure]:
    yield _speed_up(bench, "M", "aligned", 4)


def constrained(bench: Workbench) -> Iterator[Figure]:
    plain, demanding = bench.instance("M"), bench.scratch / "constrained"
    demanding.mkdir(exist_ok=True)
    random = Random(1)
    hosts, jobs = _read(plain / "hosts.csv"), _read(plain / "jobs.csv")
    _write(demanding / "hosts.csv", [host | _equipment(random) for host in hosts])
    _write(demanding / "jobs.csv", [job | _demands(random, n % 2) for n, job in enumerate(jobs)])
    placed = bench.place(demanding, "best-fit")["placed"]
    ours, yardstick = bench.medians(
        lambda: bench.place(demanding, "best-fit")["seconds"],
        lambda: bench.place(plain, "best-fit")["seconds"],
    )
    what = "M with gpus, disk, ports and constraints, over plain M"
    yield time_ratio(what, ours, yardstick, 3, f"{placed:,} placed")


def tightness(bench: Workbench) -> Iterator[Figure]:
    seeds = range(1, bench.seeds + 1)
    for name, target in _TIGHTNESS_TARGETS.items():
        instances = [bench.instance(name, seed) for seed in seeds]
        fills, hosts = zip(*(_packed(bench, each, "aligned") for each in instances), strict=True)
        best_fills, best_hosts = zip(
            *(_packed(bench, each, "best-fit") for each in instances), strict=True
        )
        yield Figure(
            f"aligned on synthetic {name}: the lower of cpus and memory placed, at worst",
            min(fills),
            "at least",
            target,
            "%",
            f"up to {max(fills):.1f}%; best fit {min(best_fills):.1f} to {max(best_fills):.1f}%",
        )
        ours, theirs = max(zip(hosts, best_hosts, strict=True), key=lambda two: two[0] / two[1])
        what = f"aligned on synthetic {name}: hosts for half of the queue, over best fit's"
        yield Figure(what, ours / theirs, "at most", 1, "x", f"{ours} against {theirs} at worst")


def alibaba(bench: Workbench) -> Iterator[Figure]:
    ours, theirs = bench.place(bench.data / ALIBABA, "aligned"), bench.bestfit(bench.data / ALIBABA)
    detail = f"on {ours['hosts_used']:,} hosts against {theirs['hosts_used']:,}"
    yield Figure("aligned: jobs placed", ours["placed"], "at least", theirs["placed"], "", detail)
    for resource, share in theirs["utilization"].items():
        value = 100 * ours["utilization"][resource]
        yield Figure(f"aligned: {resource} placed", value, "at least", 100 * share, "%")


def _speed_up(bench: Workbench, name: str, fitness: str, at_least: float) -> Figure:
    instance = bench.instance(name)
    ours, theirs = bench.medians(
        lambda: bench.place(instance, fitness)["seconds"],
        lambda: bench.bestfit(instance)["seconds"],
    )
    what = f"{fitness} on {name}, times as fast as exhaustive best fit"
    detail = f"{duration(ours)} against {duration(theirs)}"
    return Figure(what, theirs / ours, "at least", at_least, "x", detail)


def _packed(bench: Workbench, instance: Path, fitness: str) -> tuple[float, int]:
    """The lower of cpus and memory placed, in percent, and the hosts of the queue's first half."""
    out = bench.scratch / "ours.csv"
    used = bench.place(instance, fitness, "--out", out)["utilization"]
    hosts = [row["host"] for row in _read(out)]
    return 100 * min(used["cpus"], used["mem"]), len(set(hosts[: len(hosts) // 2]) - {""})


def _equipment(random: Random) -> dict[str, object]:
    rack = random.randrange(_RACKS)
    return {
        "gpus": random.choice((0, 0, 0, 4, 8)),
        "disk": random.randint(20_000, 500_000),
        "ports": random.randint(10, 1000),
        "zone": _ZONES[rack % len(_ZONES)],
        "rack": f"r{rack}",
        "generation": random.randint(1, _GENERATIONS),
    }


def _demands(random: Random, demanding: int) -> dict[str, object]:
    """The constraints allow anything from one rack in sixty to two zones in three."""
    if not demanding:
        return {"disk": 0, "ports": 0, "constraints": ""}
    zone, generation = random.choice(_ZONES), random.randint(2, _GENERATIONS)
    rack = random.randrange(_RACKS)
    return {
        "gpus": random.choice((0, 0, 1, 1, 2)),
        "disk": random.randint(1000, 50_000),
        "ports": random.randint(1, 4),
        "constraints": random.choice(
            (
                f"zone={zone}",
                f"zone!={zone}",
                f"generation>={generation}",
                f"zone={zone};generation>={generation}",
                f"rack~r*{rack % 10}",
                f"rack=r{rack}",
            )
        ),
    }


def _read(path: Path) -> list[dict[str, object]]:
    with path.open(newline="") as file:
        return [*map(dict, csv.DictReader(file))]


def _write(path: Path, rows: Sequence[dict[str, object]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
