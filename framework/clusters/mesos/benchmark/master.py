"""A stand-in master for one framework, quick enough that the server is what gets measured."""

import asyncio
import itertools
import json
import time
from base64 import b64encode
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web

from placement.wire.mesos.fields import Json

AGENT_CPUS = 4
UPDATES_PER_TASK = 3
_MEGABYTES_PER_CPU = 4096
_ALLOCATION_SECONDS = 0.2
_REPEAT_SECONDS = 10
_HEARTBEAT_SECONDS = 15


@dataclass(slots=True)
class _Agent:
    id: str
    free_cpus: int = AGENT_CPUS
    """Neither in use nor on offer."""
    refused_cpus: int = 0
    refused_until: float = 0


@dataclass(slots=True)
class _Task:
    id: str
    agent: _Agent
    untold: deque[str] = field(default_factory=lambda: deque(["TASK_STARTING", "TASK_RUNNING"]))
    """The first is repeated until it is acknowledged. Only then is the next one sent."""
    repeat: asyncio.TimerHandle | None = None


class StandInMaster:
    """Every task takes one cpu for `task_seconds`."""

    def __init__(self, agents: int, task_seconds: float) -> None:
        self.launched_at: dict[str, float] = {}
        self.acknowledged = 0
        self.finished = 0
        """Tasks whose end has been acknowledged."""
        self._agents = [_Agent(f"agent{number}") for number in range(agents)]
        self._task_seconds = task_seconds
        self._offers: dict[str, tuple[_Agent, int]] = {}
        self._tasks: dict[str, _Task] = {}
        self._numbers = itertools.count()
        self._suppressed = False
        self._events: asyncio.Queue[Json] = asyncio.Queue()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method == "GET":
            size = {"cpus": AGENT_CPUS, "mem": AGENT_CPUS * _MEGABYTES_PER_CPU}
            listed = [{"id": a.id, "hostname": a.id, "resources": size} for a in self._agents]
            return web.json_response({"slaves": listed})
        call = await request.json()
        if call["type"] == "SUBSCRIBE":
            await self._stream(request)
        self._obey(call["type"], call.get(call["type"].lower(), {}))
        return web.Response(status=202)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_ALLOCATION_SECONDS)
            now = time.monotonic()
            offers = [
                self._offer(agent)
                for agent in (() if self._suppressed else self._agents)
                if agent.free_cpus > (agent.refused_cpus if now < agent.refused_until else 0)
            ]
            if offers:
                self._emit("OFFERS", {"offers": offers})

    async def _stream(self, request: web.BaseRequest) -> None:
        response = web.StreamResponse(headers={"Mesos-Stream-Id": "only"})
        await response.prepare(request)
        batch: list[Json] = [{"type": "SUBSCRIBED", "subscribed": {"framework_id": {"value": "F"}}}]
        events: asyncio.Queue[Json] = asyncio.Queue()
        self._events = events
        self._release(list(self._offers), 0)
        while True:
            records = (json.dumps(event).encode() for event in batch)
            await response.write(b"".join(b"%d\n%s" % (len(data), data) for data in records))
            try:
                batch = [await asyncio.wait_for(events.get(), _HEARTBEAT_SECONDS)]
            except TimeoutError:
                batch = [{"type": "HEARTBEAT"}]
            batch += [events.get_nowait() for _ in range(events.qsize())]

    def _obey(self, kind: str, body: Json) -> None:
        offer_ids = [offer["value"] for offer in body.get("offer_ids", ())]
        match kind:
            case "ACCEPT":
                self._accept(offer_ids, body["operations"][0]["launch"]["task_infos"])
            case "DECLINE":
                self._release(offer_ids, body["filters"]["refuse_seconds"])
            case "ACKNOWLEDGE":
                self._acknowledge(body["task_id"]["value"], body["uuid"])
            case "SUPPRESS":
                self._suppressed = True
            case "REVIVE":
                self._suppressed = False
                for agent in self._agents:
                    agent.refused_until = 0
            case "RECONCILE":
                for asked in body["tasks"]:
                    is_known = asked["task_id"]["value"] in self._tasks
                    state = "TASK_RUNNING" if is_known else "TASK_UNKNOWN"
                    self._emit("UPDATE", {"status": {**asked, "state": state}})

    def _offer(self, agent: _Agent) -> Json:
        offer_id, cpus = f"offer{next(self._numbers)}", agent.free_cpus
        self._offers[offer_id], agent.free_cpus = (agent, cpus), 0
        amounts = {"cpus": cpus, "mem": cpus * _MEGABYTES_PER_CPU}
        return {
            "id": {"value": offer_id},
            "agent_id": {"value": agent.id},
            "hostname": agent.id,
            "allocation_info": {"role": "*"},
            "resources": [
                {"name": name, "type": "SCALAR", "scalar": {"value": amount}}
                for name, amount in amounts.items()
            ],
        }

    def _release(self, offer_ids: list[str], refuse_seconds: float) -> None:
        for offer_id in offer_ids:
            if offer_id in self._offers:
                agent, cpus = self._offers.pop(offer_id)
                agent.free_cpus += cpus
                agent.refused_cpus = agent.free_cpus
                agent.refused_until = time.monotonic() + refuse_seconds

    def _accept(self, offer_ids: list[str], task_infos: list[Json]) -> None:
        agent, _ = self._offers[offer_ids[0]]
        self._release(offer_ids, 0)
        for info in task_infos:
            task = _Task(info["task_id"]["value"], agent)
            agent.free_cpus -= 1
            self._tasks[task.id], self.launched_at[task.id] = task, time.monotonic()
            asyncio.get_running_loop().call_later(self._task_seconds, self._end, task)
            self._tell(task)

    def _end(self, task: _Task) -> None:
        task.agent.free_cpus += 1
        task.untold.append("TASK_FINISHED")
        if len(task.untold) == 1:
            self._tell(task)

    def _acknowledge(self, task_id: str, uuid: str) -> None:
        task = self._tasks.get(task_id)
        if task and task.repeat and task.untold and uuid == _uuid(task):
            task.repeat.cancel()
            self.acknowledged += 1
            if task.untold.popleft() == "TASK_FINISHED":
                del self._tasks[task_id]
                self.finished += 1
            elif task.untold:
                self._tell(task)

    def _tell(self, task: _Task, pause: float = _REPEAT_SECONDS) -> None:
        ids = {"task_id": {"value": task.id}, "agent_id": {"value": task.agent.id}}
        self._emit("UPDATE", {"status": {**ids, "state": task.untold[0], "uuid": _uuid(task)}})
        task.repeat = asyncio.get_running_loop().call_later(pause, self._tell, task, 2 * pause)

    def _emit(self, kind: str, body: Json) -> None:
        self._events.put_nowait({"type": kind, kind.lower(): body})


def _uuid(task: _Task) -> str:
    return b64encode(task.untold[0].encode()).decode()
