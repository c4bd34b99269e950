"""How fast the engine is at scale."""

from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from multiprocessing import get_context
from typing import TypeVar

from simulations.benchmarks import scenes
from simulations.benchmarks.figures import BenchmarkError, Figure, duration, time_ratio
from simulations.benchmarks.workbench import Workbench

Result = TypeVar("Result")

_OVER_YARDSTICK = "over exhaustive best fit on L"


def cycle(bench: Workbench) -> Iterator[Figure]:
    instance = bench.instance("L")
    [short] = _apart(scenes.time_cycles, instance, 10_000, 0)
    [long] = _apart(scenes.time_cycles, instance, 1_000_000, 0)
    what, yardstick = "a cycle with 50,000 hosts and 1,000,000 waiting", _yardstick(bench)
    what += ", with 1,000 submissions, starts and ends and their offers"
    yield time_ratio(f"{what}, {_OVER_YARDSTICK}", long.with_events, yardstick, None)
    more = f"the first cycle {duration(long.first)}, the slowest after it {duration(long.slowest)}"
    yield time_ratio(f"the cycle alone, {_OVER_YARDSTICK}", long.seconds, yardstick, 0.1, more)
    yield time_ratio("the same, over the cycle with 10,000 waiting", long.seconds, short.seconds, 2)
    yield Figure("the same, peak memory", long.megabytes, "at most", 2000, "MB")


def parked(bench: Workbench) -> Iterator[Figure]:
    without, beside = _apart(scenes.time_cycles, bench.instance("M"), 10_000, 0, 10_000)
    more = f"with its events {duration(beside.with_events)} against {duration(without.with_events)}"
    what = "a cycle beside 10,000 parked jobs, over one with none"
    yield time_ratio(what, beside.seconds, without.seconds, 1.2, more)


def teams(bench: Workbench) -> Iterator[Figure]:
    without, within = _apart(scenes.time_teams, bench.instance("M"), 10_000, 0, 100)
    more = f"with its events {duration(within.with_events)} against {duration(without.with_events)}"
    what = "a cycle with 1,000 users in 100 teams, over one with no teams"
    yield time_ratio(what, within.seconds, without.seconds, 2, more)


def gang(bench: Workbench) -> Iterator[Figure]:
    for kind, unique in (("", False), (", one member a host,", True)):
        whole, singly = _apart(scenes.time_gang, bench.instance("M"), 1000, unique)
        what = f"a gang of 1,000 on 5,000 hosts{kind} over 1,000 single jobs"
        yield time_ratio(what, whole, singly, 3)


def rebalancer(bench: Workbench) -> Iterator[Figure]:
    seconds, victims = _apart(scenes.time_rebalancer, 10_000)
    what = f"a pass over 100,000 tasks on 10,000 hosts, {_OVER_YARDSTICK}"
    yield time_ratio(what, seconds, _yardstick(bench), 1, f"{victims} victims")


def _yardstick(bench: Workbench) -> float:
    return bench.medians(lambda: bench.bestfit(bench.instance("L"))["seconds"])[0]


def _apart(scene: Callable[..., Result], *arguments: object) -> Result:
    """In a fresh process, whose memory is the scene's alone."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        try:
            return pool.submit(scene, *arguments).result()
        except BrokenExecutor:
            raise BenchmarkError("the engine's process died, perhaps for lack of memory") from None
