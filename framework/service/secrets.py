"""Users' secrets. Only the courier reads their values."""

from functools import partial

from framework.service.errors import ConflictError, NotFoundError
from framework.service.part import ServicePart
from framework.service.timers import now
from framework.store import secrets

_MOST_PER_USER = 1000


class Secrets(ServicePart):
    async def names(self, owner: str) -> dict[str, float]:
        """With when each was set."""
        return await self._read(secrets.names, owner)

    async def set(self, owner: str, name: str, value: str) -> None:
        if len({*await self.names(owner), name}) > _MOST_PER_USER:
            raise ConflictError(f"{owner} has {_MOST_PER_USER:,} secrets; delete some")
        await self._write(partial(secrets.put, owner=owner, name=name, value=value, now=now()))

    async def delete(self, owner: str, name: str) -> None:
        if not await self._write(partial(secrets.delete, owner=owner, name=name)):
            raise NotFoundError(f"{owner} has no secret {name}")
