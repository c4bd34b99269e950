"""Who holds a token. Users' tokens are stored only as hashes."""

import asyncio
import hashlib
import secrets
from collections.abc import Callable
from dataclasses import asdict, dataclass

from framework.service.errors import NotFoundError, UnavailableError
from framework.service.folder import StateFolder, new_secret
from framework.service.part import ServicePart
from framework.service.term import Term
from framework.service.timers import now
from framework.store import entries
from framework.store.entries import Kind
from framework.store.store import Store
from placement.errors import InputError


@dataclass(frozen=True, slots=True)
class Identity:
    user: str
    operator: bool


@dataclass(frozen=True, slots=True)
class Token:
    id: str
    user: str
    label: str
    created_at: float


class Tokens(ServicePart):
    def __init__(
        self, store: Store, term: Callable[[], Term], operator_user: str, folder: StateFolder
    ) -> None:
        super().__init__(store, term)
        self.operator_user = operator_user
        self._folder = folder
        self._operator_digest = digest_of(folder.operator_secret())
        self._by_digest: dict[str, Token] = {}

    async def load(self) -> None:
        """Read them anew at the start of a term, as another leader may have changed them."""
        stored = await self._store.read(entries.load, Kind.TOKEN)
        revoked = self._folder.revoked_tokens()
        self._by_digest = {digest: Token(**stored[digest]) for digest in stored.keys() - revoked}

    def identify(self, secret: str) -> Identity | None:
        """A standby knows only the operator, and raises `UnavailableError` for anyone else."""
        return self.holder(digest_of(secret))

    def holder(self, digest: str) -> Identity | None:
        if secrets.compare_digest(digest, self._operator_digest):
            return Identity(self.operator_user, operator=True)
        self._term()
        token = self._by_digest.get(digest)
        return Identity(token.user, operator=False) if token else None

    def issued(self, user: str | None = None) -> list[Token]:
        self._term()
        tokens = [token for token in self._by_digest.values() if user in (None, token.user)]
        return sorted(tokens, key=lambda token: token.created_at)

    async def issue(self, user: str, label: str = "") -> tuple[Token, str]:
        """The token and its secret, which cannot be read again."""
        token, secret = Token(secrets.token_hex(6), user, label, now()), new_secret()
        term = self._term()
        async with term.exclusively():
            await term.put_entry(Kind.TOKEN, digest_of(secret), asdict(token), previous=None)
            self._by_digest[digest_of(secret)] = token
        return token, secret

    async def revoke(self, token_id: str) -> None:
        term = self._term()
        async with term.exclusively():
            for digest, token in self._by_digest.items():
                if token.id == token_id:
                    try:
                        await asyncio.to_thread(self._folder.note_revoked, digest)
                    except InputError as error:
                        raise UnavailableError(f"{error}; try again later") from error
                    await term.put_entry(Kind.TOKEN, digest, None, previous=asdict(token))
                    del self._by_digest[digest]
                    return
        raise NotFoundError(f"token {token_id}: there is no such token")


def digest_of(secret: str) -> str:
    """A secret has 256 random bits, so it needs no salt or stretching."""
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()
