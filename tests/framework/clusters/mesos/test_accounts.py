import pytest

from framework.clusters.mesos.accounts import Accounts
from framework.clusters.settings import MesosSettings
from placement.actions import Launch, Task
from placement.model.jobs import Job, Uri
from placement.model.resources import Resources
from placement.wire.mesos.command import write_command


@pytest.mark.anyio
@pytest.mark.parametrize("run_as_owner", [True, False])
async def test_only_the_operators_uris_are_sent_for_caching(run_as_owner):
    accounts = Accounts(None, MesosSettings(user="operator", run_as_owner=run_as_owner))
    uris = (Uri("/data/file", cache=True),)
    jobs = [Job(user, Resources(), user, uris=uris) for user in ("operator", "ann")]
    launch = Launch(1, "a", "*", ("o",), tuple(Task(job.id, job, ()) for job in jobs), 5)
    sent = await accounts.assign(launch, "", "agent")
    assert [write_command(task)["uris"][0]["cache"] for task in sent.tasks] == [True, False]
