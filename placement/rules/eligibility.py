"""Which hosts a job could ever use, and what rules out the others."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from placement.model.constraints import GroupRule
from placement.model.jobs import Job
from placement.model.phrases import RuledOut, commonest
from placement.model.resources import Resources
from placement.packing.amounts import Mask
from placement.plugins import ConstraintPlugin, FitnessPlugin, Hint, Plugin
from placement.rules.filters import (
    ATTRIBUTES,
    CORDON,
    EXTENDERS,
    GANG,
    GROUP,
    MAINTENANCE,
    SIZE,
    is_balanced,
)
from placement.rules.pods import NEIGHBOURS, NODES, UNLIKE_GANG
from placement.rules.request import PLUGIN_ERRORS, Moment, Request, Rule, describe_error
from placement.rules.unlike_gangs import subgangs_of
from placement.settings import Extender

_STATIC: tuple[tuple[Rule, ...], ...] = ((), (ATTRIBUTES,), (GANG,), (ATTRIBUTES, GANG))
_LASTING = (ATTRIBUTES, SIZE, CORDON)
"""In the order in which they are blamed: a cordon only where lifting it would help."""
_LAST = (GROUP, GANG, UNLIKE_GANG)
"""Balance and a gang's room are judged among the hosts that all other rules leave."""


class HostsLeft(NamedTuple):
    capable: Mask
    hints: tuple[Hint, ...]
    """Whatever refused at least one host."""
    ruled_out: list[RuledOut]
    error: str | None
    """The first that a plugin raised."""


def has_wishes(job: Job) -> bool:
    return bool(job.workload or job.constraints or job.group or job.exclusive or job.gang > 1)


def attach_rules(
    request: Request,
    moment: Moment,
    plugins: Sequence[Plugin] = (),
    extenders: Sequence[Extender] = (),
) -> None:
    """Work out, once, what besides size has a say in where the job goes."""
    job = request.job
    if any(not constraint.soft for constraint in job.constraints):
        request.rules += (ATTRIBUTES,)
    if extenders:
        _attach_extenders(request, extenders)
    spread = job.group is not None and job.group.rule is not GroupRule.ANY
    if job.group and spread and not job.group.soft:
        request.rules += (GROUP,)
    if job.gang > 1 and job.workload:
        request.subgangs = subgangs_of(job.workload)
        request.need = reduce(Resources.least, (each.need for each in request.subgangs))
        request.rules += (UNLIKE_GANG,)
    elif job.gang > 1:
        request.rules += (GANG,)
    if plugins := [plugin for plugin in plugins if _applies(plugin, request, moment)]:
        request.filters = tuple(each for each in plugins if isinstance(each, ConstraintPlugin))
        request.scorers = tuple(each for each in plugins if isinstance(each, FitnessPlugin))
    request.plain = not (request.rules or plugins or job.constraints or spread or job.exclusive)
    if job.workload or moment.hosts.census.submitted:
        attach_pod_rules(request)


def attach_pod_rules(request: Request) -> None:
    """A gang's members may seek each other, so their neighbours are judged with the whole."""
    if NODES not in request.rules:
        request.rules += (NODES,) if request.subgangs else (NODES, NEIGHBOURS)
        request.plain = False


def is_static(request: Request, moment: Moment) -> bool:
    """Whether the hosts that it could use change only with their version."""
    return request.rules in _STATIC and not request.filters and not moment.hosts.any_maintenance


def static_mask(request: Request, moment: Moment) -> Mask | None:
    return moment.hosts.attributes.hard(request.job.constraints) if request.rules else None


def capable(request: Request, moment: Moment, among: Mask | None = None) -> Mask:
    """The hosts that could take it if they were empty. Narrowing `among` spares the plugins."""
    if request.filters and _goes_by_other_hosts(request):
        found = rule_out(request, moment)
        if found.error:
            moment.report(request, found.error)
        return found.capable if among is None else found.capable & among
    mask = _passing(request, moment, _rules(request, moment))
    if among is not None:
        mask &= among
    if request.filters:
        rows = list(_past_plugins(request, moment, mask))
        mask[:] = False
        mask[rows] = True
    return mask


def any_capable(request: Request, moment: Moment) -> bool:
    if not request.filters or _goes_by_other_hosts(request):
        return bool(capable(request, moment).any())
    rows = _past_plugins(request, moment, _passing(request, moment, _rules(request, moment)))
    return next(rows, None) is not None


def lasting(request: Request, moment: Moment) -> Mask:
    """The hosts that pass the rules whose answer does not change by itself."""
    return _passing(request, moment, (*_LASTING, NODES) if NODES in request.rules else _LASTING)


