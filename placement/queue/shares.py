"""Each account's share: what is stated for a user, or else its part of its parent's."""

import math
from collections.abc import Callable

from placement.model.resources import Resources
from placement.queue.accounts import Account, Accounts
from placement.queue.usage import Divisors


class Shares:
    """Of a pool at one moment, or of `part` of it. `weight_under` a parent shares its share."""

    def __init__(
        self,
        accounts: Accounts,
        supply: Resources,
        part: Resources | None = None,
        weight_under: Callable[[Account], float] = Account.active_weight,
    ) -> None:
        self._accounts = accounts
        self._supply, self._part = supply, part or supply
        self._weight_under = weight_under
        self._splits: dict[Account, Divisors] = {}

    def of(self, account: Account) -> Divisors:
        split = self._splits.get(account.parent) or self.split(account.parent)
        return self.given(account, split)

    def given(self, account: Account, split: Divisors) -> Divisors:
        """Its share, where each of its parent's children has `split` for each unit of weight."""
        weight = account.weight
        if account.is_team:
            return Divisors(weight * split.cpus, weight * split.mem, weight * split.gpus)
        if not any(account.stated):
            return split
        (cpus, mem, gpus), supply, part = account.stated, self._supply, self._part
        if part is not supply:
            cpus, mem = cpus * part.cpus / (supply.cpus or 1), mem * part.mem / (supply.mem or 1)
            gpus = gpus * part.gpus / (supply.gpus or 1)
        return self._counting(cpus or split.cpus, mem or split.mem, gpus or split.gpus)

    def split(self, parent: Account) -> Divisors:
        if parent not in self._splits:
            part, weight = self._part, self._weight_under(parent) or 1
            is_root = parent is self._accounts.root
            cpus, mem, gpus = (part.cpus, part.mem, part.gpus) if is_root else self.of(parent)
            self._splits[parent] = self._counting(cpus / weight, mem / weight, gpus / weight)
        return self._splits[parent]

    def dru(self, account: Account) -> float:
        return self.of(account).dru(account.used)

    def _counting(self, cpus: float, mem: float, gpus: float) -> Divisors:
        if self._accounts.settings.dru_mode == "gpu":
            cpus = mem = 0
        return Divisors(cpus or math.inf, mem or math.inf, gpus or math.inf)
