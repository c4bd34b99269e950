"""One trace under several scenarios, each on a core of its own."""

import json
import multiprocessing
import os
import signal
from collections import Counter
from collections.abc import Callable, MutableSequence, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from placement.errors import InputError
from placement.model.hosts import Host
from placement.settings import Settings
from simulations.cluster.replay import OfferTrace
from simulations.garbage import collector_paused
from simulations.results.files import write_files
from simulations.results.summary import Summary, summarise
from simulations.settings import SimulationSettings
from simulations.shell import AskExtender
from simulations.simulate import simulate
from simulations.traces.trace import Trace

if TYPE_CHECKING:
    from simulations.report.digest import Digest

_POLL_SECONDS = 0.2


class Scenario(NamedTuple):
    label: str
    hosts: Sequence[Host] | OfferTrace
    settings: Settings
    simulation: SimulationSettings


class Outcome(NamedTuple):
    label: str
    summary: Summary
    warnings: Sequence[str]
    digest: "Digest | None"
    """What the report shows, if one is to be written."""

    def as_json(self) -> dict[str, Any]:
        return {"label": self.label, **asdict(self.summary)}


@dataclass(frozen=True)
class Study:
    trace: Trace
    scenarios: Sequence[Scenario]
    seed: int = 0
    instant: bool = False
    ask_extender: AskExtender | None = None
    out: Path | None = None
    """Gets the report, and each run's files: in a folder of their own if there are several."""

    def run(self, progress: Callable[[int], None], workers: int | None = None) -> list[Outcome]:
        """`progress` is told how many jobs have ended, over all scenarios."""
        if len(self.scenarios) == 1:
            outcomes = [self.play(0, progress)]
        else:
            outcomes = _play_in_parallel(self, progress, workers or _cores())
            if self.out:
                table = json.dumps([outcome.as_json() for outcome in outcomes], indent=2)
                (self.out / "comparison.json").write_text(f"{table}\n")
        if self.out:
            from simulations.report.page import write_report

            digests = [outcome.digest for outcome in outcomes if outcome.digest]
            write_report(self.out / "report.html", self.trace, digests)
        return outcomes

    def play(self, index: int, progress: Callable[[int], None]) -> Outcome:
        label, hosts, settings, simulation = self.scenarios[index]
        with collector_paused():
            run = simulate(
                self.trace,
                hosts,
                settings,
                simulation=simulation,
                seed=self.seed,
                instant=self.instant,
                ask_extender=self.ask_extender,
                progress=progress,
            )
            summary = summarise(run)
            if not self.out:
                return Outcome(label, summary, run.warnings, None)
            from simulations.report.digest import digest

            folder = self.out if len(self.scenarios) == 1 else self.out / _folder(index, label)
            folder.mkdir(exist_ok=True)
            write_files(folder, run, summary)
            return Outcome(label, summary, run.warnings, digest(label, run, summary))


def resized(hosts: Sequence[Host], more: int, like: str | None) -> list[Host]:
    """With more hosts, or fewer, of the named host's size or else of the commonest."""
    if like is None:
        [(size, _)] = Counter(host.resources for host in hosts).most_common(1)
        model = next(host for host in hosts if host.resources == size)
    elif not (named := [host for host in hosts if host.name == like]):
        raise InputError(f"--like: there is no host named {like}")
    else:
        model = named[0]
    if more >= 0:
        return [*hosts, *(model._replace(name=f"{model.name}+{n + 1}") for n in range(more))]
    alike = [host.name for host in hosts if host.resources == model.resources]
    if -more > len(alike) or -more == len(hosts):
        raise InputError(
            f"--add-hosts: cannot take away {-more}: {len(alike)} of {len(hosts)} hosts are like "
            f"{model.name}, and one host must remain"
        )
    gone = set(alike[more:])
    return [host for host in hosts if host.name not in gone]


def _folder(index: int, label: str) -> str:
    plain = "".join(letter if letter.isalnum() or letter in ".=+-" else "_" for letter in label)
    return f"{index + 1}-{plain[:60]}"


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _play_in_parallel(study: Study, progress: Callable[[int], None], workers: int) -> list[Outcome]:
    from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait

    count = len(study.scenarios)
    ended = multiprocessing.RawArray("q", count)
    with ProcessPoolExecutor(min(workers, count), None, _Worker.start, (study, ended)) as pool:
        futures = [pool.submit(_Worker.play, index) for index in range(count)]
        try:
            while (state := wait(futures, _POLL_SECONDS, FIRST_EXCEPTION)).not_done:
                for future in state.done:
                    future.result()
                progress(sum(ended))
            return [future.result() for future in futures]
        finally:
            pool.shutdown(cancel_futures=True)


class _Worker:
    """A worker process's copy of the study, which it gets once and not with every scenario."""

    study: Study
    ended: MutableSequence[int]

    @classmethod
    def start(cls, study: Study, ended: Any) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Stop at Ctrl-C, without a traceback.
        cls.study, cls.ended = study, ended

    @classmethod
    def play(cls, index: int) -> Outcome:
        return cls.study.play(index, lambda jobs: cls.ended.__setitem__(index, jobs))
