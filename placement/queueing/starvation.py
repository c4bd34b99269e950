"""DRU alone ranks a big job behind small ones for ever. This sends it to the front."""

import math

from placement.queueing.dru import DruRanking
from placement.state.pool import Pool


def promote_starved(pool: Pool, ranking: DruRanking, now: float) -> float:
    """Promote each user's long-standing first job. Returns when the next one falls due."""
    _note_firsts(ranking, now)
    split = None
    for account, (entry, since) in ranking.firsts.items():
        due = since + pool.settings.queue.starve_after
        if now < due:
            return due
        if entry.promoted_at is None:
            split = split or pool.accounts.equal_split(pool.fleet.supply())
            if pool.accounts.divisors(account, split).dru(ranking.running(account)) < 1:
                entry.promoted_at = now
                entry.note(now, "went to the front, having been its owner's first job for so long")
                ranking.promoted[entry] = None
                if entry is not pool.head:
                    pool.touch()
    return math.inf


def _note_firsts(ranking: DruRanking, now: float) -> None:
    for account in ranking.moved:
        lane = ranking.lanes.get(account) if account.queued else None
        first = next((e for e in lane.eligible() if e.agent is None), None) if lane else None
        known = ranking.firsts.get(account)
        if known is None or known[0] is not first:
            ranking.firsts.pop(account, None)
            if first is not None:
                ranking.firsts[account] = first, now
    ranking.moved.clear()
