"""Quotas and guarantees as they would stand, had some more jobs started."""

from collections.abc import Collection

from placement.model.resources import NOTHING, Resources, total
from placement.queue.accounts import Account
from placement.queue.entry import Entry

_NONE = NOTHING, 0


class Allowance:
    def __init__(self) -> None:
        self.started: dict[Entry, None] = {}
        self._promised: set[Entry] = set()
        self._more: dict[Account, tuple[Resources, int]] = {}
        self._uncounted: list[Entry] = []
        """Most plans never ask."""

    def admits(self, entry: Entry, instead_of: Collection[Entry] = ()) -> bool:
        """`instead_of` are running jobs that would go."""
        account = entry.account
        if not account.capped:
            return True
        need, tasks = _NONE if entry in self._promised else (entry.total, entry.job.gang)
        if self.excess(account, need, tasks, instead_of):
            return False
        if entry.job.borrow:
            return True
        team = account.parent
        others = self.used(team).plus(need).minus(entry.total).minus(_held(instead_of, team)[0])
        return team.guarantees(entry.total, others)

    def excess(
        self, account: Account, need: Resources, tasks: int = 1, instead_of: Collection[Entry] = ()
    ) -> tuple[Account, str] | None:
        """Whose quota so much more would exceed, and in what. The lowest account's comes first."""
        for each in account.path:
            if each.has_quota:
                used = total(map(self.used, each.twins), need)
                count = sum(twin.task_count + self._more.get(twin, _NONE)[1] for twin in each.twins)
                if instead_of:
                    freed, fewer = _held(instead_of, each)
                    used, count = used.minus(freed), count - fewer
                if part := each.excess(used, count + tasks):
                    return each, part
        return None

    def used(self, account: Account) -> Resources:
        return account.used.plus(self.coming(account))

    def coming(self, account: Account) -> Resources:
        while self._uncounted:
            entry = self._uncounted.pop()
            self._count(entry, entry.total, entry.job.gang)
        return self._more.get(account, _NONE)[0]

    def promise(self, entry: Entry) -> None:
        """Count a job that hosts are being cleared for."""
        self._uncounted.append(entry)
        self._promised.add(entry)

    def start(self, entry: Entry) -> None:
        self.started[entry] = None
        if entry not in self._promised:
            self._uncounted.append(entry)

    def take_back(self, entry: Entry) -> None:
        del self.started[entry]
        if entry not in self._promised:
            self._count(entry, NOTHING.minus(entry.total), -entry.job.gang)

    def _count(self, entry: Entry, held: Resources, tasks: int) -> None:
        for account in entry.account.path:
            more, count = self._more.get(account, _NONE)
            self._more[account] = more.plus(held), count + tasks


def _held(jobs: Collection[Entry], account: Account) -> tuple[Resources, int]:
    """By those of the jobs that count for the account, and in how many tasks."""
    own = [job for job in jobs if account in job.account.path]
    return total(job.total for job in own), sum(job.job.gang for job in own)
