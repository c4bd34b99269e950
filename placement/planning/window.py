"""The shrinking window: how many queued jobs may compete for the room that the head guards.

While the head stays unplaced the window shrinks, until that room is the head's alone.
"""

from placement.settings import Window as WindowSettings


class Window:
    def __init__(self, settings: WindowSettings, *, shrinks: bool) -> None:
        self.max = self.size = settings.max
        self.shrinks = shrinks
        self._scaleback = settings.scaleback

    def resize(self, *, head_placed: bool) -> None:
        if head_placed:
            self.reset()
        elif self.shrinks:
            self.size = max(1, int(self.size * self._scaleback))

    def reset(self) -> None:
        self.size = self.max
