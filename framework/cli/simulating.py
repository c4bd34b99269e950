"""`offerpack simulate` and `offerpack compare`."""

from __future__ import annotations

import gc
import math
import re
import shlex
import sys
from collections.abc import Sequence
from functools import partial
from itertools import islice, product
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, get_args

import click
from click.core import ParameterSource

from framework.cli.configuration import configurable, load
from framework.cli.printing import json_option, note, plain, print_json, print_table, say
from framework.cli.quantities import DURATION
from framework.cli.selecting import stacked
from placement.errors import InputError
from placement.model.hosts import Host
from placement.model.units import format_duration
from placement.settings import Policy, Settings
from simulations.settings import SimulationSettings

if TYPE_CHECKING:
    from simulations.cluster.replay import OfferTrace
    from simulations.results.summary import Summary
    from simulations.study import Outcome, Scenario
    from simulations.traces.trace import Trace

_MAX_SCENARIOS = 256
_MAX_ADDED_HOSTS = 1_000_000
_REASONS_SHOWN = 5
_QUIET_SECONDS = 15


_study_options = stacked(
    click.argument("jobs"),
    click.option("--hosts", metavar="FILE", help="The cluster: a table, or Mesos's /slaves."),
    click.option("--offers", metavar="FILE", help="Replay this offer trace as the cluster."),
    click.option(
        "--out",
        metavar="DIR",
        type=click.Path(file_okay=False, path_type=Path),
        help="Write report.html and the CSV and JSON files here.",
    ),
    click.option(
        "--autoscale",
        metavar="MIN:MAX",
        help="Have as many hosts of the commonest kind as the work calls for.",
    ),
    click.option("--seed", default=0, show_default=True, help="Decides which launches fail."),
    click.option("--instant", is_flag=True, help="No delays, and no offer expiry."),
    click.option("--split", is_flag=True, help="Cut multi-node jobs into per-node ones."),
    click.option("--gangs", is_flag=True, help="Run multi-node jobs as gangs, a member a node."),
    click.option(
        "--target-wait",
        type=DURATION,
        default="5m",
        show_default=True,
        help="The mean wait for which to advise on hosts.",
    ),
    click.option(
        "--capacity",
        type=click.Choice(["quick", "full", "none"]),
        default="quick",
        show_default=True,
        help="How far to search for that advice. Quick gives no number for a large trace.",
    ),
    click.option(
        "--workers", type=click.IntRange(1), help="Runs at a time.  [default: one a core]"
    ),
    json_option,
)


@click.command()
@_study_options
@configurable
def simulate(
    jobs: str,
    hosts: str | None,
    offers: str | None,
    split: bool,
    gangs: bool,
    as_json: bool,
    config: Path | None,
    overrides: tuple[str, ...],
    **how: Any,
) -> None:
    """Run a trace through the scheduler, offline.

    JOBS is CSV, JSON Lines, SWF, sacct output or a Cook trace, plain or gzipped; - reads
    standard input. SWF and sacct logs need no --hosts.
    """
    gc.disable()  # Nearly all that this process makes is kept to its end.
    from simulations.study import Scenario

    overrides += _autoscaling(how.pop("autoscale"))
    settings, simulation = load(config, overrides, SimulationSettings)
    trace, cluster = _read(jobs, hosts, offers, split, gangs)
    scenario = Scenario(f"policy={settings.policy}", cluster, settings, simulation)
    [outcome] = _run(trace, [scenario], **how)
    summary = outcome.summary
    if as_json:
        print_json(summary)
    else:
        _print_summary(summary, how["out"])
    if not offers and any(advice.spare_hosts is None for advice in summary.capacity):
        (note if as_json else say)(f"  {_command_line()} --capacity full")


