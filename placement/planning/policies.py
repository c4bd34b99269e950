"""The policies. They differ in who may take the room that a blocked job guards."""

from dataclasses import dataclass, replace

from placement.settings import PoolSettings


@dataclass(frozen=True, slots=True)
class Policy:
    """The defaults are those of `window`."""

    max_guards: int | None = None
    """If set, this stands in for `window.guard_depth`."""
    guards_all: bool = False
    """The head guards every host that it could ever use, from now."""
    lets_pass: bool = True
    window_takes_guarded: bool = True
    """If false, the first W do so only where the guarding job's start is not known."""
    is_baseline: bool = False
    """Its window stays as it is, it never preempts, and only limits say when a task ends."""


_BY_NAME = {
    "window": Policy(),
    "lookahead": Policy(window_takes_guarded=False),
    "easy": Policy(max_guards=1, window_takes_guarded=False, is_baseline=True),
    "greedy": Policy(max_guards=0, is_baseline=True),
    "fcfs": Policy(max_guards=0, lets_pass=False, is_baseline=True),
}


def policy_for(settings: PoolSettings) -> Policy:
    policy = _BY_NAME[settings.policy]
    if settings.window.guard == "all" and not policy.is_baseline:
        return replace(policy, max_guards=1, guards_all=True)
    return policy
