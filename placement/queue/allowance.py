"""Quotas and guarantees as they would stand, had some more jobs started."""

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

    def admits(self, entry: Entry, instead_of: tuple[Resources, int] = _NONE) -> bool:
        """`instead_of` is what some of its owner's tasks hold, and how many they are."""
        account = entry.account
        if not account.capped:
            return True
        need, tasks = _NONE if entry in self._promised else (entry.total, entry.job.gang)
        if instead_of is not _NONE:
            need, tasks = need.minus(instead_of[0]), tasks - instead_of[1]
        if self.excess(account, need, tasks):
            return False
        team = account.parent
        return entry.job.borrow or team.guarantees(
            entry.total, self.used(team).plus(need).minus(entry.total)
        )

    def excess(
        self, account: Account, need: Resources, tasks: int = 1
    ) -> tuple[Account, str] | None:
        """Whose quota so much more would exceed, and in what."""
        for each in account.path:
            if each.has_quota:
                used = total(map(self.used, each.twins), need)
                count = sum(twin.task_count + self._more.get(twin, _NONE)[1] for twin in each.twins)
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
