"""A run's figures in plain words, for the terminal and the report alike."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from placement.model.phrases import counted, listed
from placement.model.units import format_duration
from simulations.results.recorded import Recorded
from simulations.results.summary import Summary

_RESOURCE_NAMES = {"mem": "memory"}


class Measure(NamedTuple):
    title: str
    value: Callable[[Summary], float]
    format: Callable[[float], str]
    best: Callable[[Sequence[float]], float] | None = None
    phrase: str = ""
    """Names it in a sentence, if it is a cost worth stating."""

    def text(self, summary: Summary) -> str:
        return self.format(self.value(summary))

    def words(self, summary: Summary) -> str:
        """Outside a table, a wait need not be in seconds to be compared."""
        return format_duration(self.value(summary)) if self.format is _wait else self.text(summary)


def percent(fraction: float) -> str:
    return f"{fraction:.1%}"


def resource_name(resource: str) -> str:
    return _RESOURCE_NAMES.get(resource, resource)


def _wait(seconds: float) -> str:
    return f"{seconds:,.{int(seconds < 1000)}f} s"


_whole = "{:,.0f}".format

MEAN_WAIT = Measure("mean wait", lambda s: s.mean_wait, _wait, min)


def figures(summaries: Sequence[Summary]) -> list[Measure]:
    used = scarce(summaries)
    paid = Measure(
        "host-hours", lambda s: s.host_hours or 0, "{:,.1f}".format, min, "{} host-hours"
    )
    return [
        Measure("finished", lambda s: s.finished, _whole, max),
        MEAN_WAIT,
        *[paid] * all(each.host_hours is not None for each in summaries),
        Measure("longest wait", lambda s: s.max_wait, _wait, min, "a longest wait of {}"),
        Measure(
            "slowdown", lambda s: s.mean_bounded_slowdown, "{:,.2f}".format, min, "a slowdown of {}"
        ),
        Measure("makespan", lambda s: s.makespan, format_duration, min, "a makespan of {}"),
        Measure(f"{resource_name(used)} used", lambda s: s.utilization.get(used, 0), percent),
        Measure("backfilled", lambda s: s.backfilled, _whole),
        Measure("preempted", lambda s: s.preemptions, _whole),
        Measure("work lost", lambda s: s.wasted_fraction, percent, min, "{} of work lost"),
    ]


def recorded_cells(columns: Sequence[Measure], recorded: Recorded) -> list[str]:
    """The log's own row in a table of runs. It knows only the waits."""
    known = {
        "mean wait": recorded.mean_wait,
        "longest wait": recorded.max_wait,
        "slowdown": recorded.mean_bounded_slowdown,
    }
    return [one.format(known[one.title]) if one.title in known else "" for one in columns]


def team_table(runs: Mapping[str, Summary]) -> tuple[list[str], list[list[str]]]:
    """The header, and a row for each team in each run, by its label."""
    used = scarce([*runs.values()])
    header = ["team", "run", "jobs", "mean wait", "longest wait", f"{resource_name(used)} used"]
    return [*header, "preempted"], [
        [
            *(name, label, _whole(team.jobs), _wait(team.mean_wait), _wait(team.max_wait)),
            *(percent(team.utilization.get(used, 0)), _whole(team.preemptions)),
        ]
        for name in dict.fromkeys(name for summary in runs.values() for name in summary.teams)
        for label, summary in runs.items()
        if (team := summary.teams.get(name))
    ]


def left_out(recorded: Recorded) -> str:
    return f"The simulation leaves out {'; '.join(recorded.left_out)}."


def scarce(summaries: Sequence[Summary]) -> str:
    return max(summaries, key=lambda one: one.utilization.get(one.scarce, 0)).scarce


def sentences(summary: Summary) -> list[str]:
    jobs = counted(summary.jobs, "job")
    if summary.unplaceable == summary.jobs:
        return [f"Nothing ran: 0 of {jobs} finished, since none could be placed."]
    lines = [f"{summary.finished:,} of {jobs} finished in {format_duration(summary.makespan)}."]
    if summary.failed:
        lines.append(f"{counted(summary.failed, 'job')} failed.")
    if summary.unplaceable:
        lines.append(f"{counted(summary.unplaceable, 'job')} could not be placed.")
    if summary.mean_bounded_slowdown:
        lines.append(
            f"The mean wait was {format_duration(summary.mean_wait)} and the longest "
            f"{format_duration(summary.max_wait)}, for a mean bounded slowdown of "
            f"{summary.mean_bounded_slowdown:,.2f}."
        )
        if real := summary.recorded:
            lines.append(
                f"The log records a mean wait of {format_duration(real.mean_wait)}, a longest of "
                f"{format_duration(real.max_wait)} and a slowdown of "
                f"{real.mean_bounded_slowdown:,.2f}."
            )
        if summary.host_hours is not None:
            lines.append(f"That took {summary.host_hours:,.1f} host-hours.")
        held = sorted(summary.utilization.items(), key=lambda item: -item[1])
        used = [f"{percent(part)} of {resource_name(name)}" for name, part in held if part]
        if used:
            lines.append(f"On average, tasks held {listed(used)}.")
        lines.append(_out_of_turn(summary))
    if summary.launch_failures:
        lines.append(f"{counted(summary.launch_failures, 'ACCEPT')} failed and were made good.")
    if summary.flush_rescues:
        lines.append(
            f"{counted(summary.flush_rescues, 'parked job')} woke only at the flush: "
            "a queueing hint missed a change."
        )
    return lines


def _out_of_turn(summary: Summary) -> str:
    backfilled = f"{counted(summary.backfilled, 'task')} started out of turn"
    if not summary.preemptions:
        return f"{backfilled}, and none was preempted."
    return (
        f"{backfilled}, and {counted(summary.preemptions, 'preemption')} lost "
        f"{percent(summary.wasted_fraction)} of the useful cpu time."
    )


def advice_lines(summary: Summary) -> list[str]:
    lines = []
    for advice in summary.capacity:
        subject = f"Pool {advice.pool}" if len(summary.capacity) > 1 else "Capacity"
        lines.append(f"{subject}: {advice.reason}")
        if steps := advice.trials[1:-1]:
            waits = (f"{format_duration(one.mean_wait)} with {one.add_hosts:,}" for one in steps)
            lines.append(f"With fewer, the mean wait is {listed([*waits])}.")
    return lines
