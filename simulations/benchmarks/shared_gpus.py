"""The benchmark of FGD (Weng et al., USENIX ATC 2023): the share of the gpus that is given out."""

import csv
import gzip
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random
from statistics import fmean

from placement import Constraint, Host, Job, Resources, pack
from placement.model.resources import MILLI
from placement.packing.table import load_kernel
from simulations.benchmarks.figures import BenchmarkError, Figure, duration
from simulations.benchmarks.workbench import Workbench

FOLDER = "alibaba-2023/shared-gpus"

_FGD = {
    "default": 95.39,
    "cpu200": 95.05,
    "gpushare100": 86.90,
    "multigpu30": 96.46,
    "gpuspec33": 94.55,
}
"""By pod list, the percentages that its authors published."""
_DEMAND = 1.3


def given_out(bench: Workbench) -> Iterator[Figure]:
    load_kernel()
    hosts = [*map(_host, _rows(bench.data / FOLDER / "openb_node_list_gpu_node.csv"))]
    for name, published in _FGD.items():
        pods = [*map(_job, _rows(bench.data / FOLDER / f"openb_pod_list_{name}.csv"))]
        ours, best_fit, slowest = [], [], 0.0
        for seed in range(bench.seeds):
            random = Random(seed)
            random.shuffle(hosts)
            jobs = _arrivals(random, pods, sum(host.resources.gpus for host in hosts) * _DEMAND)
            began = time.perf_counter()
            ours.append(100 * pack(hosts, jobs, "aligned").utilization["gpus"])
            slowest = max(slowest, time.perf_counter() - began)
            best_fit.append(100 * pack(hosts, jobs).utilization["gpus"])
        what = f"aligned on {name}: gpus given out, beside FGD's published figure"
        detail = f"best fit {fmean(best_fit):.2f}%; the slowest call took {duration(slowest)}"
        yield Figure(what, fmean(ours), "at least", published, "%", detail)


def _arrivals(random: Random, pods: list[Job], gpus: float) -> list[Job]:
    """The pods in any order, and then random copies, for as long as they ask for at most this."""
    jobs: list[Job] = []
    unseen = random.sample(pods, len(pods))
    while True:
        pod = unseen.pop() if unseen else random.choice(pods)
        gpus -= pod.resources.gpus
        if gpus < 0:
            return jobs
        jobs.append(pod._replace(id=str(len(jobs))))


def _host(node: dict[str, str]) -> Host:
    size = Resources.of(
        int(node["cpu_milli"]) / MILLI, int(node["memory_mib"]), 0, int(node["gpu"])
    )
    return Host(node["sn"], size, (("model", node["model"]),))


def _job(pod: dict[str, str]) -> Job:
    gpus, models = int(pod["num_gpu"]) * int(pod["gpu_milli"]), pod.get("gpu_spec")
    need = Resources(int(pod["cpu_milli"]), int(pod["memory_mib"]) * MILLI, gpus=gpus)
    rules = (Constraint.parse(f"model in {models.replace('|', ',')}"),) if models else ()
    return Job("", need, constraints=rules)


def _rows(path: Path) -> list[dict[str, str]]:
    """From the file as published, or gzipped."""
    try:
        with path.open() if path.exists() else gzip.open(f"{path}.gz", "rt") as file:
            return [*csv.DictReader(file)]
    except OSError as error:
        raise BenchmarkError(f"{path}: {error.strerror or error}") from None
