"""Capacity advice for one pool, as `summary.json` has it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Trial:
    """How the pool's jobs fare with more hosts, or with fewer."""

    add_hosts: int
    mean_wait: float
    max_wait: float
    unplaceable: int


@dataclass(frozen=True, slots=True)
class Purchase:
    like: str
    """A host of this shape."""
    size: dict[str, float]
    add_hosts: int


@dataclass(frozen=True, slots=True)
class Advice:
    pool: str
    add_hosts: int | None
    """0 if the target is met, or if more hosts would not help. None if it was not sought."""
    reason: str
    target_wait: float
    like: str | None = None
    """The host that is to be copied, or of whose kind some could go."""
    spare_hosts: int | None = 0
    cause: str | None = None
    """What keeps waits over the target however many hosts there are."""
    trials: tuple[Trial, ...] = ()
    alternatives: tuple[Purchase, ...] = ()
    """Other shapes, of which any one would do instead."""
