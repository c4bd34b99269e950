"""Capacity advice in words."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from placement.model.hosts import Host
from placement.model.phrases import counted, in_words
from placement.model.resources import Resources
from placement.model.units import format_duration
from simulations.capacity.shapes import described, size_of
from simulations.capacity.starts import Cause, Starts
from simulations.results.advice import Advice

_CAUSES = {
    Cause.DEPENDENCY: "the jobs wait for each other",
    Cause.QUOTA: "the jobs wait for the quota of {}",
    Cause.GROUP_CAP: "the jobs wait for the cap on a group of {}",
    Cause.CONSTRAINT: "a constraint, or their size, keeps the waiting jobs off the new hosts",
    Cause.RETRIES: "the waits include earlier attempts that failed",
    Cause.DELAYS: "the waits come from the delays of offers, cycles and launches",
}


def for_unused_pool(advice: Advice, hosts: int) -> Advice:
    reason = f"No job asked for this pool, so its {counted(hosts, 'host')} could go."
    return replace(advice, spare_hosts=hosts, reason=reason)


def explained(
    advice: Advice,
    starts: Starts,
    hosts: Sequence[Host],
    cause: tuple[Cause, str] | None,
    *,
    fixed: bool,
) -> Advice:
    because = cause and _CAUSES[cause[0]].format(cause[1])
    like = next((described(h.name, size_of(h)) for h in hosts if h.name == advice.like), "")
    if advice.add_hosts:
        sentences = _purchase(advice, like, because)
    else:
        sentences = _no_purchase(advice, like, because) if starts.ran.any() else []
    sentences += _unplaceable(advice, starts, hosts)
    if advice.spare_hosts is None:
        unknown = "would help" if advice.add_hosts is None else "could go"
        how = "needs --hosts, not a recording" if fixed else "takes more runs: give --capacity full"
        sentences.append(f"To find how many hosts {unknown} {how}.")
    return replace(advice, reason=" ".join(sentences), cause=cause and cause[0].value)


def _purchase(advice: Advice, like: str, because: str | None) -> list[str]:
    now, then = advice.trials[0], advice.trials[-1]
    wait = format_duration(then.mean_wait)
    target = format_duration(advice.target_wait)
    gains = []
    if placed := now.unplaceable - then.unplaceable:
        gains.append(f"{counted(placed, 'more job')} can then be placed")
    if then.mean_wait < now.mean_wait:
        gains.append(f"the mean wait falls from {format_duration(now.mean_wait)} to {wait}")
    else:
        gains.append(f"the mean wait is {wait}")
    lead = f"Add {counted(then.add_hosts, 'host')} {like}: {', and '.join(gains)}"
    if because:
        sentences = [f"{lead}.", f"No number of them meets the target of {target}: {because}."]
    else:
        sentences = [f"{lead}, within the target of {target}."]
    if now.max_wait:
        longest, later = format_duration(now.max_wait), format_duration(then.max_wait)
        sentences.append(f"The longest wait is now {longest}, and becomes {later}.")
    return sentences + [
        f"Or add {other.add_hosts:,} {described(other.like, other.size)}."
        for other in advice.alternatives
    ]


def _no_purchase(advice: Advice, like: str, because: str | None) -> list[str]:
    fewer, now = advice.trials[0], advice.trials[-1]
    wait, target = format_duration(now.mean_wait), format_duration(advice.target_wait)
    if because:
        sentences = [f"More hosts would not help with the mean wait of {wait}: {because}."]
    else:
        side = "within" if now.mean_wait <= advice.target_wait else "over"
        longest = format_duration(now.max_wait)
        sentences = [
            f"The mean wait of {wait} is {side} the target of {target}; the longest is {longest}."
        ]
    if advice.spare_hosts:
        spare = counted(advice.spare_hosts, "host")
        later = format_duration(fewer.mean_wait)
        sentences.append(f"{spare} {like} could go, for a mean wait of {later}.")
    return sentences


def _unplaceable(advice: Advice, starts: Starts, hosts: Sequence[Host]) -> list[str]:
    sizes = [starts.jobs[row].resources for row in np.flatnonzero(~starts.ran).tolist()]
    known = {host.resources for host in hosts}
    too_big = {size for size in set(sizes) if not any(room.covers(size) for room in known)}
    count, sentences = sum(size in too_big for size in sizes), []
    if count:
        sentences.append(
            f"More of these hosts would not help {counted(count, 'job')} that could not be placed: "
            f"it takes a larger host, with {in_words(reduce(Resources.most, too_big))}."
        )
    if advice.add_hosts is not None and (rest := advice.trials[-1].unplaceable - count):
        sentences.append(
            f"More such hosts would not place {counted(rest, 'other job' if count else 'job')}."
        )
    return sentences
