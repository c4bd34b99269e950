"""The calls that wait to go to the cluster: which goes next, and which must not pass which."""

from collections import OrderedDict, deque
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


class Letter(NamedTuple):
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


class Backlog:
    """Calls about tasks go first, then those about offers, then acknowledgements.

    The first two kinds are bounded by the offers and tasks that there are.
    """

    def __init__(self, max_acknowledgements: int = MAX_ACKNOWLEDGEMENTS) -> None:
        self._max_acknowledgements = max_acknowledgements
        self._about_tasks: deque[Letter] = deque()
        self._about_offers: deque[Letter] = deque()
        self._acknowledgements: OrderedDict[Call, Letter] = OrderedDict()
        self._dropped = 0

    def __len__(self) -> int:
        return len(self._about_tasks) + len(self._about_offers) + len(self._acknowledgements)

    def put(self, letter: Letter) -> None:
        call, known = letter.call, self._acknowledgements
        if isinstance(call, Launch | Fence | Kill | Reconcile):
            self._about_tasks.append(letter)
        elif not isinstance(call, Acknowledge):
            self._about_offers.append(letter)
        elif earlier := known.get(call):  # The update was repeated while this waited.
            known[call] = letter._replace(posted_at=earlier.posted_at)
        elif len(known) < self._max_acknowledgements:
            known[call] = letter
        else:
            self._dropped += 1

    def take(self) -> Letter:
        if self._about_tasks:
            return self._about_tasks.popleft()
        if self._about_offers:
            return self._gather(self._about_offers.popleft())
        return self._acknowledgements.popitem(last=False)[1]

    def figures(self, now: float) -> BacklogFigures:
        lines = self._about_tasks, self._about_offers, self._acknowledgements.values()
        waits = [now - next(iter(line)).posted_at if line else 0 for line in lines]
        return BacklogFigures(len(self), max(waits), waits[0], self._dropped)

    def _gather(self, first: Letter) -> Letter:
        """A decline takes along the like ones behind it, up to the next call of another kind."""
        if not isinstance(first.call, Decline):
            return first
        line, seconds = self._about_offers, first.call.refuse_seconds
        offer_ids, unlike = list(first.call.offer_ids), []
        for _ in range(min(len(line), _MAX_OFFERS_PER_DECLINE)):
            call = line[0].call
            if not isinstance(call, Decline) or len(offer_ids) >= _MAX_OFFERS_PER_DECLINE:
                break
            letter = line.popleft()
            if (call.refuse_seconds, letter.session) == (seconds, first.session):
                offer_ids += call.offer_ids
            else:
                unlike.append(letter)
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
