"""What operators set while the server runs. Each is stored, and applied again at every start."""

import json

from framework.broker.queue import Priority
from framework.service.errors import ConflictError, UnavailableError
from framework.service.part import ServicePart
from framework.service.restoring import Control, as_entry, stored_controls
from framework.store import entries
from framework.store.entries import Kind
from placement.events import HostCordoned, MovedToFront, PoolPaused, QuotaSet, ShareSet
from placement.model.lifecycle import JobState
from placement.settings import Quota, Share


class Controls(ServicePart):
    async def set_share(self, user: str, share: Share | None, pool: str | None = None) -> None:
        """A share of None goes back to the settings. A pool of None means every pool."""
        await self._set(ShareSet(user, share, pool), ("share", user, pool), share is not None)

    async def set_quota(self, user: str, quota: Quota | None, pool: str | None = None) -> None:
        await self._set(QuotaSet(user, quota, pool), ("quota", user, pool), quota is not None)

    async def cordon(
        self, hostname: str, cordoned: bool = True, drain: bool = False, reason: str = ""
    ) -> None:
        control = HostCordoned(hostname, cordoned, drain, reason)
        await self._set(control, ("cordon", hostname), cordoned)

    async def pause(self, pool: str, paused: bool = True) -> None:
        await self._set(PoolPaused(pool, paused), ("pause", pool), paused)

    async def move_to_front(self, job_id: str) -> None:
        """It is stored with the job."""
        term = self._term()
        async with term.exclusively() as shell:
            record = shell.engine.view.record(job_id)
            if record is None or record.state is not JobState.WAITING:
                raise ConflictError(f"job {job_id}: it is not waiting, and only waiting jobs move")
            shell.handle(MovedToFront(job_id), Priority.USER)
            if shell.retired:
                raise UnavailableError("the request was not carried out; try again")
        await term.journal.flush()

    async def in_force(self) -> list[Control]:
        return await self._read(stored_controls)

    async def _set(self, control: Control, subject: tuple[str | None, ...], keep: bool) -> None:
        key = json.dumps(subject)
        term = self._term()
        async with term.exclusively() as shell:
            previous = (await self._read(entries.load, Kind.CONTROL)).get(key)
            await term.put_entry(Kind.CONTROL, key, as_entry(control) if keep else None, previous)
            shell.handle(control, Priority.USER)
