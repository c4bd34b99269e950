"""What one pass has found no room for.

Room only shrinks within a pass. So a job that needs as much, for as long, need not be tried.
"""

from collections.abc import Hashable

from placement.model.resources import MILLI, Resources

_REMEMBERED = 16


class Refusals:
    """`terms` is whatever else decides which room a job may have."""

    def __init__(self) -> None:
        self._by_terms: dict[Hashable, list[tuple[Resources, float]]] = {}

    def add(self, terms: Hashable, need: Resources, ends_at: float) -> None:
        refused = self._by_terms.setdefault(terms, [])
        refused.insert(0, (need, ends_at))
        del refused[_REMEMBERED:]

    def rule_out(self, terms: Hashable, need: Resources, ends_at: float) -> bool:
        for refused, until in self._by_terms.get(terms, ()):
            if until <= ends_at and _is_as_hard(need, refused):
                return True
        return False


def _is_as_hard(need: Resources, other: Resources) -> bool:
    # Gpus with no device numbers serve a whole one, but not a part of one.
    return need.covers(other) and (need.gpus < MILLI or not other.gpus % MILLI)
