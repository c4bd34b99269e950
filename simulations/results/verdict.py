"""Which run of a comparison to choose, and at what cost.

Waits cover only the jobs that ran, so a run that finished fewer would win by leaving work out.
Only those that finished the most compete. More hosts always shorten waits, so of clusters that
differ in size, only the smallest that is good enough competes.
"""

from collections.abc import Sequence
from typing import Protocol

from placement.model.phrases import listed
from placement.model.units import format_duration
from simulations.results.summary import Summary
from simulations.results.wording import MEAN_WAIT, Measure, figures

_MAX_NAMED = 4
_NEARLY = 1.05
"""Where no run meets the target, a wait within this factor of the shortest is good enough."""


class Result(Protocol):
    @property
    def label(self) -> str: ...
    @property
    def summary(self) -> Summary: ...
    @property
    def hosts(self) -> int: ...


def contenders(results: Sequence[Result]) -> list[Result]:
    most = max(result.summary.finished for result in results)
    return [result for result in results if result.summary.finished == most]


def winners(figure: Measure, results: Sequence[Result]) -> list[Result]:
    """All the contenders that show the best value."""
    if not figure.best:
        return []
    field = contenders(results)
    best = figure.format(figure.best([figure.value(result.summary) for result in field]))
    return [result for result in field if figure.text(result.summary) == best]


def chosen(results: Sequence[Result], target: float) -> Result:
    field = _smallest(contenders(results), target)
    costs = _costs(field)
    tied = winners(MEAN_WAIT, field)
    return min(tied, key=lambda one: [figure.value(one.summary) for figure in costs])


def verdict(results: Sequence[Result], target: float) -> list[str]:
    if all(result.summary.unplaceable == result.summary.jobs for result in results):
        reason = next(iter(results[0].summary.unplaceable_reasons.items()))
        return ["Nothing ran in any run.", "Job {}: {}".format(*reason)]
    field, choice = contenders(results), chosen(results, target)
    costs = _costs(field)
    if all(_is_alike(result, choice, costs) for result in results):
        return ["The runs tie: they differ in none of the main figures."]
    sized = len({result.hosts for result in field}) > 1
    lines = [_choice_of_size(choice, target) if sized else _choice(choice, field)]
    if len(rivals := _smallest(field, target)) > 1:
        lines.append(_cost(choice, rivals, costs))
    if short := [result for result in results if result.summary.finished < choice.summary.finished]:
        most = max(result.summary.finished for result in short)
        lines.append(
            f"{_named(short)} finished fewer jobs ({'at most ' * (len(short) > 1)}{most:,}, "
            f"against {choice.summary.finished:,}), and so cannot be best."
        )
    return lines


def _costs(field: Sequence[Result]) -> list[Measure]:
    return [figure for figure in figures([result.summary for result in field]) if figure.phrase]


def _smallest(field: Sequence[Result], target: float) -> list[Result]:
    shortest = min(result.summary.mean_wait for result in field)
    enough = target if shortest <= target else shortest * _NEARLY
    fewest = min(result.hosts for result in field if result.summary.mean_wait <= enough)
    return [result for result in field if result.hosts == fewest]


def _choice_of_size(choice: Result, target: float) -> str:
    wait, aim = MEAN_WAIT.text(choice.summary), format_duration(target)
    lead = f"Choose {choice.label}: it has the fewest hosts that"
    if choice.summary.mean_wait <= target:
        return f"{lead} meet the target of {aim}, with a mean wait of {wait}."
    return (
        f"{lead} come within {_NEARLY - 1:.0%} of the shortest mean wait, at {wait}. "
        f"No run meets the target of {aim}."
    )


def _is_alike(one: Result, other: Result, costs: Sequence[Measure]) -> bool:
    shown = ((f.text(one.summary), f.text(other.summary)) for f in (MEAN_WAIT, *costs))
    same_size = (one.hosts, one.summary.finished) == (other.hosts, other.summary.finished)
    return same_size and all(first == second for first, second in shown)


def _choice(choice: Result, field: Sequence[Result]) -> str:
    wait, tied = MEAN_WAIT.words(choice.summary), winners(MEAN_WAIT, field)
    if len(field) == 1:
        return f"Choose {choice.label}: it finished the most jobs, with a mean wait of {wait}."
    line = f"Choose {choice.label}: it has the shortest mean wait, {wait}"
    if len(tied) > 1:
        line += f", in a tie with {_named([one for one in tied if one is not choice])}"
    if rest := [one for one in field if all(one is not other for other in tied)]:
        second = min(rest, key=lambda one: one.summary.mean_wait)
        line += f", against {_told_from(MEAN_WAIT, second, choice)} for {second.label}"
    return f"{line}."


def _cost(choice: Result, field: Sequence[Result], costs: Sequence[Measure]) -> str:
    parts = []
    for figure in costs:
        best = winners(figure, field)
        if all(one is not choice for one in best):
            own, theirs = _told_from(figure, choice, best[0]), _told_from(figure, best[0], choice)
            parts.append(f"{figure.phrase.format(own)}, against {theirs} for {_named(best)}")
    if not parts:
        return "It costs nothing: no comparable run does better by any figure."
    return f"It costs {'; '.join(parts)}."


def _told_from(figure: Measure, one: Result, other: Result) -> str:
    """In round words, unless those would be the other's too."""
    words = figure.words(one.summary)
    return figure.text(one.summary) if words == figure.words(other.summary) else words


def _named(results: Sequence[Result]) -> str:
    more = [f"{len(results) - _MAX_NAMED} more"] if len(results) > _MAX_NAMED else []
    return listed([*(result.label for result in results[:_MAX_NAMED]), *more])
