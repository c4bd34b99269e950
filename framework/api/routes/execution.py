"""A command beside a running task, over a WebSocket."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, WebSocket, WebSocketDisconnect

from framework.api.access import Context, SignedIn
from framework.api.errors import passing_failures
from framework.api.schemas.execution import SIZE, Channel
from framework.api.schemas.fields import Argument, Id
from framework.clusters.processes import Process
from framework.service.errors import ConflictError, NotFoundError
from placement.errors import InputError
from placement.model.lifecycle import AttemptState
from placement.model.records import Attempt

router = APIRouter()


@router.websocket("/jobs/{job_id}/exec")
async def execute(
    socket: WebSocket,
    job_id: Id,
    context: SignedIn,
    command: Annotated[list[Argument], Query(min_length=1)],
    terminal: bool = False,
    member: Annotated[int, Query(ge=0)] = 0,
) -> None:
    attempt = await _running(context, job_id, member)
    start = context.service.cluster.execute
    if start is None:
        raise InputError("exec works on Kubernetes and the embedded host, not on Mesos")
    with passing_failures():
        async with start(attempt, command, terminal) as process:
            await socket.accept()
            context.log_change(f"ran a command beside task {attempt.task_id}")
            both = [asyncio.create_task(each(socket, process)) for each in (_listen, _tell)]
            try:
                await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in both:
                    task.cancel()
                await asyncio.wait(both)


async def _running(context: Context, job_id: str, member: int) -> Attempt:
    record = await context.service.jobs.one(job_id)
    context.caller.require_owner([record])
    context.require_may_run([record.job])
    if member >= record.job.gang:
        raise NotFoundError(f"job {job_id} has no member {member}")
    if workload := record.job.workload:
        pod = f"-n {record.job.user} {workload.pods[member].name}"
        raise ConflictError(f"job {job_id} is a pod; use `kubectl exec {pod}`")
    if not record.attempts or record.attempt_of(member).state is not AttemptState.RUNNING:
        raise ConflictError(f"job {job_id} is not running")
    return record.attempt_of(member)


async def _listen(socket: WebSocket, process: Process) -> None:
    while message := (await socket.receive()).get("bytes"):
        with suppress(ConnectionError):  # Its output says how it ended.
            if message[0] == Channel.INPUT:
                await process.write(message[1:])
            elif message[0] == Channel.SIZE and len(message) == 1 + SIZE.size:
                await process.resize(*SIZE.unpack(message[1:]))


async def _tell(socket: WebSocket, process: Process) -> None:
    with suppress(WebSocketDisconnect):
        try:
            async for channel, data in process.output():
                await socket.send_bytes(bytes([channel]) + data)
            await socket.send_bytes(bytes([Channel.STATUS, process.status & 255]))
        except (ConnectionError, InputError) as error:
            await socket.send_bytes(bytes([Channel.FAILURE]) + str(error).encode(errors="replace"))
        # Closing first, with input still on its way, would reset the connection and lose the above.
        await asyncio.sleep(60)
