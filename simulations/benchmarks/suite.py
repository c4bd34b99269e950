"""Every benchmark, by name."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from simulations.benchmarks import estimating, packing, scheduling, shared_gpus, simulating
from simulations.benchmarks.figures import Figure
from simulations.benchmarks.workbench import Workbench

SCRIPTS = ("instances.py", "bestfit.py", "easy.py")


class Benchmark(NamedTuple):
    run: Callable[[Workbench], Iterator[Figure]]
    data: str = ""
    """What it reads in the data folder."""


SUITE = {
    "place-m": Benchmark(partial(packing.best_fit, name="M", at_least=12)),
    "place-l": Benchmark(partial(packing.best_fit, name="L", at_least=15)),
    "constraints": Benchmark(packing.constrained),
    "aligned": Benchmark(packing.aligned_speed),
    "tightness": Benchmark(packing.tightness),
    "alibaba": Benchmark(packing.alibaba, packing.ALIBABA),
    "shared-gpus": Benchmark(shared_gpus.given_out, shared_gpus.FOLDER),
    "waits": Benchmark(simulating.waits, simulating.GOOGLE),
    "cycle": Benchmark(scheduling.cycle),
    "parked": Benchmark(scheduling.parked),
    "teams": Benchmark(scheduling.teams),
    "gang": Benchmark(scheduling.gang),
    "rebalancer": Benchmark(scheduling.rebalancer),
    "kth": Benchmark(simulating.kth, simulating.KTH),
    "estimates": Benchmark(estimating.kth, simulating.KTH),
    "scale": Benchmark(simulating.scale, simulating.GOOGLE),
}
