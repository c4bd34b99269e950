"""One trace under several scenarios, each on a core of its own."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from placement.model.hosts import Host
from placement.model.phrases import listed
from placement.settings import Settings
from simulations.capacity.search import Search, advise
from simulations.cluster.replay import OfferTrace
from simulations.garbage import collector_paused
from simulations.results.files import write_files
from simulations.results.run import Run
from simulations.results.summary import Summary, summarise
from simulations.settings import SimulationSettings
from simulations.shell import AskExtender
from simulations.simulate import simulate
from simulations.traces.trace import Trace
from simulations.workers import Progress, cores, in_parallel

if TYPE_CHECKING:
    from simulations.report.digest import Digest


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


def _unmetered(jobs: int, stage: str) -> Progress:
    return lambda ended: None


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
    workers: int | None = None
    meter: Callable[[int, str], Progress] = _unmetered
    """Hears how many jobs each stage of the work will simulate, and of a further stage why."""

    def run(self) -> list[Outcome]:
        count = len(self.scenarios)
        progress = self.meter(count * len(self.trace.jobs), "")
        outcomes = in_parallel(self.play, range(count), progress, self.workers or cores())
        if self.out and count > 1:
            table = json.dumps([outcome.as_json() for outcome in outcomes], indent=2)
            (self.out / "comparison.json").write_text(f"{table}\n")
        if self.out:
            from simulations.report.page import write_report

            digests = [outcome.digest for outcome in outcomes if outcome.digest]
            write_report(self.out / "report.html", self.trace, digests, self.target_wait)
        return outcomes

    def play(self, index: int, progress: Progress) -> Outcome:
        label, hosts, settings, simulation = self.scenarios[index]
        play = partial(
            simulate,
            self.trace,
            settings=settings,
            simulation=simulation,
            seed=self.seed,
            instant=self.instant,
            ask_extender=self.ask_extender,
        )
        with collector_paused():
            run = play(hosts, progress=progress)
            summary = summarise(run)
            if self.capacity != "none" and run.host_seconds is None:
                search = None if isinstance(hosts, OfferTrace) else self._search(play, label)
                summary = replace(summary, capacity=(*advise(run, self.target_wait, search),))
            if not self.out:
                return Outcome(label, summary, len(run.hosts), run.warnings, None)
            from simulations.report.digest import digest

            folder = self.out if len(self.scenarios) == 1 else self.out / _folder(index, label)
            folder.mkdir(exist_ok=True)
            write_files(folder, run, summary)
            return Outcome(
                label, summary, len(run.hosts), run.warnings, digest(label, run, summary)
            )

    def _search(self, play: Callable[..., Run], label: str) -> Search:
        def announce(sizes: Sequence[int]) -> Progress:
            hosts = listed([f"{size:,}" for size in sizes])
            stage = f"capacity: trying {label} on {hosts} hosts"
            return self.meter(len(sizes) * len(self.trace.jobs), stage)

        workers = max(1, (self.workers or cores()) // len(self.scenarios))
        return Search(play, self.capacity == "full", workers, announce)


def _folder(index: int, label: str) -> str:
    plain = "".join(letter if letter.isalnum() or letter in ".=+-" else "_" for letter in label)
    return f"{index + 1}-{plain[:60]}"
