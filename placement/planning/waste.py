"""How much work a pool may throw away for newcomers and urgent jobs, where that does not pay."""

from placement.model.resources import Resources
from placement.queue.accounts import Account
from placement.settings import Rebalancer

_HEAD_START = 1800.0
"""Seconds of the whole pool's work that may be lost at once."""


class Waste:
    """A debt that every preemption adds to, and that is paid off at a share of the pool's size."""

    def __init__(self, rules: Rebalancer) -> None:
        self._rate = rules.waste
        self._debt, self._at = 0.0, 0.0
        """In seconds of the whole pool."""
        self._latest: tuple[Account, int, float] | None = None
        """For whose wait work was last lost, and how much."""

    def affords(self, account: Account, now: float) -> bool:
        """What was lost for this very wait is left out, so that nobody gets only half a share."""
        return self._debt_at(now) - self._lost_for(account) < _HEAD_START and self._rate > 0

    def charge(self, account: Account, loss: float, supply: Resources, now: float) -> None:
        seconds = loss / (supply.cpus or 1)
        self._debt, self._at = self._debt_at(now) + seconds, now
        self._latest = account, account.waits_since, self._lost_for(account) + seconds

    def _debt_at(self, now: float) -> float:
        return max(0.0, self._debt - self._rate * (now - self._at)) if self._debt else 0.0

    def _lost_for(self, account: Account) -> float:
        latest = self._latest
        return latest[2] if latest and latest[:2] == (account, account.waits_since) else 0.0
