"""Runs offerpack as a process, the way a user would, and its yardsticks beside it."""

import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from simulations.benchmarks import exhaustive
from simulations.benchmarks.figures import BenchmarkError
from simulations.benchmarks.instances import write_instance

# A process's peak memory starts at its parent's, so a small one stands between.
_METER = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", time.perf_counter() - began, usage.ru_maxrss, end="")
sys.exit(status != 0)
"""


class Finished(NamedTuple):
    output: dict[str, Any]
    seconds: float
    """Of the whole process."""
    megabytes: float


@dataclass(frozen=True, slots=True)
class Workbench:
    offerpack: Sequence[str]
    """The command that starts it."""
    baselines: Path | None
    """Programs that take the place of our own instances and exhaustive best fit."""
    data: Path
    scratch: Path
    repeats: int
    seeds: int

    def instance(self, name: str, seed: int = 1) -> Path:
        """A folder with `hosts.csv` and `jobs.csv`."""
        folder = self.scratch / f"seed-{seed}" / name
        if not folder.exists():
            if self.baselines:
                self.script("instances.py", folder.parent, seed)
            else:
                write_instance(folder, name, seed)
        return folder

    def script(self, name: str, *arguments: object) -> Finished:
        assert self.baselines
        return _run(name, [sys.executable, self.baselines / name, *arguments])

    def command(self, name: str, *arguments: object) -> Finished:
        return _run(f"offerpack {name}", [*self.offerpack, name, *arguments, "--json"])

    def place(self, instance: Path, fitness: str, *more: object) -> dict[str, Any]:
        files = ("--hosts", instance / "hosts.csv", "--jobs", instance / "jobs.csv")
        return self.command("place", *files, "--fitness", fitness, *more).output

    def bestfit(self, instance: Path, *out: Path) -> dict[str, Any]:
        if self.baselines:
            return self.script("bestfit.py", instance, *out).output
        return exhaustive.best_fit(instance, *out)

    def medians(self, *timers: Callable[[], float]) -> list[float]:
        """They take turns, so that a slow spell of the machine falls on all of them."""
        rounds = [[timer() for timer in timers] for _ in range(self.repeats)]
        return [median(times) for times in zip(*rounds, strict=True)]


def peak_megabytes(most_resident: int) -> float:
    """From `ru_maxrss`, whose unit depends on the system."""
    return most_resident / (2**20 if sys.platform == "darwin" else 2**10)


def _run(name: str, command: Sequence[object]) -> Finished:
    done = subprocess.run(
        [sys.executable, "-S", "-c", _METER, *map(str, command)], capture_output=True, text=True
    )
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise BenchmarkError(f"{name} failed: {last_line or 'it gave no reason'}")
    text, _, readings = done.stdout.rpartition("\n")
    seconds, most_resident = readings.split()
    printed = json.loads(text) if text.startswith("{") else {}
    return Finished(printed, float(seconds), peak_megabytes(int(most_resident)))
