"""Which run of a comparison to choose, and at what cost.

Waits cover only the jobs that ran, so a run that finished fewer would win by leaving work out.
Only those that finished the most compete.
"""

from collections.abc import Sequence
from typing import Protocol

from placement.model.phrases import counted, listed
from simulations.results.summary import Summary
from simulations.results.wording import MEAN_WAIT, Figure, figures

_MAX_NAMED = 4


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


def winners(figure: Figure, results: Sequence[Result]) -> list[Result]:
    """All the contenders that show the best value."""
    if not figure.best:
        return []
    field = contenders(results)
    best = figure.format(figure.best([figure.value(result.summary) for result in field]))
    return [result for result in field if figure.text(result.summary) == best]


def verdict(results: Sequence[Result]) -> list[str]:
    field, tied = contenders(results), winners(MEAN_WAIT, results)
    if all(result.summary.unplaceable == result.summary.jobs for result in results):
        reason = next(iter(results[0].summary.unplaceable_reasons.items()))
        return ["Nothing ran in any run.", "Job {}: {}".format(*reason)]
    costs = [figure for figure in figures([result.summary for result in field]) if figure.phrase]
    choice = min(tied, key=lambda one: (one.hosts, *(f.value(one.summary) for f in costs)))
    if all(_is_alike(result, choice, costs) for result in results):
        return ["The runs tie: they differ in none of the main figures."]
    lines = [_choice(choice, tied, field)]
    if len(field) > 1:
        lines.append(_cost(choice, field, costs))
    if short := [result for result in results if result.summary.finished < choice.summary.finished]:
        most = max(result.summary.finished for result in short)
        lines.append(
            f"{_named(short)} finished fewer jobs ({'at most ' * (len(short) > 1)}{most:,}, "
            f"against {choice.summary.finished:,}), and so cannot be best."
        )
    return lines


def _is_alike(one: Result, other: Result, costs: Sequence[Figure]) -> bool:
    shown = ((f.text(one.summary), f.text(other.summary)) for f in (MEAN_WAIT, *costs))
    same_size = (one.hosts, one.summary.finished) == (other.hosts, other.summary.finished)
    return same_size and all(first == second for first, second in shown)


def _choice(choice: Result, tied: Sequence[Result], field: Sequence[Result]) -> str:
    wait = MEAN_WAIT.words(choice.summary)
    if len(field) == 1:
        return f"Choose {choice.label}: it finished the most jobs, with a mean wait of {wait}."
    line = f"Choose {choice.label}: it has the shortest mean wait, {wait}"
    if len(tied) > 1:
        line += f", in a tie with {_named([one for one in tied if one is not choice])}"
    if rest := [one for one in field if all(one is not other for other in tied)]:
        second = min(rest, key=lambda one: one.summary.mean_wait)
        line += f", against {_told_from(MEAN_WAIT, second, choice)} for {second.label}"
    return f"{line}."


def _cost(choice: Result, field: Sequence[Result], costs: Sequence[Figure]) -> str:
    parts = []
    if more := choice.hosts - min(result.hosts for result in field):
        parts.append(counted(more, "more host"))
    for figure in costs:
        best = winners(figure, field)
        if all(one is not choice for one in best):
            own, theirs = _told_from(figure, choice, best[0]), _told_from(figure, best[0], choice)
            parts.append(f"{figure.phrase.format(own)}, against {theirs} for {_named(best)}")
    if not parts:
        return "It costs nothing: no run that finished as many does better by any figure."
    return f"It costs {'; '.join(parts)}."


def _told_from(figure: Figure, one: Result, other: Result) -> str:
    """In round words, unless those would be the other's too."""
    words = figure.words(one.summary)
    return figure.text(one.summary) if words == figure.words(other.summary) else words


def _named(results: Sequence[Result]) -> str:
    more = [f"{len(results) - _MAX_NAMED} more"] if len(results) > _MAX_NAMED else []
    return listed([*(result.label for result in results[:_MAX_NAMED]), *more])
