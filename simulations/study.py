"""One trace under several scenarios, each on a core of its own."""

import gc
import json
import os
import signal
from collections.abc import Callable, MutableSequence, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from placement.model.hosts import Host
from placement.model.phrases import counted
from placement.settings import Settings
from simulations.capacity.search import Rerun, advise
from simulations.cluster.replay import OfferTrace
from simulations.garbage import collector_paused
from simulations.results.advice import Advice
from simulations.results.files import write_files
from simulations.results.run import Run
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
    hosts: int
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
    capacity: Literal["quick", "full", "none"] = "quick"
    target_wait: float = 300
    tell: Callable[[str], None] | None = None
    """Hears of each run of a full search for capacity, which may take long."""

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
        label, hosts, settings, simulation = scenario = self.scenarios[index]
        play = partial(
            simulate,
            settings=settings,
            simulation=simulation,
            seed=self.seed,
            instant=self.instant,
            ask_extender=self.ask_extender,
        )
        with collector_paused():
            run = play(self.trace, hosts, progress=progress)
            summary = replace(summarise(run), capacity=self._advice(run, scenario, play))
            if not self.out:
                return Outcome(label, summary, len(run.hosts), run.warnings, None)
            from simulations.report.digest import digest

            folder = self.out if len(self.scenarios) == 1 else self.out / _folder(index, label)
            folder.mkdir(exist_ok=True)
            write_files(folder, run, summary)
            return Outcome(
                label, summary, len(run.hosts), run.warnings, digest(label, run, summary)
            )

    def _advice(self, run: Run, scenario: Scenario, play: Rerun) -> tuple[Advice, ...]:
        full = self.capacity == "full"

        def rerun(trace: Trace, hosts: Sequence[Host]) -> Run:
            gc.collect(0)  # An engine is full of cycles, and the collector is off.
            if full and self.tell:
                self.tell(f"capacity: trying {scenario.label} on {counted(len(hosts), 'host')}")
            return play(trace, hosts)

        if self.capacity == "none":
            return ()
        # A recording fixes the cluster, and extenders would be asked about hosts that do not exist.
        fixed = isinstance(scenario.hosts, OfferTrace) or (scenario.settings.extenders and not full)
        return tuple(advise(run, self.target_wait, None if fixed else rerun, full=full))


def _folder(index: int, label: str) -> str:
    plain = "".join(letter if letter.isalnum() or letter in ".=+-" else "_" for letter in label)
    return f"{index + 1}-{plain[:60]}"


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _play_in_parallel(study: Study, progress: Callable[[int], None], workers: int) -> list[Outcome]:
    import multiprocessing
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
