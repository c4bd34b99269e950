"""Posts to a job's `notify` address when it ends, or when its whole group has. At least once."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import aiohttp
from sqlalchemy import Connection

from framework.addresses import is_allowed, web_address
from framework.service.timers import now
from framework.settings import NotifySettings
from framework.store import notices, queries
from framework.store.errors import StoreError
from framework.store.notices import Notice
from framework.store.store import Store
from placement.model.lifecycle import JOB_ENDS, JobState

_log = logging.getLogger(__name__)

_AT_ONCE = 32
_POLL_SECONDS = 0.5
_PATIENCE_SECONDS = 10
_RETRY_SECONDS = (1, 10, 60, 600, 3600)


class Notifier:
    def __init__(self, store: Store, settings: Callable[[], NotifySettings]) -> None:
        self._store = store
        self._settings = settings

    async def run(self) -> None:
        """Until cancelled."""
        while not self._settings().allow:
            await asyncio.sleep(_POLL_SECONDS)
        async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as client:
            while True:
                due = []
                with suppress(StoreError):  # The journal reports a store that fails.
                    due = await self._store.read(notices.due, now(), _AT_ONCE)
                settled = await asyncio.gather(*(self._deliver(client, each) for each in due))
                if len(due) < _AT_ONCE or not all(settled):
                    await asyncio.sleep(_POLL_SECONDS)

    async def _deliver(self, client: aiohttp.ClientSession, notice: Notice) -> bool:
        """Whether the store could take the outcome."""
        try:
            message = await self._store.read(_message, notice)
            failure = message and await self._post(client, notice.url, message)
            if failure and notice.failures < len(_RETRY_SECONDS):
                until = now() + _RETRY_SECONDS[notice.failures]
                await self._store.write(partial(notices.put_off, notice=notice, until=until))
            else:
                await self._store.write(partial(notices.remove, notice=notice))
        except StoreError:
            return False
        if failure:  # The rest of such an address is often a secret.
            then = "trying again" if notice.failures < len(_RETRY_SECONDS) else "giving up"
            host = web_address(notice.url).host
            _log.warning("%s was not told of %s: %s; %s", host, notice.subject, failure, then)
        return True

    async def _post(self, client: aiohttp.ClientSession, url: str, message: object) -> str | None:
        """Why it failed, if it did."""
        if not is_allowed(url, self._settings().allow):
            return "notify.allow no longer has the address"
        try:
            async with (
                asyncio.timeout(_PATIENCE_SECONDS),
                # A redirect could lead to an address that is not allowed.
                client.post(web_address(url), json=message, allow_redirects=False) as answer,
            ):
                return None if 200 <= answer.status < 300 else f"it answered {answer.status}"
        except Exception as error:  # Not all that sockets and TLS raise is wrapped by aiohttp.
            return type(error).__name__


def _message(db: Connection, notice: Notice) -> dict[str, object] | None:
    """None if it has been retried or pruned. `text`, which chat services show, has no free text."""
    owner, subject = notice.owner, notice.subject
    if notice.of_group:
        counts = queries.group_counts(db, subject, owner)
        states = {state.value: jobs for state, jobs in counts.items() if jobs}
        if not states or not JOB_ENDS.issuperset(map(JobState, states)):
            return None
        tally = ", ".join(f"{jobs:,} {state}" for state, jobs in states.items())
        text = f"Group {subject} of {owner} has ended: {tally}"
        return {"text": text, "user": owner, "group": subject, "states": states}
    record = queries.get(db, [subject]).get(subject)
    if record is None or not record.settled:
        return None
    return {
        "text": f"Job {subject} of {owner} has ended: {record.state}",
        "user": owner,
        "job": subject,
        "name": record.job.name,
        "state": record.state.value,
        "reason": record.reason,
    }
