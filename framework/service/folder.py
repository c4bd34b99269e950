"""The state folder, and the two files through which clients find the server."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from framework.service.tokens import new_secret
from placement.errors import InputError

_SHORTEST_SECRET = 16


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._url = self.path / "url"
        with self.blaming():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def blaming(self) -> Iterator[None]:
        """Turn a failure of the file system into one line."""
        try:
            yield
        except FileExistsError as error:
            raise InputError(f"{error.filename}: it is not a folder") from error
        except OSError as error:
            raise InputError(f"{error.filename or self.path}: {error.strerror}") from error

    def operator_secret(self) -> str:
        """The one in the file `token`. Deleting that file makes a new one at the next start."""
        file = self.path / "token"
        with self.blaming():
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

    def publish(self, url: str, *, leading: bool) -> None:
        """A standby that shares the folder leaves the leader's address in place."""
        with self.blaming():
            if not self._url.exists() or (leading and self._published() != url):
                _replace(self._url, url)

    def withdraw(self, url: str) -> None:
        """So that no client sends the token to whatever takes the port next."""
        with suppress(OSError):
            if self._published() == url:
                self._url.unlink()

    def _published(self) -> str:
        return self._url.read_text(errors="replace").strip()


def _replace(file: Path, line: str) -> None:
    """Readers never see half of it, and other users never see any."""
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        draft.touch(mode=0o600)
        draft.write_text(f"{line}\n")
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