def _autoscaling(bounds: str | None) -> tuple[str, ...]:
    """As settings."""
    if bounds is None:
        return ()
    match = re.fullmatch(r"([0-9]{1,5}) *: *([0-9]{1,5})", bounds.strip())
    if not match or not max(int(match[1]), 1) <= int(match[2]):
        raise InputError(f"--autoscale {bounds}: write MIN:MAX, as in 0:100, with MAX up to 99999")
    return f"autoscale.min={int(match[1])}", f"autoscale.max={int(match[2])}"


def _print_summary(summary: Summary, out: Path | None) -> None:
    from simulations.results.wording import advice_lines, left_out, sentences, team_table

    for sentence in sentences(summary):
        say(sentence)
    if summary.recorded:
        say(left_out(summary.recorded))
    for job_id, reason in islice(summary.unplaceable_reasons.items(), _REASONS_SHOWN):
        say(f"Job {job_id}: {reason}")
    if summary.unplaceable > _REASONS_SHOWN:
        where = out / "unplaceable.csv" if out else "With --out, unplaceable.csv"
        say(f"{where} gives the reasons for the other {summary.unplaceable - _REASONS_SHOWN:,}.")
    if summary.teams:
        header, rows = team_table({"": summary})
        print_table([header[0], *header[2:]], ([row[0], *row[2:]] for row in rows))
    for line in advice_lines(summary):
        say(line)


def _command_line() -> str:
    """As it was given, but for --capacity."""
    context, words = click.get_current_context(), ["offerpack", "simulate"]
    for parameter in context.command.params:
        name = parameter.name or ""
        if name != "capacity" and context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            given = context.params[name]
            for value in given if parameter.multiple else [given]:
                words += parameter.opts[-1:] if isinstance(parameter, click.Option) else []
                words += [] if value is True else [str(value)]
    return shlex.join(words)


@click.command()
@_study_options
@click.option("--policy", metavar="A,B", help="Policies to try.")
@click.option("--fitness", metavar="A,B", help="Fitness rules to try.")
@click.option("--vary", metavar="KEY=A,B", multiple=True, help="Values of any setting to try.")
@click.option("--add-hosts", metavar="N,M", help="Also try with this many more hosts, or fewer.")
@click.option("--like", metavar="HOST", help="The host to copy.  [default: the commonest kind]")
@configurable
def compare(
    jobs: str,
    hosts: str | None,
    offers: str | None,
    split: bool,
    gangs: bool,
    as_json: bool,
    policy: str | None,
    fitness: str | None,
    vary: tuple[str, ...],
    add_hosts: str | None,
    like: str | None,
    config: Path | None,
    overrides: tuple[str, ...],
    **how: Any,
) -> None:
    """Run a trace under several policies, settings or cluster sizes, and print one table.

    Every combination of the values given is run. With none given, all five policies are.
    """
    gc.disable()
    from simulations.study import Scenario

    axes = [f"{key}={names}" for key, names in (("policy", policy), ("fitness", fitness)) if names]
    if not (axes or vary or add_hosts):
        axes = [f"policy={','.join(get_args(Policy))}"]
    overrides += _autoscaling(how.pop("autoscale"))
    additions = _additions(add_hosts, like, offers)
    settings, _ = load(config, overrides, SimulationSettings)  # Any later fault is in what varies.
    loaded = {
        choice: _load_varied(config, overrides, choice)
        for choice in _combinations([*axes, *vary], len(additions))
    }
    trace, cluster = _read(jobs, hosts, offers, split, gangs)
    clusters = _sizes(cluster, additions, like, settings.pool_attribute)
    scenarios = [
        Scenario(" ".join([*choice, *size]), sized, *loaded[choice])
        for size, sized in clusters
        for choice in loaded
    ]
    if not (as_json or how["out"]):
        how["capacity"] = "none"  # The table has no place for it.
    outcomes = _run(trace, scenarios, **how)
    if as_json:
        print_json([outcome.as_json() for outcome in outcomes])
    else:
        _print_comparison(outcomes, how["target_wait"])


