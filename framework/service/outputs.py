"""A sandbox as its owner sees it: the outputs that were kept, over what the cluster still has."""

import stat
from contextlib import suppress

from framework.clusters.driver import Sandboxes, SandboxFile
from framework.clusters.paths import check_span, inside_sandbox
from framework.store.files.archives import LOGS, TarMember
from framework.store.files.depot import Depot, Output
from placement.errors import InputError
from placement.model.records import Attempt, JobRecord


class WithOutputs:
    """As `Sandboxes`, for one job."""

    def __init__(self, sandboxes: Sandboxes, depot: Depot, record: JobRecord) -> None:
        self._sandboxes = sandboxes
        self._depot = depot
        self._record = record

    async def browse(self, attempt: Attempt, path: str) -> list[SandboxFile]:
        folder = "/".join(inside_sandbox(path).parts)
        output = await self._output(attempt)
        if output is None:
            return await self._sandboxes.browse(attempt, path)
        kept = [_listed(member) for member in output.contents.folders.get(folder, ())]
        member = output.contents.members.get(folder)
        if not (kept or (member and stat.S_ISDIR(member.mode))):
            return await self._sandboxes.browse(attempt, path)
        others = []
        with suppress(InputError, OSError):
            others = await self._sandboxes.browse(attempt, path)
        return sorted({file.path: file for file in others + kept}.values(), key=lambda it: it.path)

    async def read(self, attempt: Attempt, path: str, offset: int, length: int) -> bytes:
        found = await self._file(attempt, path)
        if found is None:
            return await self._sandboxes.read(attempt, path, offset, length)
        check_span(offset, length)
        key, data = found
        parts = self._depot.files.read(key, [data[offset : offset + length]])
        return b"".join([part async for part in parts])

    async def size(self, attempt: Attempt, path: str) -> int:
        found = await self._file(attempt, path)
        return len(found[1]) if found else await self._sandboxes.size(attempt, path)

    async def _file(self, attempt: Attempt, path: str) -> tuple[str, range] | None:
        output = None if path in LOGS else await self._output(attempt)
        member = output.contents.members.get(str(inside_sandbox(path))) if output else None
        if output and member and stat.S_ISREG(member.mode):
            return output.key, range(member.offset, member.offset + member.size)
        return None

    async def _output(self, attempt: Attempt) -> Output | None:
        """A last attempt that left none, as on a host that was lost, shows the one before's."""
        if attempt.live:
            return None
        output = await self._depot.output(self._record.job.id, attempt.member)
        is_its_own = output and output.task_id == attempt.task_id
        return output if is_its_own or attempt in self._record.latest else None


def _listed(member: TarMember) -> SandboxFile:
    return SandboxFile(member.path, stat.filemode(member.mode), member.size, member.modified_at)
