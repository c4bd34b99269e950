"""Browsers that have signed in. They are stored, so a restart or a takeover ends none."""

import secrets
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import NamedTuple

from framework.service.folder import new_secret
from framework.service.part import ServicePart
from framework.service.term import Term
from framework.service.timers import now
from framework.service.tokens import Identity, Tokens, digest_of
from framework.store import entries
from framework.store.entries import Kind
from framework.store.store import Store

SESSION_HOURS = 12
_SESSIONS_PER_TOKEN = 16


class SignedOutError(Exception):
    """Its message tells the person why."""


class SessionSecrets(NamedTuple):
    cookie: str
    """Lets its holder read."""
    key: str
    """With the cookie, lets them act."""


@dataclass(frozen=True, slots=True)
class _Session:
    token_digest: str
    key_digest: str
    expires_at: float


class Sessions(ServicePart):
    def __init__(self, store: Store, term: Callable[[], Term], tokens: Tokens) -> None:
        super().__init__(store, term)
        self._tokens = tokens
        self._by_digest: dict[str, _Session] = {}
        """One that has ended stays for a week, so that its browser can be told why."""

    async def load(self) -> None:
        stored = await self._store.read(entries.load, Kind.SESSION)
        self._by_digest = {digest: _Session(**fields) for digest, fields in stored.items()}

    def identify(self, cookie: str) -> Identity:
        self._term()
        session = self._by_digest.get(digest_of(cookie))
        if session is None:
            raise SignedOutError("your session was signed out, or replaced by newer ones")
        if session.expires_at <= now():
            raise SignedOutError(f"your session ended after {SESSION_HOURS} hours")
        identity = self._tokens.holder(session.token_digest)
        if identity is None:
            raise SignedOutError("the token that you signed in with was revoked or replaced")
        return identity

    def has_key(self, cookie: str, key: str) -> bool:
        session = self._by_digest.get(digest_of(cookie))
        return session is not None and secrets.compare_digest(session.key_digest, digest_of(key))

    async def start(self, token: str) -> SessionSecrets | None:
        """None if the token is no good."""
        if self._tokens.identify(token) is None:
            return None
        made = SessionSecrets(new_secret(), new_secret())
        session = _Session(digest_of(token), digest_of(made.key), now() + SESSION_HOURS * 3600)
        term = self._term()
        async with term.exclusively():
            for digest in self._outdated_by(session):
                await self._forget(term, digest)
            digest = digest_of(made.cookie)
            await term.put_entry(Kind.SESSION, digest, asdict(session), previous=None)
            self._by_digest[digest] = session
        return made

    async def end(self, cookie: str) -> None:
        term = self._term()
        async with term.exclusively():
            if digest_of(cookie) in self._by_digest:
                await self._forget(term, digest_of(cookie))

    def _outdated_by(self, new: _Session) -> list[str]:
        """The oldest of its token's beyond the limit, and those that ended over a week ago."""
        newest_first = sorted(self._by_digest.items(), key=lambda item: -item[1].expires_at)
        alike = [digest for digest, old in newest_first if old.token_digest == new.token_digest]
        stale = [digest for digest, old in newest_first if old.expires_at < now() - 7 * 86400]
        return list({*alike[_SESSIONS_PER_TOKEN - 1 :], *stale})

    async def _forget(self, term: Term, digest: str) -> None:
        await term.put_entry(Kind.SESSION, digest, None, previous=asdict(self._by_digest[digest]))
        del self._by_digest[digest]