def _combinations(axes: Sequence[str], cluster_sizes: int) -> list[tuple[str, ...]]:
    """Every way to pick one `key=value` from each `key=value,value`."""
    choices: dict[str, list[str]] = {}
    for axis in axes:
        key, _, text = (part.strip() for part in axis.partition("="))
        values = [value.strip() for value in text.split(",")]
        if not key or not all(values):
            raise InputError(
                f"--vary {axis}: write a setting and its values, as in window.max=1,50"
            )
        choices.setdefault(key, []).extend(f"{key}={value}" for value in values)
    distinct = [dict.fromkeys(values) for values in choices.values()]
    if (count := math.prod(map(len, distinct)) * cluster_sizes) > _MAX_SCENARIOS:
        raise InputError(f"compare: that makes {count:,} runs, and the most is {_MAX_SCENARIOS}")
    return list(product(*distinct))


def _load_varied(
    config: Path | None, overrides: Sequence[str], choice: Sequence[str]
) -> tuple[Settings, SimulationSettings]:
    try:
        return load(config, (*overrides, *choice), SimulationSettings)
    except InputError as error:
        raise InputError(f"{' '.join(choice)}: {str(error).removeprefix('--set: ')}") from None


def _additions(add_hosts: str | None, like: str | None, offers: str | None) -> list[int]:
    if add_hosts is None:
        if like is not None:
            raise InputError("--like: it names the host for --add-hosts to copy, so give that too")
        return [0]
    if offers:
        raise InputError("--add-hosts: an offer trace fixes the cluster; use --hosts instead")
    try:
        numbers = sorted({0, *map(int, add_hosts.split(","))})
    except ValueError:
        raise InputError(f"--add-hosts {add_hosts}: write whole numbers, as in 10,20") from None
    if numbers[-1] > _MAX_ADDED_HOSTS:
        raise InputError(f"--add-hosts {add_hosts}: the most is {_MAX_ADDED_HOSTS:,}")
    return numbers


def _sizes(
    cluster: Sequence[Host] | OfferTrace,
    additions: list[int],
    like: str | None,
    pool_attribute: str,
) -> list[tuple[tuple[str, ...], Sequence[Host] | OfferTrace]]:
    """Each size of cluster, with what it adds to a label."""
    from simulations.capacity.shapes import model_host, resized

    if additions == [0] or not isinstance(cluster, Sequence):
        return [((), cluster)]
    model = model_host(cluster, like)
    return [
        ((f"hosts={len(cluster) + more}",), resized(cluster, more, model, pool_attribute))
        for more in additions
    ]


def _read(
    jobs: str, hosts: str | None, offers: str | None, split: bool, gangs: bool
) -> tuple[Trace, Sequence[Host] | OfferTrace]:
    from simulations.cluster.replay import OfferTrace
    from simulations.traces.hosts import are_partitioned, read_hosts
    from simulations.traces.jobs import read_jobs
    from simulations.traces.offers import read_offer_trace

    if hosts and offers:
        raise InputError("--hosts and --offers: give one or the other")
    if split and gangs:
        raise InputError("--split and --gangs: give one or the other")
    if jobs == "-" and "-" in (hosts, offers):
        raise InputError("-: only one file can come from standard input")
    replay = OfferTrace.of(offers, read_offer_trace(offers)) if offers else None
    known = replay.hosts() if replay else read_hosts(hosts) if hosts else []
    if (split or gangs) and not known:
        flag = "--split" if split else "--gangs"
        raise InputError(f"{flag}: give --hosts or --offers, for the size of a node")
    node = max(host.resources for host in known) if split or gangs else None
    trace = read_jobs(
        jobs, split_to=node, gangs=gangs, with_hosts=bool(known), partitioned=are_partitioned(known)
    )
    if not (known or trace.hosts):
        raise InputError(f"{jobs}: it describes no cluster; give --hosts or --offers")
    for remark in trace.notes:
        note(f"{trace.name}: {remark}")
    for name, skipped in ((trace.name, trace.skipped), (offers, replay.skipped if replay else {})):
        for reason, count in skipped.items():
            note(f"{name}: skipped {count:,}: {reason}")
    return trace, replay or known or trace.hosts


