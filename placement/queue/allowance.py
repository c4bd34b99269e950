"""The quotas as they would stand, had some more jobs started."""

from placement.model.resources import NOTHING, Resources
from placement.queue.accounts import Account
from placement.queue.entry import Entry


class Allowance:
    def __init__(self) -> None:
        self.started: dict[Entry, None] = {}
        self._promised: set[Entry] = set()
        self._more: dict[Account, tuple[Resources, int]] = {}

    def admits(self, entry: Entry) -> bool:
        if entry in self._promised:
            return not self.excess(entry.account, NOTHING, 0)
        return not entry.account.capped or not self.excess(
            entry.account, entry.total, entry.job.gang
        )

    def excess(self, account: Account, need: Resources, members: int = 1) -> str | None:
        more, tasks = self._more.get(account, (NOTHING, 0))
        return account.excess(
            account.used.plus(more).plus(need), account.task_count + tasks + members
        )

    def promise(self, entry: Entry) -> None:
        """Keep quota for a job that hosts are being cleared for."""
        if entry.account.capped:
            self._count(entry, 1)
            self._promised.add(entry)

    def start(self, entry: Entry) -> None:
        self.started[entry] = None
        if entry.account.capped and entry not in self._promised:
            self._count(entry, 1)

    def take_back(self, entry: Entry) -> None:
        del self.started[entry]
        if entry.account.capped and entry not in self._promised:
            self._count(entry, -1)

    def _count(self, entry: Entry, sign: int) -> None:
        more, tasks = self._more.get(entry.account, (NOTHING, 0))
        more = more.plus(entry.total) if sign > 0 else more.minus(entry.total)
        self._more[entry.account] = more, tasks + sign * entry.job.gang
