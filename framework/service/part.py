"""What the parts of the service that answer users have in common."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from framework.service.errors import UnavailableError
from framework.service.term import Term
from framework.store.errors import DeposedError, StoreError, UnusableStoreError
from framework.store.store import Store

_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")


class ServicePart:
    def __init__(self, store: Store, term: Callable[[], Term]) -> None:
        """`term` gives the present term, or raises `UnavailableError` on a standby."""
        self._store = store
        self._term = term

    async def _read(
        self,
        query: Callable[Concatenate[Connection, _Arguments], _Result],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Result:
        self._term()
        try:
            async with self._store.time_limit():
                return await self._store.read(query, *args, **kwargs)
        except (StoreError, UnusableStoreError) as error:
            raise UnavailableError(f"the store cannot be read ({error})") from error

    async def _write(self, change: Callable[[Connection], _Result]) -> _Result:
        """For what the engine does not know of."""
        self._term()
        try:
            async with self._store.time_limit():
                return await self._store.write(change)
        except (DeposedError, StoreError) as error:
            raise UnavailableError(f"the store cannot be written ({error})") from error