def _run(
    trace: Trace,
    scenarios: Sequence[Scenario],
    out: Path | None,
    **how: Any,
) -> list[Outcome]:
    from concurrent.futures import BrokenExecutor

    from simulations.study import Study

    ask_extender = None
    if extenders := [one for scenario in scenarios for one in scenario.settings.extenders]:
        from framework.extenders.client import SimulationClient, check_extenders

        check_extenders(extenders)
        ask_extender = SimulationClient(note)
    meter = partial(_meter, how["capacity"] == "full")
    try:
        if out:
            out.mkdir(parents=True, exist_ok=True)
        study = Study(trace, scenarios, ask_extender=ask_extender, out=out, meter=meter, **how)
        outcomes = study.run()
    except OSError as error:
        if not out:
            raise
        raise InputError(f"--out {error.filename or out}: {error.strerror}") from error
    except BrokenExecutor:
        message = "a run was killed, perhaps for lack of memory; try fewer --workers"
        raise click.ClickException(message) from None
    finally:
        _Progress.clear()
    warnings = dict.fromkeys(warning for outcome in outcomes for warning in outcome.warnings)
    for warning in islice(warnings, _REASONS_SHOWN):
        note(f"warning: {warning}")
    if out:
        note(f"report: {out / 'report.html'}")
    gc.freeze()  # Spares the interpreter a last collection as it exits.
    return outcomes


def _meter(lasting: bool, jobs: int, stage: str) -> _Progress:
    """The stages of a quick search show only on a terminal, and only while they last."""
    _Progress.clear()
    if stage and (lasting or sys.stderr.isatty()):
        click.echo(plain(stage), err=True, nl=lasting)
    return _Progress(jobs)


class _Progress:
    """On standard error, once a run has taken a while: one line on a terminal, else a few."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._terminal = sys.stderr.isatty()
        self._next = monotonic() + (1 if self._terminal else _QUIET_SECONDS)
        self._first: tuple[float, int] | None = None
        """The pace is taken from the first news on, since the kernel may be compiled before it."""
        self._tenths_told = -1

    def __call__(self, ended: int) -> None:
        now, tenths = monotonic(), 10 * ended // self._total
        if not ended:
            return
        began, ended_then = self._first = self._first or (now, ended)
        is_news = ended > ended_then and (self._terminal or tenths > self._tenths_told)
        if now < self._next or not is_news:
            return
        self._next, self._tenths_told = now + (0.2 if self._terminal else _QUIET_SECONDS), tenths
        left = format_duration(round((now - began) * (self._total - ended) / (ended - ended_then)))
        line = f"{ended / self._total:.0%}: {ended:,} of {self._total:,} jobs, {left} to go"
        self.clear()
        click.echo(line, err=True, nl=not self._terminal)

    @staticmethod
    def clear() -> None:
        if sys.stderr.isatty():
            click.echo("\r\x1b[K", err=True, nl=False)


def _print_comparison(outcomes: Sequence[Outcome], target: float) -> None:
    from simulations.results.verdict import chosen, verdict
    from simulations.results.wording import figures, left_out, recorded_cells, team_table

    columns = figures([outcome.summary for outcome in outcomes])
    rows = [[one.label, *(figure.text(one.summary) for figure in columns)] for one in outcomes]
    if recorded := chosen(outcomes, target).summary.recorded:
        rows.append(["recorded", *recorded_cells(columns, recorded)])
    print_table(["run", *(figure.title for figure in columns)], rows)
    if any(one.summary.teams for one in outcomes):
        say("")
        print_table(*team_table({one.label: one.summary for one in outcomes}))
    if len(outcomes) > 1:
        note(" ".join(verdict(outcomes, target)))
    if recorded:
        note(left_out(recorded))
