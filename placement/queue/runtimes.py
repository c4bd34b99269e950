"""How long a job is expected to run, learned from jobs like it that have ended."""

import math
import re
from collections.abc import Hashable

from placement.model.jobs import Job

_MOST_KINDS = 100_000
_NUMBERS = re.compile(r"\d+")

_LastTwo = tuple[float, float]
"""Their mean, and the latest."""


def kind_of(job: Job) -> Hashable:
    """Equal for jobs that are alike. `train-7` is like `train-8`."""
    label = job.name or (job.group.name or job.group.id if job.group else "")
    return job.user, label and _NUMBERS.sub("", label), job.resources, job.gang, job.max_runtime


class RunTimes:
    def __init__(self) -> None:
        self._recent: dict[Hashable, _LastTwo] = {}
        self._older: dict[Hashable, _LastTwo] = {}
        """Both by kind and by owner. When the first fills up, it replaces the second."""

    def learn(self, kind: Hashable, user: str, seconds: float) -> None:
        if len(self._recent) >= _MOST_KINDS // 2:
            self._recent, self._older = {}, self._recent
        for key in (kind, user):
            known = self._recent.get(key) or self._older.get(key)
            self._recent[key] = (seconds + known[1]) / 2 if known else seconds, seconds

    def knows(self, kind_or_user: Hashable) -> bool:
        return kind_or_user in self._recent or kind_or_user in self._older

    def expect(self, job: Job, kind: Hashable) -> float:
        """Seconds, or infinity if nothing is known."""
        known = self._recent.get(kind) or self._older.get(kind)
        if known is None:
            if job.expected_runtime is not None:
                return job.expected_runtime
            known = self._recent.get(job.user) or self._older.get(job.user)
        return known[0] if known else math.inf
