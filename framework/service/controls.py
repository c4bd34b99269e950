"""What operators set while the server runs. Each is stored, and applied again at every start."""

import json

from framework.broker.queue import Priority
from framework.service.part import ServicePart
from framework.service.restoring import Control, as_entry, stored_controls
from framework.store import entries
from framework.store.entries import Kind
from placement.events import HostCordoned, PoolPaused, QuotaSet, ShareSet
from placement.settings import Quota, Share


class Controls(ServicePart):
    async def set_share(self, user: str, share: Share | None, pool: str | None = None) -> None:
        """A share of None goes back to the settings. A pool of None means every pool."""
        await self._set(ShareSet(user, share, pool), ("share", user, pool), share is not None)

    async def set_quota(self, user: str, quota: Quota | None, pool: str | None = None) -> None:
        await self._set(QuotaSet(user, quota, pool), ("quota", user, pool), quota is not None)

    async def cordon(self, hostname: str, cordoned: bool = True, drain: bool = False) -> None:
        await self._set(HostCordoned(hostname, cordoned, drain), ("cordon", hostname), cordoned)

    async def pause(self, pool: str, paused: bool = True) -> None:
        await self._set(PoolPaused(pool, paused), ("pause", pool), paused)

    async def in_force(self) -> list[Control]:
        return await self._read(stored_controls)

    async def _set(self, control: Control, subject: tuple[str | None, ...], keep: bool) -> None:
        key = json.dumps(subject)
        term = self._term()
        async with term.exclusively() as shell:
            previous = (await self._read(entries.load, Kind.CONTROL)).get(key)
            await term.put_entry(Kind.CONTROL, key, as_entry(control) if keep else None, previous)
            shell.handle(control, Priority.USER)
