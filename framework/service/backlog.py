"""The calls that wait to go to the cluster: which goes next, and which must not pass which."""

import heapq
from collections import OrderedDict, deque
from itertools import count
from typing import NamedTuple

from framework.broker.queue import Priority
from framework.clusters.driver import Call
from placement.actions import (
    Acknowledge,
    Decline,
    Fence,
    Kill,
    Launch,
    Reconcile,
    Revive,
    Suppress,
)

MAX_ACKNOWLEDGEMENTS = 100_000
"""Any more are dropped, and the cluster repeats their updates."""

_MAX_OFFERS_PER_DECLINE = 1000


class Outgoing(NamedTuple):
    call: Call
    priority: Priority
    session: int
    posted_at: float


class BacklogFigures(NamedTuple):
    waiting: int = 0
    oldest_seconds: float = 0
    """How long the oldest call has waited."""
    urgent_seconds: float = 0
    """The same among launches and kills."""
    dropped: int = 0
    """Acknowledgements that there was no room for, since the start."""


class _FairLine:
    """Users' launches take turns, so that one user's flood does not hold up another's job.

    Any other call stays behind all that came before it.
    """

    def __init__(self) -> None:
        self._heap: list[tuple[int, int, Outgoing]] = []
        self._numbers = count()
        self._round = self._last_round = 0
        self._next_round: dict[str, int] = {}
        """By user."""

    def __len__(self) -> int:
        return len(self._heap)

    def put(self, outgoing: Outgoing) -> None:
        its_round = self._last_round
        if isinstance(outgoing.call, Launch):
            rounds = {t.job.user: self._next_round.get(t.job.user, 0) for t in outgoing.call.tasks}
            its_round = max(self._round, min(rounds.values(), default=0))
            self._next_round |= {user: max(due, its_round + 1) for user, due in rounds.items()}
        self._last_round = max(self._last_round, its_round)
        heapq.heappush(self._heap, (its_round, next(self._numbers), outgoing))

    def take(self) -> Outgoing:
        self._round, _, outgoing = heapq.heappop(self._heap)
        if not self._heap:
            self._next_round.clear()
        return outgoing

    def oldest(self) -> Outgoing | None:
        return min(self._heap, key=lambda item: item[1])[2] if self._heap else None


class Backlog:
    """Calls about tasks go first, then those about offers, then acknowledgements.

    The first two kinds are bounded by the offers and tasks that there are.
    """

    def __init__(self, max_acknowledgements: int = MAX_ACKNOWLEDGEMENTS) -> None:
        self._max_acknowledgements = max_acknowledgements
        self._about_tasks = _FairLine()
        self._about_offers: deque[Outgoing] = deque()
        self._acknowledgements: OrderedDict[Call, Outgoing] = OrderedDict()
        self._dropped = 0

    def __len__(self) -> int:
        return len(self._about_tasks) + len(self._about_offers) + len(self._acknowledgements)

    def put(self, outgoing: Outgoing) -> None:
        call, known = outgoing.call, self._acknowledgements
        if isinstance(call, Launch | Fence | Kill | Reconcile):
            self._about_tasks.put(outgoing)
        elif not isinstance(call, Acknowledge):
            self._about_offers.append(outgoing)
        elif earlier := known.get(call):  # The update was repeated while this waited.
            known[call] = outgoing._replace(posted_at=earlier.posted_at)
        elif len(known) < self._max_acknowledgements:
            known[call] = outgoing
        else:
            self._dropped += 1

    def take(self) -> Outgoing:
        if self._about_tasks:
            return self._about_tasks.take()
        if self._about_offers:
            return self._gather(self._about_offers.popleft())
        return self._acknowledgements.popitem(last=False)[1]

    def figures(self, now: float) -> BacklogFigures:
        lines = self._about_offers, self._acknowledgements.values()
        oldest = self._about_tasks.oldest(), *(next(iter(line), None) for line in lines)
        waits = [now - outgoing.posted_at if outgoing else 0 for outgoing in oldest]
        return BacklogFigures(len(self), max(waits), waits[0], self._dropped)

    def _gather(self, first: Outgoing) -> Outgoing:
        """A decline takes along the like ones behind it, up to the next call of another kind."""
        if not isinstance(first.call, Decline):
            return first
        line, seconds = self._about_offers, first.call.refuse_seconds
        offer_ids, unlike = list(first.call.offer_ids), []
        for _ in range(min(len(line), _MAX_OFFERS_PER_DECLINE)):
            call = line[0].call
            if not isinstance(call, Decline) or len(offer_ids) >= _MAX_OFFERS_PER_DECLINE:
                break
            outgoing = line.popleft()
            if (call.refuse_seconds, outgoing.session) == (seconds, first.session):
                offer_ids += call.offer_ids
            else:
                unlike.append(outgoing)
        line.extendleft(reversed(unlike))
        return first._replace(call=Decline(tuple(offer_ids), seconds))


def must_follow(call: Call, earlier: Call) -> bool:
    """Whether `call` has to wait for the answer to one that is still on its way."""
    match call:
        case Fence() | Reconcile():
            # A RECONCILE that overtook an ACCEPT would find no task, and the job would run twice.
            return isinstance(earlier, Launch)
        case Kill():
            return isinstance(earlier, Launch) and any(t.id == call.task_id for t in earlier.tasks)
        case Suppress() | Revive():
            # A REVIVE clears only the filters that the master has heard of.
            return isinstance(earlier, Decline | Suppress | Revive)
        case Decline():
            return isinstance(earlier, Suppress | Revive)
    return False
