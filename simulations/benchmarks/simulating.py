"""How fast `offerpack simulate` is, and how it grows. Each time is of the whole process."""

import csv
import gzip
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean

from simulations.benchmarks.figures import BenchmarkError, Figure, time_ratio
from simulations.benchmarks.workbench import Finished, Workbench
from simulations.traces.hosts import read_hosts

KTH, _KTH_PROCESSORS = "swf/KTH-SP2-filtered.swf.gz", 100
GOOGLE = "google-2011"
_COPIES = 10
_HOST_ORDERS = 5


def kth(bench: Workbench) -> Iterator[Figure]:
    log = bench.data / KTH
    default = partial(_seconds, bench.command, "simulate", log, "--instant")
    timers = [default, partial(default, "--set=policy=easy", "--set=ranking=fifo")]
    if bench.baselines:
        timers.append(partial(_seconds, bench.script, "easy.py", log, _KTH_PROCESSORS))
    by_default, easy, *bare_loop = bench.medians(*timers)
    yield time_ratio("simulate the KTH log by default, over easy", by_default, easy, 2)
    for theirs in bare_loop:
        yield time_ratio("simulate the KTH log under easy, over easy.py", easy, theirs, 12)


def scale(bench: Workbench) -> Iterator[Figure]:
    jobs, hosts = bench.data / GOOGLE / "jobs.csv.gz", bench.data / GOOGLE / "hosts.csv"
    more_jobs, more_hosts = (_multiplied(path, bench.scratch) for path in (jobs, hosts))
    bench.command("place", "--hosts", hosts, "--jobs", jobs)  # Fills the kernel's cache.
    small = bench.command("simulate", jobs, "--hosts", hosts)
    large = bench.command("simulate", more_jobs, "--hosts", more_hosts)
    if large.output["finished"] != _COPIES * small.output["finished"]:
        raise BenchmarkError(f"the larger trace finished only {large.output['finished']:,} jobs")
    what = f"{_COPIES} times the Google trace, over the trace itself"
    yield time_ratio(f"{what}: time", large.seconds, small.seconds, 13)
    detail = f"{large.megabytes:,.0f} MB against {small.megabytes:,.0f} MB"
    yield Figure(f"{what}: memory", large.megabytes / small.megabytes, "at most", 10, "x", detail)


def waits(bench: Workbench) -> Iterator[Figure]:
    """Ties go to the first host, and one choice changes all that follow, so one run is luck."""
    header, *rows = (bench.data / GOOGLE / "hosts.csv").read_text().splitlines()
    orders = [bench.scratch / f"hosts-{seed}.csv" for seed in range(_HOST_ORDERS)]
    for seed, hosts in enumerate(orders):
        hosts.write_text("\n".join([header, *rows, ""]))
        Random(seed).shuffle(rows)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = [
            pool.map(partial(_waits_by_size, bench, fitness), orders)
            for fitness in ("aligned", "best-fit")
        ]
        ours, theirs = map(list, runs)
    for jobs, part in (("all jobs", 1), ("the biggest 10%", 10), ("the biggest 1%", 100)):
        means = [[fmean(run[: len(run) // part]) for run in side] for side in (ours, theirs)]
        spread = " against ".join(f"{min(side):,.1f} to {max(side):,.1f} s" for side in means)
        what = f"mean wait of {jobs} of the Google trace, aligned over best fit"
        yield time_ratio(what, fmean(means[0]), fmean(means[1]), 1, f"by host order, {spread}")


def _seconds(run: Callable[..., Finished], *arguments: object) -> float:
    return run(*arguments).seconds


def _waits_by_size(bench: Workbench, fitness: str, hosts: Path) -> list[float]:
    """Biggest first, by the larger of a job's shares of the largest host."""
    jobs, out = bench.data / GOOGLE / "jobs.csv.gz", bench.scratch / f"{fitness}-{hosts.stem}"
    bench.command("simulate", jobs, "--hosts", hosts, f"--set=fitness={fitness}", "--out", out)
    largest = max(host.resources for host in read_hosts(hosts))
    with (out / "attempts.csv").open(newline="") as file:
        finished = [row for row in csv.DictReader(file) if row["outcome"] == "finished"]
    finished.sort(
        key=lambda row: -max(float(row["cpus"]) / largest.cpus, float(row["mem"]) / largest.mem)
    )
    return [float(row["start"]) - float(row["submit"]) for row in finished]


def _multiplied(source: Path, folder: Path) -> Path:
    """Each row several times over, under new names. The name is the first column."""
    target = folder / source.name.removesuffix(".gz")
    opener = gzip.open if source.suffix == ".gz" else open
    with opener(source, "rt") as lines, target.open("w", newline="") as file:
        rows, writer = csv.reader(lines), csv.writer(file)
        writer.writerow(next(rows))
        writer.writerows((f"{name}-{n}", *rest) for name, *rest in rows for n in range(_COPIES))
    return target
