"""Capacity advice in words."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from placement.model.hosts import Host
from placement.model.phrases import counted, in_words
from placement.model.units import format_duration
from simulations.capacity.history import Cause, History
from simulations.capacity.shapes import described, size_of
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
    history: History,
    hosts: Sequence[Host],
    cause: tuple[Cause, str] | None,
    *,
    can_rerun: bool,
) -> Advice:
    because = cause and _CAUSES[cause[0]].format(cause[1])
    like = next((described(h.name, size_of(h)) for h in hosts if h.name == advice.like), "")
    if advice.add_hosts:
        sentences = _purchase(advice, like, because)
    else:
        sentences = _no_purchase(advice, like, because) if history.ran.any() else []
    left = advice.trials[-1].unplaceable if advice.trials else len(history.jobs)
    if left:
        sentences.insert(
            len(sentences) * bool(advice.add_hosts), _unplaceable(left, history, hosts)
        )
    if advice.estimated and (advice.add_hosts or advice.spare_hosts or cause):
        remedy = "; --capacity full finds the answer by simulating" * can_rerun
        sentences.append(f"This is an estimate{remedy}.")
    return replace(advice, reason=" ".join(sentences), cause=cause and cause[0].value)


def _purchase(advice: Advice, like: str, because: str | None) -> list[str]:
    now, then = advice.trials[0], advice.trials[-1]
    about = "about " * advice.estimated
    wait = "about " * (not then.simulated) + format_duration(then.mean_wait)
    target = format_duration(advice.target_wait)
    gains = []
    if placed := now.unplaceable - then.unplaceable:
        gains.append(f"{counted(placed, 'more job')} can then be placed")
    if then.mean_wait < now.mean_wait:
        gains.append(f"the mean wait falls from {format_duration(now.mean_wait)} to {wait}")
    else:
        gains.append(f"the mean wait is {wait}")
    lead = f"Add {about}{counted(advice.add_hosts, 'host')} {like}: {', and '.join(gains)}"
    if because:
        sentences = [f"{lead}.", f"No number of them meets the target of {target}: {because}."]
    else:
        sentences = [f"{lead}, within the target of {target}."]
    if now.max_wait:
        later = "" if then.max_wait is None else f", and becomes {format_duration(then.max_wait)}"
        sentences.append(f"The longest wait is now {format_duration(now.max_wait)}{later}.")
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
        longest = format_duration(now.max_wait or 0)
        sentences = [
            f"The mean wait of {wait} is within the target of {target}; the longest is {longest}."
        ]
    if advice.spare_hosts:
        spare = counted(advice.spare_hosts, "host")
        sentences.append(
            f"{'About ' * advice.estimated}{spare} {like} could go, for a mean wait of "
            f"{'about ' * (not fewer.simulated)}{format_duration(fewer.mean_wait)}."
        )
    return sentences


def _unplaceable(count: int, history: History, hosts: Sequence[Host]) -> str:
    sizes = {history.jobs[row].resources for row in np.flatnonzero(~history.ran).tolist()}
    known = {host.resources for host in hosts}
    too_big = [size for size in sizes if not any(room.covers(size) for room in known)]
    lead = (
        f"More of these hosts would not help the {counted(count, 'job')} that could not be placed"
    )
    if not too_big:
        return f"{lead}."
    return f"{lead}: it takes a larger host, with {in_words(max(too_big))}."
