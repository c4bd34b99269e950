"""The state folder: the files through which clients find the server, and the revoked tokens."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from placement.errors import InputError

_SHORTEST_SECRET = 16


def new_secret() -> str:
    # In hex, since one that began with a dash would be taken for an option.
    return secrets.token_hex(32)


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn a failure of the file system into one line."""
    try:
        yield
    except FileExistsError as error:
        raise InputError(f"{error.filename}: it is not a folder") from error
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from error


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._url = self.path / "url"
        with blaming(self.path):
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)

    def operator_secret(self) -> str:
        """The one in the file `token`. Deleting that file makes a new one at the next start."""
        file = self.path / "token"
        with blaming(self.path):
            secret = file.read_text(errors="replace").strip() if file.exists() else ""
            if not secret:
                _replace(file, secret := new_secret())
            elif file.stat().st_mode & 0o077:
                file.chmod(0o600)
        if len(secret) < _SHORTEST_SECRET or not (secret.isascii() and secret.isprintable()):
            raise InputError(
                f"{file}: a token needs {_SHORTEST_SECRET} or more plain characters; "
                "delete the file to get a new one"
            )
        return secret

    def revoked_tokens(self) -> set[str]:
        """Their hashes. They are kept apart from the store, so that no backup brings one back."""
        with blaming(self.path), suppress(FileNotFoundError):
            return set((self.path / "revoked").read_text(errors="replace").split())
        return set()

    def note_revoked(self, digest: str) -> None:
        with blaming(self.path):
            _replace(self.path / "revoked", "\n".join(sorted({*self.revoked_tokens(), digest})))

    def publish(self, url: str, *, leading: bool) -> None:
        """A standby that shares the folder leaves the leader's address in place."""
        with blaming(self.path):
            if not self._url.exists() or (leading and self._published() != url):
                _replace(self._url, url)

    def withdraw(self, url: str) -> None:
        """So that no client sends the token to whatever takes the port next."""
        with suppress(OSError):
            if self._published() == url:
                self._url.unlink()

    def _published(self) -> str:
        return self._url.read_text(errors="replace").strip()


def _replace(file: Path, text: str) -> None:
    """Readers never see half of it, and other users never see any."""
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        draft.touch(mode=0o600)
        with draft.open("w") as opened:
            print(text, file=opened, flush=True)
            os.fsync(opened.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
