"""The rules for one kind of work. It has no clock or task of its own."""

import heapq
import math
from collections.abc import Hashable
from dataclasses import dataclass
from enum import IntEnum
from itertools import count
from typing import Generic, NamedTuple, TypeVar

Key = TypeVar("Key", bound=Hashable)


class Priority(IntEnum):
    """Who asked for the work. The smaller is the more urgent."""

    USER = 0
    CLUSTER = 1
    TIMER = 2


class StaleTokenError(Exception):
    """That delivery is over: it was answered already, or missed its deadline."""


@dataclass(frozen=True, slots=True)
class Policy:
    workers: int
    deadline: float
    delivery_limit: int
    retry_delay: float


@dataclass(frozen=True, slots=True)
class Delivery(Generic[Key]):
    key: Key
    priority: Priority
    token: int
    deadline: float


class QueueFigures(NamedTuple):
    ready: int
    blocked: int
    """Waiting to be retried, or for a delivery of the same key to end."""
    leased: int
    retried: int
    exhausted: int
    """Like `retried`, a total since the start."""


@dataclass(slots=True)
class _Request:
    priority: Priority
    ticket: int
    deliveries: int = 0
    blocked: bool = False


class WorkQueue(Generic[Key]):
    """Ordered by priority, then by age. A key is never out with two workers at once."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._numbers = count()
        self._waiting: dict[Key, _Request] = {}
        self._leased: dict[Key, tuple[Delivery[Key], _Request]] = {}
        # An entry that no longer matches its request is skipped when it surfaces.
        self._ready: list[tuple[Priority, int, Key]] = []
        self._retries: list[tuple[float, int, Key]] = []
        self._blocked = self._retried = self._exhausted = 0

    def put(self, key: Key, priority: Priority) -> None:
        """Asking again keeps the earlier place and the more urgent level."""
        request = self._waiting.get(key)
        if request is None:
            request = _Request(priority, next(self._numbers))
            self._wait(key, request, blocked=key in self._leased)
        elif priority < request.priority:
            request.priority = priority
            if not request.blocked:
                heapq.heappush(self._ready, (priority, request.ticket, key))

    def admit_retries(self, now: float) -> None:
        """Those that have waited long enough go back to their old places."""
        while self._retries and self._retries[0][0] <= now:
            self._unblock(heapq.heappop(self._retries)[2])

    def lease(self, now: float) -> Delivery[Key] | None:
        while self._ready:
            _, ticket, key = heapq.heappop(self._ready)
            request = self._waiting.get(key)
            if request and not request.blocked and request.ticket == ticket:
                del self._waiting[key]
                request.deliveries += 1
                deadline = now + self._policy.deadline
                delivery = Delivery(key, request.priority, next(self._numbers), deadline)
                self._leased[key] = delivery, request
                return delivery
        return None

    def ack(self, key: Key, token: int) -> None:
        self._release(key, token)
        self._unblock(key)

    def nack(self, key: Key, token: int, now: float) -> bool:
        """Whether it will be delivered again. If not, it has reached the delivery limit."""
        request = self._release(key, token)
        if request.deliveries >= self._policy.delivery_limit:
            self._exhausted += 1
            self._unblock(key)
            return False
        if follow_up := self._waiting.pop(key, None):  # The retry serves both.
            self._blocked -= 1
            request.priority = min(request.priority, follow_up.priority)
        self._wait(key, request, blocked=True)
        delay = self._policy.retry_delay * 2 ** (request.deliveries - 1)
        heapq.heappush(self._retries, (now + delay, request.ticket, key))
        self._retried += 1
        return True

    def overdue(self, now: float) -> list[Delivery[Key]]:
        """The deliveries past their deadline, for the caller to nack."""
        return [delivery for delivery, _ in self._leased.values() if delivery.deadline <= now]

    def next_change(self) -> float:
        """When a retry or a deadline next falls due."""
        retry = self._retries[0][0] if self._retries else math.inf
        return min([retry, *(delivery.deadline for delivery, _ in self._leased.values())])

    def figures(self) -> QueueFigures:
        ready = len(self._waiting) - self._blocked
        return QueueFigures(ready, self._blocked, len(self._leased), self._retried, self._exhausted)

    def _wait(self, key: Key, request: _Request, *, blocked: bool) -> None:
        self._waiting[key] = request
        request.blocked = True
        self._blocked += 1
        if not blocked:
            self._unblock(key)

    def _unblock(self, key: Key) -> None:
        if request := self._waiting.get(key):
            request.blocked = False
            self._blocked -= 1
            heapq.heappush(self._ready, (request.priority, request.ticket, key))

    def _release(self, key: Key, token: int) -> _Request:
        if key not in self._leased or self._leased[key][0].token != token:
            raise StaleTokenError(f"delivery {token} is over")
        return self._leased.pop(key)[1]
