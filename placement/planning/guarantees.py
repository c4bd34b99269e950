"""Which running jobs are within a guarantee. The rest run on borrowed room."""

from collections.abc import Container, Iterable, Mapping

from placement.model.resources import NOTHING, total
from placement.queue.accounts import Account, Accounts
from placement.queue.allowance import Allowance
from placement.queue.entry import Entry


def guaranteed(
    accounts: Accounts, running: Mapping[Account, Iterable[Entry]], going: Container[Entry] = ()
) -> dict[Entry, Account]:
    """Each with the lowest team whose guarantee covers it. The oldest are covered first."""
    under: dict[Account, list[Entry]] = {}
    for account, jobs in running.items():
        for team in account.path[1:]:
            if team.promised != NOTHING:
                staying = (job for job in jobs if not (job.tasks[0].dying or job in going))
                under.setdefault(team, []).extend(staying)
    covered: dict[Entry, Account] = {}
    for team in filter(under.__contains__, reversed(accounts.teams.values())):
        used = total(job.total for job in under[team] if job in covered)
        for job in sorted(under[team], key=_first_covered):
            if job not in covered and (not job.job.borrow or team.guarantees(job.total, used)):
                covered[job], used = team, used.plus(job.total)
    return covered


def guarantor(entry: Entry, allowance: Allowance) -> Account | None:
    """The lowest team whose guarantee has room for the waiting job, if no quota so far is full."""
    path = entry.account.path
    for place, team in enumerate(path[1:] if entry.job.borrow else path[1:2], 1):
        if team.guarantees(entry.total, allowance.used(team)):
            excess = allowance.excess(entry.account, entry.total, entry.job.gang)
            return None if excess and excess[0] in path[: place + 1] else team
    return None


def _first_covered(job: Entry) -> tuple[bool, float, int]:
    return job.job.borrow, job.tasks[0].launched_at, job.number