def rule_out(request: Request, moment: Moment) -> HostsLeft:
    """As `capable`, with each other host counted under the first thing that refused it."""
    found = HostsLeft(moment.hosts.present.copy(), (), [], None)
    for rule in _rules(request, moment):
        if rule not in _LAST:
            found = _apply(found, rule, request, moment)
    if request.filters:
        found = _apply_plugins(found, request, moment)
    for rule in (rule for rule in _LAST if rule in request.rules):
        found = _apply(found, rule, request, moment)
    return found


class _Refusal(NamedTuple):
    plugin: ConstraintPlugin
    reason: str
    broke: bool = False


def _goes_by_other_hosts(request: Request) -> bool:
    return request.job.gang > 1 or is_balanced(request.job)


def _rules(request: Request, moment: Moment) -> tuple[Rule, ...]:
    own = request.rules[1:] if ATTRIBUTES in request.rules else request.rules
    if NODES in own:  # These may have been attached after the others.
        own = tuple(sorted(own, key=_LAST.__contains__))
    return (*_LASTING, MAINTENANCE, *own) if moment.hosts.any_maintenance else _LASTING + own


def _passing(request: Request, moment: Moment, rules: Iterable[Rule]) -> Mask:
    mask = moment.hosts.present
    for rule in rules:
        mask = mask & rule.mask(request, moment, mask)
    return mask


def _apply(found: HostsLeft, rule: Rule, request: Request, moment: Moment) -> HostsLeft:
    passing = rule.mask(request, moment, found.capable)
    refused = found.capable & ~passing
    if not refused.any():
        return found
    ruled_out = found.ruled_out + rule.reasons(request, moment, refused)
    return HostsLeft(found.capable & passing, (*found.hints, rule), ruled_out, found.error)


def _apply_plugins(found: HostsLeft, request: Request, moment: Moment) -> HostsLeft:
    mask, error = found.capable.copy(), None
    refusers: dict[int, Hint] = {}
    reasons: Counter[str] = Counter()
    for row in np.flatnonzero(mask).tolist():
        if refusal := _refusal(request, moment, row):
            mask[row] = False
            refusers[id(refusal.plugin)] = refusal.plugin
            reasons[refusal.reason] += 1
            error = error or (refusal.reason if refusal.broke else None)
    ruled_out = found.ruled_out + commonest(reasons, reasons.total(), "refused by a plugin")
    return HostsLeft(mask, (*found.hints, *refusers.values()), ruled_out, error)


def _past_plugins(request: Request, moment: Moment, among: Mask) -> Iterator[int]:
    """A plugin that raises has not approved that host, and so has refused it."""
    reported = False
    for row in np.flatnonzero(among).tolist():
        refusal = _refusal(request, moment, row)
        if refusal is None:
            yield row
        elif refusal.broke and not reported:
            reported = True
            moment.report(request, refusal.reason)


def _refusal(request: Request, moment: Moment, row: int) -> _Refusal | None:
    host = moment.host(row)
    for plugin in request.filters:
        try:
            if reason := plugin.refuse(request.job, host):
                return _Refusal(plugin, str(reason))
        except PLUGIN_ERRORS as error:
            return _Refusal(plugin, describe_error(plugin, error), broke=True)
    return None


def _applies(plugin: Plugin, request: Request, moment: Moment) -> bool:
    try:
        return plugin.applies_to(request.job)
    except PLUGIN_ERRORS as error:
        moment.report(request, describe_error(plugin, error))
        return True  # Skipping a hard rule is the worse mistake.


def _attach_extenders(request: Request, extenders: Sequence[Extender]) -> None:
    handling = (extender for extender in extenders if _handles(extender, request.job))
    request.extenders = tuple(sorted(handling, key=lambda extender: extender.ignorable))
    if any(extender.filter_verb or extender.prioritize_verb for extender in request.extenders):
        request.rules += (EXTENDERS,)
    managed = (item for extender in request.extenders for item in extender.managed_resources)
    if ignored := {item.name for item in managed if item.ignored_by_scheduler}:
        counted = tuple(scalar for scalar in request.need.scalars if scalar[0] not in ignored)
        request.need = request.need._replace(scalars=counted)


def _handles(extender: Extender, job: Job) -> bool:
    named = {name for name, amount in job.resources.amounts().items() if amount}
    if job.resources.gpus:
        named.add("nvidia.com/gpu")
    managed = extender.managed_resources
    return not managed or any(item.name in named for item in managed)
