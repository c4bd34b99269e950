"""What every layer may use while an event is handled: the time, actions, alarms and counters."""

import math
from collections import Counter
from dataclasses import dataclass, field

from placement.actions import Action
from placement.alarms import Alarms


@dataclass(slots=True)
class Tally:
    offers: Counter[str] = field(default_factory=Counter)
    preemptions: Counter[str] = field(default_factory=Counter)
    offers_stashed: int = 0
    launch_failures: int = 0
    launches: int = 0
    hint_errors: int = 0
    plugin_errors: int = 0
    extender_errors: int = 0
    flush_rescues: int = 0


class Effects:
    def __init__(self) -> None:
        self.now = -math.inf
        self.began_at = math.inf
        """The time of the first event."""
        self.events = 0
        """How many have been handled."""
        self.actions: list[Action] = []
        self.emit = self.actions.append
        self.alarms = Alarms(self.actions)
        self.tally = Tally()
