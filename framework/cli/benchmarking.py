"""`offerpack bench`: speed and packing, each figure beside its baseline and its target."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from framework.cli.printing import json_option, note, print_json, say
from placement.errors import InputError
from placement.model.units import quote

if TYPE_CHECKING:
    from simulations.benchmarks.figures import Figure

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option(
    "--baselines", type=_FOLDER, help="Your own instances.py, bestfit.py and easy.py to run."
)
@click.option("--data", type=_FOLDER, help="Holds the real traces.")
@click.option("--repeats", type=click.IntRange(1), default=5, help="Runs behind each median.")
@click.option(
    "--seeds", type=click.IntRange(1), default=5, help="Instances behind each packing figure."
)
@json_option
def bench(
    names: tuple[str, ...],
    baselines: Path | None,
    data: Path | None,
    repeats: int,
    seeds: int,
    as_json: bool,
) -> None:
    """Measure speed and packing.

    These need no files: place-m, place-l, constraints, aligned, tightness, cycle, parked, teams,
    gang and rebalancer. These read public traces from --data: alibaba, shared-gpus, waits, kth,
    estimates and scale. With no NAME, all run that can. A missed target is marked, and is not a
    failure.
    """
    from simulations.benchmarks.figures import BenchmarkError
    from simulations.benchmarks.suite import SUITE
    from simulations.benchmarks.workbench import Workbench

    chosen, rows, failures = _choose(names, baselines, data), [], []
    with tempfile.TemporaryDirectory(prefix="offerpack-bench-") as scratch:
        offerpack = (sys.executable, "-m", "framework.cli")
        workbench = Workbench(offerpack, baselines, data or Path(), Path(scratch), repeats, seeds)
        for name in chosen:
            try:
                for figure in SUITE[name].run(workbench):
                    rows.append({"benchmark": name, **asdict(figure), "met": figure.met})
                    (note if as_json else say)(_line(name, figure))
            except BenchmarkError as error:
                failures.append(f"{name}: {error}")
    if as_json:
        print_json(rows)
    if failures:
        raise click.ClickException("; ".join(failures))


def _choose(names: Sequence[str], baselines: Path | None, data: Path | None) -> list[str]:
    from simulations.benchmarks.suite import SCRIPTS, SUITE

    for script in SCRIPTS:
        if baselines and not (baselines / script).is_file():
            raise InputError(f"--baselines {baselines}: it holds no {script}")
    chosen = []
    for name in dict.fromkeys(names or SUITE):
        if name not in SUITE:
            raise InputError(f"{quote(name)} is no benchmark; choose from {', '.join(SUITE)}")
        needed = SUITE[name].data
        if not needed or (data and (data / needed).exists()):
            chosen.append(name)
        elif names:
            raise InputError(f"{name}: give --data, a folder that holds {needed}")
        else:
            note(f"{name}: skipped, for want of {needed} in --data")
    return chosen


def _line(name: str, figure: Figure) -> str:
    value, verdict, target = f"{round(figure.value, 3):,.4g}{figure.unit}", "", ""
    if figure.target is not None:
        verdict = "met" if figure.met else "MISSED"
        target = f"{figure.bound} {round(figure.target, 3):,.4g}{figure.unit}"
    detail = figure.detail and f" ({figure.detail})"
    return f"{name:<12}{verdict:<7}{value:>8}  {target:<17}{figure.what}{detail}"
