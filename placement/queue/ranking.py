"""The queue as a lazy merge of lines, so that a cycle pays only for what it reads.

A team's line is the merge of its members' lines, and the teams' lines are merged by the same rule.
"""

import heapq
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from operator import itemgetter

from placement.cluster.fleet import Fleet
from placement.queue.accounts import Account, Accounts
from placement.queue.allowance import Allowance
from placement.queue.entry import Entry, Rank, own_order
from placement.queue.line import Line
from placement.queue.rank import Ranked, Usage, by_rank, by_team_rank, earliest_rank, with_dru
from placement.queue.shares import Shares
from placement.queue.siblings import Bound, Siblings
from placement.queue.usage import Divisors

_JOB = itemgetter(4)


class DruRanking:
    own_order = staticmethod(own_order)

    def __init__(
        self, accounts: Accounts, fleet: Fleet, running: Mapping[Account, Iterable[Entry]]
    ) -> None:
        self.lines: dict[Account, Line] = {}
        self._under: dict[Account, Siblings] = {}
        """By parent, the accounts with a line."""
        self._changed: dict[Account, None] = {}
        """Since the last `refresh`."""
        self._accounts = accounts
        self._fleet = fleet
        self._running = running

    def add(self, entry: Entry) -> None:
        account = entry.account
        if account not in self.lines:
            self.lines[account] = Line(account, self._running)
            self._link(account)
        self.lines[account].add(entry)
        self._changed[account] = None

    def remove(self, entry: Entry) -> None:
        line = self.lines[entry.account]
        line.remove(entry)
        self._changed[entry.account] = None
        if not line.entries:
            del self.lines[entry.account]
            for account in entry.account.path:
                if self._under[account.parent].remove(account):
                    break
                del self._under[account.parent]

    def usage_changed(self, entry: Entry) -> None:
        """Its task began or ended, which may also have taught how long its owner's jobs run."""
        if line := self.lines.get(entry.account):
            line.expect(entry.runs.shortest_mean())
            self._changed[entry.account] = None

    def reload(self) -> None:
        self._under.clear()
        for account, line in self.lines.items():
            line.reload_quota()
            self._link(account)

    def refresh(self, now: float, became_first: Callable[[Entry], float]) -> None:
        """Before a cycle. Only this and the changes above write, so that asking changes nothing."""
        for account in self._changed:
            if line := self.lines.get(account):
                line.refresh(became_first)
                self._under[account.parent].changed[account] = None
        self._changed.clear()
        for parent, siblings in self._under.items():
            if siblings.are_worth_bounding():
                siblings.update_bounds(self._shares().split(parent), now, self._bound)

    def order(
        self,
        now: float,
        allowance: Allowance,
        ranks: dict[Entry, Rank],
        among: Mapping[Account, Iterable[Entry]] | None = None,
    ) -> Iterator[Entry]:
        """`ranks` gets those read. `among` stands in for the lines, as if no other job waited."""
        if not self.lines:
            return
        shares, lookahead = self._shares(), self._accounts.settings.window.max
        wanted = None if among is None else {each for user in among for each in user.path}

        def ranked(account: Account) -> Iterator[Ranked]:
            usage = _usage(account, shares.of(account), now)
            if account.is_team:
                return by_team_rank(merged(account), account, usage, now)
            line = self.lines[account]
            jobs = line.within_quota(allowance) if among is None else among[account]
            return by_rank(jobs, usage, now, line.shortest, lookahead)

        def merged(parent: Account) -> Iterator[Ranked]:
            siblings = self._under[parent]
            if (
                wanted is None
                and not self._changed
                and siblings.bounds_hold(shares.split(parent), now)
            ):
                return siblings.merge(ranked)
            lines = [ranked(each) for each in siblings.accounts if wanted is None or each in wanted]
            return lines[0] if len(lines) == 1 else iter(heapq.merge(*lines))

        for its_class, due, _, _, entry in merged(self._accounts.root):
            ranks.setdefault(entry, (its_class, due))
            yield entry

    def owners(self) -> Collection[Account]:
        return self.lines

    def line_of(self, account: Account, now: float) -> Iterator[Entry]:
        """By rank, with the jobs that a quota keeps out."""
        line, usage = self.lines[account], _usage(account, self._shares().of(account), now)
        return map(
            _JOB,
            by_rank(line.entries, usage, now, line.shortest, self._accounts.settings.window.max),
        )

    def explain(self, entry: Entry, now: float, most: int) -> tuple[float, float] | None:
        """Its DRU and its owner's remembered DRU, if it is among the first `most` of their line."""
        usage = _usage(entry.account, self._shares().of(entry.account), now)
        line = self.lines[entry.account].within_quota(Allowance())
        found = zip(range(most), with_dru(line, usage), strict=False)
        return next(((dru, usage.remembered) for _, (job, dru) in found if job is entry), None)

    def _shares(self) -> Shares:
        return Shares(self._accounts, self._fleet.supply())

    def _link(self, user: Account) -> None:
        for account in user.path:
            if account.parent not in self._under:
                self._under[account.parent] = Siblings()
            self._under[account.parent].add(account)

    def _bound(self, account: Account, split: Divisors, now: float, until: float) -> Bound:
        if account.is_team or account.capped:  # Its first job may be any.
            return -math.inf, -math.inf, 0, account.name, account.is_team, account
        line, share = self.lines[account], self._shares().given(account, split)
        usage = min(_usage(account, share, now), _usage(account, share, until))
        return *earliest_rank(line.entries, usage, now, line.shortest), account.name, False, account


def _usage(account: Account, share: Divisors, now: float) -> Usage:
    return Usage(account.used, account.remembered.dru(now, account.used, share), share)
