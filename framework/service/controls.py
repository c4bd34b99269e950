"""What operators set while the server runs. Each is stored, and applied again at every start."""

import json
from collections.abc import Mapping
from functools import partial, reduce
from typing import Any

from sqlalchemy import Connection

from framework.broker.queue import Priority
from framework.service.errors import ConflictError, UnavailableError
from framework.service.part import ServicePart
from framework.service.restoring import Control, as_entry, stored_controls, stored_team_orders
from framework.service.shell import Shell
from framework.store import entries
from framework.store.entries import Kind
from placement.events import HostCordoned, MovedToFront, PoolPaused, QuotaSet, ShareSet, TeamSet
from placement.model.lifecycle import JobState
from placement.settings import Quota, Share, Team, overlay
from placement.teams import check_teams, with_order

_Subject = tuple[str | None, ...]


class Controls(ServicePart):
    async def set_share(self, user: str, share: Share | None, pool: str | None = None) -> None:
        """A share of None goes back to the settings. A pool of None means every pool."""
        await self._set(ShareSet(user, share, pool), ("share", user, pool), share is not None)

    async def set_quota(self, user: str, quota: Quota | None, pool: str | None = None) -> None:
        await self._set(QuotaSet(user, quota, pool), ("quota", user, pool), quota is not None)

    async def change_team(self, name: str, values: dict[str, Any], pool: str | None = None) -> None:
        """Lay them over the earlier order. A value of None goes back to the settings."""
        term = self._term()
        async with term.exclusively() as shell:
            earlier = (await self._read(stored_team_orders)).get((pool, name), Team())
            order = TeamSet(name, Team(**overlay(earlier.model_dump(), values)), pool)
            shell.engine.view.check_teams(order)
            await self._order(shell, {("team", name, pool): order}, keep=True)

    async def drop_team(self, name: str, pool: str | None = None) -> None:
        """Go back to the settings: in one pool, or everywhere."""
        term = self._term()
        async with term.exclusively() as shell:
            orders = await self._read(stored_team_orders)
            pools = [where for where, team in orders if team == name and pool in (None, where)]
            if not pools:
                raise ConflictError(f"team {name}: nothing is set here; change the settings file")
            drops = [TeamSet(name, None, where) for where in pools]
            check_teams(term.settings, reduce(with_order, drops, orders))
            await self._order(shell, {("team", name, it.pool): it for it in drops}, keep=False)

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

    async def _set(self, control: Control, subject: _Subject, keep: bool) -> None:
        async with self._term().exclusively() as shell:
            await self._order(shell, {subject: control}, keep)

    async def _order(self, shell: Shell, controls: Mapping[_Subject, Control], keep: bool) -> None:
        stored = await self._read(entries.load, Kind.CONTROL)
        new = {json.dumps(key): as_entry(it) if keep else None for key, it in controls.items()}
        old = {key: stored.get(key) for key in new}
        await self._term().journal.commit(partial(_put, new), undo=partial(_put, old))
        for control in controls.values():
            shell.handle(control, Priority.USER)


def _put(values: Mapping[str, Any], db: Connection) -> None:
    for key, value in values.items():
        entries.put(db, Kind.CONTROL, key, value)
