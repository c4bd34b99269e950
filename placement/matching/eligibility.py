"""Which hosts a job could ever use, and what rules out the others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from placement.actions import Log
from placement.matching.peers import Peers
from placement.matching.rules import (
    ATTRIBUTES,
    CORDON,
    EXTENDERS,
    GROUP,
    MAINTENANCE,
    SIZE,
    Rule,
    is_balanced,
)
from placement.model.constraints import GroupRule
from placement.model.jobs import Job
from placement.model.phrases import RuledOut, commonest
from placement.packing.amounts import Mask
from placement.plugins import ConstraintPlugin, FitnessPlugin, Hint, Plugin
from placement.settings import Extender
from placement.state.agent import Agent
from placement.state.entry import Entry

if TYPE_CHECKING:
    from placement.state.state import State

_STATIC: tuple[tuple[Rule, ...], ...] = ((), (ATTRIBUTES,))
_LASTING = (ATTRIBUTES, SIZE, CORDON)
"""In the order in which they are blamed: a cordon only where lifting it would help."""


class Sieved(NamedTuple):
    capable: Mask
    hints: tuple[Hint, ...]
    """Whatever refused at least one host."""
    ruled_out: list[RuledOut]
    error: str | None
    """The first that a plugin raised."""


def attach_rules(state: State, entry: Entry) -> None:
    """Work out, once, what besides size has a say in where the job goes."""
    job = entry.record.job
    if not (job.constraints or job.group or state.plugins or state.settings.extenders):
        entry.plain = not job.exclusive
        return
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
        peers = entry.pool.groups.setdefault((job.user, job.group.id), Peers(entry.pool, job.group))
        peers.members += 1
        if job.group.rule is not GroupRule.ANY and not job.group.soft:
            entry.rules += (GROUP,)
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
        if not entry.filters or is_balanced(entry.record.job):
            return bool(capable(state, entry).any())
        rows = _past_plugins(state, entry, _passing(entry, _rules(entry), state.now))
        return next(rows, None) is not None
    if not fleet.could_hold(entry.need, static_mask(entry)):
        return False
    entry.vetted = fleet.version
    return True


def capable(state: State, entry: Entry, among: Mask | None = None) -> Mask:
    """The hosts that could take it if they were empty. Narrowing `among` spares the plugins."""
    if entry.filters and is_balanced(entry.record.job):
        found = sieve(entry, state.now)
        if found.error:
            report_plugin_error(state, entry, found.error)
        return found.capable if among is None else found.capable & among
    mask = _passing(entry, _rules(entry), state.now)
    if among is not None:
        mask &= among
    if entry.filters:
        rows = list(_past_plugins(state, entry, mask))
        mask[:] = False
        mask[rows] = True
    return mask


def candidates(state: State, entry: Entry) -> list[Agent]:
    """The hosts to put to its extenders: all that the lasting rules allow."""
    rows = np.flatnonzero(_passing(entry, _LASTING, state.now)).tolist()
    return [entry.pool.fleet.agents[row] for row in rows]


def sieve(entry: Entry, now: float) -> Sieved:
    """As `capable`, with each other host counted under the first thing that refused it."""
    found = Sieved(entry.pool.fleet.columns.present, (), [], None)
    for rule in _rules(entry):
        if rule is not GROUP:
            found = _sift(found, rule, entry, now)
    if entry.filters:
        found = _sift_by_plugins(found, entry)
    return _sift(found, GROUP, entry, now) if GROUP in entry.rules else found


def report_plugin_error(state: State, entry: Entry, message: str) -> None:
    state.tally.plugin_errors += 1
    if message != entry.fault:
        entry.fault = message
        state.emit(Log("error", message, entry.id))


def describe_error(plugin: object, error: Exception) -> str:
    return f"{type(plugin).__name__} raised {type(error).__name__}: {error}"


class _Refusal(NamedTuple):
    plugin: ConstraintPlugin
    reason: str
    broke: bool = False


def _rules(entry: Entry) -> tuple[Rule, ...]:
    # The group comes last, as balance is judged among the hosts that all other rules leave.
    own = entry.rules[1:] if ATTRIBUTES in entry.rules else entry.rules
    return (*_LASTING, MAINTENANCE, *own) if entry.pool.fleet.in_maintenance else _LASTING + own


def _passing(entry: Entry, rules: Iterable[Rule], now: float) -> Mask:
    mask = entry.pool.fleet.columns.present
    for rule in rules:
        mask = mask & rule.mask(entry, mask, now)
    return mask


def _sift(found: Sieved, rule: Rule, entry: Entry, now: float) -> Sieved:
    passing = rule.mask(entry, found.capable, now)
    refused = found.capable & ~passing
    if not refused.any():
        return found
    ruled_out = found.ruled_out + rule.reasons(entry, refused)
    return Sieved(found.capable & passing, (*found.hints, rule), ruled_out, found.error)


def _sift_by_plugins(found: Sieved, entry: Entry) -> Sieved:
    mask, error = found.capable.copy(), None
    refusers: dict[int, Hint] = {}
    reasons: Counter[str] = Counter()
    for row in np.flatnonzero(mask).tolist():
        if refusal := _refusal(entry, row):
            mask[row] = False
            refusers[id(refusal.plugin)] = refusal.plugin
            reasons[refusal.reason] += 1
            error = error or (refusal.reason if refusal.broke else None)
    ruled_out = found.ruled_out + commonest(reasons, reasons.total(), "refused by a plugin")
    return Sieved(mask, (*found.hints, *refusers.values()), ruled_out, error)


def _past_plugins(state: State, entry: Entry, among: Mask) -> Iterator[int]:
    """A plugin that raises has not approved that host, and so has refused it."""
    reported = False
    for row in np.flatnonzero(among).tolist():
        refusal = _refusal(entry, row)
        if refusal is None:
            yield row
        elif refusal.broke and not reported:
            reported = True
            report_plugin_error(state, entry, refusal.reason)


def _refusal(entry: Entry, row: int) -> _Refusal | None:
    for plugin in entry.filters:
        try:
            if reason := plugin.refuse(entry.record.job, entry.pool.fleet.agents[row].host):
                return _Refusal(plugin, str(reason))
        except Exception as error:
            return _Refusal(plugin, describe_error(plugin, error), broke=True)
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
