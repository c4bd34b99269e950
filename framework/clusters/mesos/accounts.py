"""Which account a task is launched under: its owner's, wherever that can be."""

import json
import pwd
from dataclasses import replace
from ipaddress import ip_address
from urllib.parse import urlsplit

from yarl import URL

from framework.clusters.mesos.agent_client import AgentClient
from framework.clusters.settings import MesosSettings
from placement.actions import Launch, Task
from placement.wire.mesos.fields import MALFORMED


class Accounts:
    """An agent that does not switch users runs all tasks as itself, yet fails one that names an
    account it lacks. For an agent on this machine we can tell both, so a trial cluster takes any
    owner's jobs as they are. Elsewhere that needs `mesos.run_as_owner = false`.
    """

    def __init__(self, agents: AgentClient, settings: MesosSettings) -> None:
        self._agents = agents
        self._settings = settings

    async def assign(self, launch: Launch, agent_url: str, hostname: str) -> Launch:
        launch = replace(launch, tasks=tuple(map(self._without_cache, launch.tasks)))
        stand_in_for = {task.job.user for task in launch.tasks}
        if self._settings.run_as_owner:
            if not _is_on_this_machine(agent_url):
                return launch
            stand_in_for = {owner for owner in stand_in_for if not _has_account(owner)}
            if not stand_in_for or not await self._runs_all_as_itself(agent_url, hostname):
                return launch
        tasks = (
            task._replace(job=task.job._replace(user=self._settings.account))
            if task.job.user in stand_in_for
            else task
            for task in launch.tasks
        )
        return replace(launch, tasks=tuple(tasks))

    def _without_cache(self, task: Task) -> Task:
        """The agent examines a cached URI as root, before it turns into the task's account."""
        job = task.job
        if not job.uris or job.user == self._settings.account:
            return task
        return task._replace(
            job=job._replace(uris=tuple(replace(u, cache=False) for u in job.uris))
        )

    async def _runs_all_as_itself(self, agent_url: str, hostname: str) -> bool:
        """Asked each time: an agent can come back at the same address with other flags."""
        try:
            _, body = await self._agents.get(URL(f"{agent_url}/flags"), hostname)
            return bool(json.loads(body)["flags"]["switch_user"] == "false")
        except (ConnectionError, *MALFORMED):
            return False


def _is_on_this_machine(url: str) -> bool:
    try:
        return ip_address(urlsplit(url).hostname or "").is_loopback
    except ValueError:
        return False


def _has_account(name: str) -> bool:
    try:
        pwd.getpwnam(name)
    except KeyError:
        return False
    return True
