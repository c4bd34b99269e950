"""The policies. They differ in who may pass a job that does not fit."""

from placement.model.jobs import Job
from placement.settings import PoolSettings


class Policy:
    shrinks = False
    """Whether the window does, and the head reclaims."""
    lets_pass = True
    goes_by_limits = False
    ends_at_window = False
    """Whether no job beyond the window is tried while the head fits."""
    weighs_reclaim = False

    def order(self, job: Job) -> float:
        return 0


class WindowPolicy(Policy):
    shrinks = ends_at_window = True


class Easy(Policy):
    goes_by_limits = True


class Lookahead(Policy):
    shrinks = goes_by_limits = weighs_reclaim = True

    def order(self, job: Job) -> float:
        return job.max_runtime or float("inf")


class Fcfs(Policy):
    lets_pass = False


_BY_NAME = {
    "window": WindowPolicy(),
    "lookahead": Lookahead(),
    "easy": Easy(),
    "greedy": Policy(),
    "fcfs": Fcfs(),
}


def policy_for(settings: PoolSettings) -> Policy:
    return _BY_NAME[settings.policy]
