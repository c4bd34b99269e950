"""An agent's fetcher takes a task's files from this server, which later reads its outputs there."""

import shlex
import tarfile
from collections.abc import AsyncIterator
from functools import partial
from pathlib import PurePosixPath

from framework.clusters.driver import SandboxFile
from framework.clusters.mesos.sandboxes import AgentSandboxes
from framework.clusters.transfers import Publish, Source, Transfers
from framework.store.files.archives import END, LOGS, Stream, header, padding
from placement.actions import Task
from placement.errors import InputError
from placement.model.jobs import Job, Pairs, Uri
from placement.model.records import Attempt
from placement.wire.mesos.command import INPUTS_FILE, SECRETS_FILE

_Listing = list[tuple[str, str, float]]


class AgentTransfers(Transfers):
    def __init__(self, sandboxes: AgentSandboxes) -> None:
        self._sandboxes = sandboxes

    def supply(self, task: Task, secrets: Pairs, inputs: Source, publish: Publish) -> Task:
        """Secrets come in a file, since Mesos shows a task's command and variables to others."""
        job, steps, uris = task.job, [], list(task.job.uris)
        if job.has_files:
            uris.append(Uri(f"{publish(inputs)}/{INPUTS_FILE}"))
            steps.append(f"command -p rm -f {INPUTS_FILE}")
        if secrets:
            uris.append(Uri(f"{publish(partial(_exports, secrets))}/{SECRETS_FILE}"))
            steps += [f". ./{SECRETS_FILE}", f"command -p rm {SECRETS_FILE} || exit"]
        command = "\n".join([*steps, job.command])
        return task._replace(job=job._replace(command=command, uris=tuple(uris)))

    async def awaits_inputs(self, attempt: Attempt) -> bool:
        return False

    async def fill(self, attempt: Attempt, inputs: Stream) -> None:
        raise AssertionError("a task runs only once its files have been fetched")

    async def pack(self, job: Job, attempt: Attempt) -> AsyncIterator[bytes]:
        try:
            await self._sandboxes.browse(attempt, "")
        except FileNotFoundError:
            raise FileNotFoundError(f"{attempt.host} no longer has the sandbox") from None
        return self._archive(job, attempt)

    async def _archive(self, job: Job, attempt: Attempt) -> AsyncIterator[bytes]:
        for path in job.outputs:
            for file in await self._browse(attempt, str(PurePosixPath(path).parent)):
                if path in (".", file.path) and file.path not in (*LOGS, SECRETS_FILE):
                    async for chunk in self._members(attempt, file, ()):
                        yield chunk
        yield END

    async def _members(
        self, attempt: Attempt, file: SandboxFile, above: tuple[_Listing, ...]
    ) -> AsyncIterator[bytes]:
        """An agent shows a link as its target, so that is what is kept, if it is in the sandbox."""
        member = tarfile.TarInfo(file.path)
        member.mtime, member.mode = int(file.modified_at), 0o755 if file.mode[3] == "x" else 0o644
        if file.mode[0] == "d":
            inside = await self._browse(attempt, file.path)
            listing = [(PurePosixPath(it.path).name, it.mode, it.modified_at) for it in inside]
            if listing not in above:  # Only this shows a link that leads in a circle.
                member.type = tarfile.DIRTYPE
                yield header(member)
                for each in inside:
                    async for chunk in self._members(attempt, each, (*above, listing)):
                        yield chunk
        elif file.mode[0] == "-":
            try:
                async with self._sandboxes.download(attempt, file.path) as (member.size, chunks):
                    yield header(member)
                    async for chunk in chunks:
                        yield chunk
                    yield padding(member.size)
            except InputError:
                return

    async def _browse(self, attempt: Attempt, path: str) -> list[SandboxFile]:
        try:
            return await self._sandboxes.browse(attempt, path)
        except (FileNotFoundError, InputError):
            return []


async def _exports(secrets: Pairs) -> Stream:
    text = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in secrets).encode()

    async def chunks() -> AsyncIterator[bytes]:
        yield text

    return Stream(len(text), chunks())
