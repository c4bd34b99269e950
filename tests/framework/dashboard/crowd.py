"""`offerpack serve` on a pretended cluster, with more hosts than one machine can run Mesos for.

Each host is offered once, and every task that is launched runs for ever.
"""

import asyncio
import sys
from dataclasses import replace

from framework.cli.main import main
from framework.server import process
from placement import Host, Offer, Part, Resources, TaskState
from placement.actions import Launch
from placement.events import AgentsReported, OffersReceived, Subscribed, TaskUpdated


class Crowd:
    sandboxes = None

    def __init__(self, size):
        shape = Resources.of(16, 65536)
        self._hosts = [Host(f"node{n:04}", shape, (("rack", f"r{n // 40}"),)) for n in range(size)]

    async def run(self, framework_id, deliver):
        self._deliver = deliver
        deliver(Subscribed("crowd"))
        deliver(AgentsReported({host.name: host for host in self._hosts}))
        deliver(OffersReceived(tuple(map(offer_of, self._hosts))))
        await asyncio.Future()

    async def send(self, call):
        for task in call.tasks if isinstance(call, Launch) else ():
            self._deliver(TaskUpdated(task.id, TaskState.RUNNING, call.agent_id))


def offer_of(host):
    return Offer(host.name, host.name, host.name, (Part(host.resources),), "*", host.attributes)


if __name__ == "__main__":
    crowd = Crowd(int(sys.argv[1]))
    open_cluster = process.open_cluster
    process.open_cluster = lambda *args, **flags: replace(
        open_cluster(*args, **flags), driver=crowd
    )
    sys.argv[1:] = sys.argv[sys.argv.index("serve") :]
    main()
