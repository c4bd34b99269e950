"""The bookkeeping of a task taking and leaving its place on an agent."""

import math

from placement.state.agent import Agent
from placement.state.entry import Entry


def occupy(entry: Entry, agent: Agent, started_at: float) -> None:
    job, need, account = entry.record.job, entry.need, entry.account
    entry.agent = agent
    entry.ends_by = math.inf if job.max_runtime is None else started_at + job.max_runtime
    agent.tasks[entry] = account.tasks[entry] = None
    agent.used = agent.used.plus(need)
    agent.spare = agent.spare.minus(need)
    agent.exclusive_tasks += job.exclusive
    account.used = account.used.plus(need)
    if job.group:
        entry.pool.groups[job.user, job.group.id].add(entry, agent)
    agent.changed()


def vacate(entry: Entry, agent: Agent, now: float) -> None:
    job, need, account = entry.record.job, entry.need, entry.account
    entry.agent = None
    del agent.tasks[entry], account.tasks[entry]
    if agent.dying:
        agent.dying.pop(entry, None)
        entry.pool.dying.pop(entry, None)
    agent.used = agent.used.minus(need)
    agent.exclusive_tasks -= job.exclusive
    agent.emptied_at = now
    account.used = account.used.minus(need)
    if job.group:
        entry.pool.groups[job.user, job.group.id].remove(entry)
    # The offer of what it held may have overtaken the news of its end.
    spare, unused = agent.spare.plus(need), agent.size.minus(agent.used)
    agent.spare = spare if unused.covers(spare) else spare.least(unused).most(agent.offered)
    agent.pool.fleet.awaited.setdefault(agent, now)
    agent.changed()
