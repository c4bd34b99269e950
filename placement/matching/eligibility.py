"""Which hosts a job could ever use, and what rules out the others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from placement.actions import Log
from placement.insight.views import RuledOut
from placement.matching.rules import ATTRIBUTES, CORDON, EXTENDERS, MAINTENANCE, SIZE, Peers, Rule
from placement.model.constraints import GroupRule
from placement.model.jobs import Job
from placement.packing.amounts import Mask
from placement.plugins import ConstraintPlugin, FitnessPlugin, Hint, Plugin
from placement.settings import Extender
from placement.state.agent import Agent
from placement.state.entry import Entry

if TYPE_CHECKING:
    from placement.state.state import State

_STATIC: tuple[tuple[Rule, ...], ...] = ((), (ATTRIBUTES,))


class Sieved(NamedTuple):
    capable: Mask
    hints: tuple[Hint, ...]
    """Whatever refused at least one host."""
    ruled_out: list[RuledOut]


def attach_rules(state: State, entry: Entry) -> None:
    """Work out, once, what besides size has a say in where the job goes."""
    job = entry.record.job
    if any(not constraint.soft for constraint in job.constraints):
        entry.rules += (ATTRIBUTES,)
    entry.extenders = tuple(
        sorted(
            (extender for extender in state.settings.extenders if _handles(extender, job)),
            key=lambda extender: extender.ignorable,
        )
    )
    if any(extender.filter_verb or extender.prioritize_verb for extender in entry.extenders):
        entry.rules += (EXTENDERS,)
    managed = (item for extender in entry.extenders for item in extender.managed_resources)
    if ignored := {item.name for item in managed if item.ignored_by_scheduler}:
        counted = tuple(scalar for scalar in entry.need.scalars if scalar[0] not in ignored)
        entry.need = entry.need._replace(scalars=counted)
    if job.group:
        peers = entry.pool.groups.setdefault((job.user, job.group.id), Peers(job.user, job.group))
        peers.members += 1
        if job.group.rule is not GroupRule.ANY and not job.group.soft:
            entry.rules += (peers,)
    plugins = [plugin for plugin in state.plugins if _applies(state, plugin, entry)]
    entry.filters = tuple(plugin for plugin in plugins if isinstance(plugin, ConstraintPlugin))
    entry.scorers = tuple(plugin for plugin in plugins if isinstance(plugin, FitnessPlugin))
    spread = job.group is not None and job.group.rule is not GroupRule.ANY
    entry.plain = not (entry.rules or plugins or job.constraints or spread or job.exclusive)


def is_static(entry: Entry) -> bool:
    """Whether the hosts that it could use change only with the fleet's version."""
    return entry.rules in _STATIC and not entry.filters and not entry.pool.fleet.in_maintenance


def static_mask(entry: Entry) -> Mask | None:
    return entry.pool.fleet.attributes.hard(entry.record.job.constraints) if entry.rules else None


def has_a_host(state: State, entry: Entry) -> bool:
    """Whether free resources could help it. With no host known yet, that is all it lacks."""
    fleet = entry.pool.fleet
    if not fleet.present:
        return True
    if not is_static(entry):
        rows = np.flatnonzero(_built_in(state, entry)).tolist()
        return next(_past_plugins(state, entry, rows), None) is not None
    if not fleet.could_hold(entry.need, static_mask(entry)):
        return False
    entry.vetted = fleet.version
    return True


def capable(state: State, entry: Entry, among: Mask | None = None) -> Mask:
    """The hosts that could take it if they were empty. Narrowing `among` spares the plugins."""
    mask = _built_in(state, entry)
    if among is not None:
        mask &= among
    if entry.filters:
        rows = list(_past_plugins(state, entry, np.flatnonzero(mask).tolist()))
        mask[:] = False
        mask[rows] = entry.fault is None
    return mask


def candidates(state: State, entry: Entry) -> list[Agent]:
    """The hosts to put to its extenders: all that the lasting rules allow."""
    lasting = (CORDON, SIZE, ATTRIBUTES)
    return [
        entry.pool.fleet.agents[row] for row in np.flatnonzero(_built_in(state, entry, lasting))
    ]


def _built_in(state: State, entry: Entry, rules: Iterable[Rule] | None = None) -> Mask:
    mask = entry.pool.fleet.columns.present
    for rule in _rules(entry) if rules is None else rules:
        mask = mask & rule.mask(entry, mask, state.now)
    return mask


def sieve(state: State, entry: Entry) -> Sieved:
    """As `capable`, with each other host counted under the first thing that refused it."""
    mask = entry.pool.fleet.columns.present
    hints: dict[int, Hint] = {}
    ruled_out: list[RuledOut] = []
    for rule in _rules(entry):
        passing = rule.mask(entry, mask, state.now)
        refused, mask = mask & ~passing, mask & passing
        if refused.any():
            hints[id(rule)] = rule
            ruled_out += rule.reasons(entry, refused)
    refusals: Counter[str] = Counter()
    for row in np.flatnonzero(mask).tolist() if entry.filters else ():
        if refusal := _refusal(entry, row):
            mask[row] = False
            hints[id(refusal.plugin)] = refusal.plugin
            refusals[refusal.reason] += 1
    ruled_out += [RuledOut(hosts, reason) for reason, hosts in refusals.most_common(8)]
    return Sieved(mask, tuple(hints.values()), ruled_out)


def report_plugin_error(state: State, entry: Entry, message: str) -> None:
    state.tally.plugin_errors += 1
    state.emit(Log("error", message, entry.id))


def describe_error(plugin: object, error: Exception) -> str:
    return f"{type(plugin).__name__} raised {type(error).__name__}: {error}"


class _Refusal(NamedTuple):
    plugin: ConstraintPlugin
    reason: str
    broke: bool = False


def _rules(entry: Entry) -> tuple[Rule, ...]:
    # The group comes last, as balance is judged among the hosts that all other rules leave.
    if entry.pool.fleet.in_maintenance:
        return (CORDON, SIZE, MAINTENANCE, *entry.rules)
    return (CORDON, SIZE, *entry.rules)


def _past_plugins(state: State, entry: Entry, rows: list[int]) -> Iterator[int]:
    for row in rows:
        refusal = _refusal(entry, row)
        if refusal is None:
            yield row
        elif refusal.broke:
            entry.fault = refusal.reason
            report_plugin_error(state, entry, refusal.reason)
            return


def _refusal(entry: Entry, row: int) -> _Refusal | None:
    for plugin in entry.filters:
        try:
            reason = plugin.refuse(entry.record.job, entry.pool.fleet.agents[row].host)
        except Exception as error:
            return _Refusal(plugin, describe_error(plugin, error), broke=True)
        if reason:
            return _Refusal(plugin, str(reason))
    return None


def _applies(state: State, plugin: Plugin, entry: Entry) -> bool:
    try:
        return plugin.applies_to(entry.record.job)
    except Exception as error:
        report_plugin_error(state, entry, describe_error(plugin, error))
        return True  # Skipping a hard rule is the worse mistake.


def _handles(extender: Extender, job: Job) -> bool:
    named = {name for name, amount in job.resources.amounts().items() if amount}
    if job.resources.gpus:
        named.add("nvidia.com/gpu")
    managed = extender.managed_resources
    return not managed or any(item.name in named for item in managed)
