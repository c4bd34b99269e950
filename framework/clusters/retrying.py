"""Trying again, after ever longer pauses, while a cluster is away."""

import logging
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn, TypeVar

from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    retry_if_result,
    wait_exponential,
    wait_random_exponential,
)

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")

_FIRST_PAUSE = 0.2
_STEADY_SECONDS = 2


async def keep_trying(
    what: str, call: Callable[[], Awaitable[_Result]], passing: type[Exception], longest: float
) -> _Result:
    retrying = AsyncRetrying(
        retry=retry_if_exception_type(passing),
        wait=wait_exponential(_FIRST_PAUSE, longest),
        before_sleep=_warning(what),
    )
    return await retrying(call)


async def stay_connected(
    what: str, hold_session: Callable[[], Awaitable[None]], passing: type[Exception], longest: float
) -> NoReturn:
    """A short session counts as a failure, so that a cluster that flaps is not hammered."""

    async def seconds_held() -> float:
        began = time.monotonic()
        await hold_session()
        return time.monotonic() - began

    half = _FIRST_PAUSE / 2, longest / 2
    retrying = AsyncRetrying(
        retry=retry_if_exception_type(passing) | retry_if_result(lambda s: s < _STEADY_SECONDS),
        wait=wait_exponential(*half) + wait_random_exponential(*half),
        before_sleep=_warning(what),
    )
    while True:
        await retrying(seconds_held)


def _warning(what: str) -> Callable[[RetryCallState], None]:
    def warn(state: RetryCallState) -> None:
        if error := state.outcome and state.outcome.exception():
            log.warning("cannot %s, and will try again: %s", what, error)

    return warn
