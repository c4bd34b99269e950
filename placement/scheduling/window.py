"""The shrinking window: how many queued jobs may compete for the hosts that the head could use.

While the head stays unplaced the window shrinks, until only the head is tried and whatever is
freed gathers for it.
"""

from placement.settings import PoolSettings


class Window:
    def __init__(self, settings: PoolSettings) -> None:
        self.max = self.size = settings.window.max
        self.shrinks = settings.policy in ("window", "lookahead")
        self._scaleback = settings.window.scaleback

    def resize(self, *, head_placed: bool) -> None:
        if head_placed:
            self.reset()
        elif self.shrinks:
            self.size = max(1, int(self.size * self._scaleback))

    def reset(self) -> None:
        self.size = self.max
