"""Who may write: the holder of a file lock on SQLite, and of a lease on PostgreSQL."""

import fcntl
import math
import os
import time
from pathlib import Path
from typing import Protocol

from sqlalchemy import Connection, Double, cast, extract, func, select, text

from framework.store.errors import DeposedError, UnusableStoreError
from framework.store.tables import leader

# Only the database's clock judges a lease, so the servers' clocks need not agree.
_NOW = cast(extract("epoch", func.clock_timestamp()), Double)
# A leader frozen in mid-transaction would keep the row locked for ever.
_END_HOLDERS = text(
    "SELECT pg_terminate_backend(pid) FROM pg_locks"
    " WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    " AND relation = 'leader'::regclass AND mode = 'RowExclusiveLock'"
    " AND granted AND pid <> pg_backend_pid()"
)
_TRUSTED_FRACTION = 0.8


def has_leader(db: Connection) -> bool:
    """Whether a lease on PostgreSQL is running."""
    return bool(db.scalar(select(leader.c.expires_at >= _NOW)))


class Leadership(Protocol):
    def claim(self, db: Connection) -> bool:
        """Take the lead if it is free. It is ours once the transaction commits."""

    def fence(self, db: Connection) -> None:
        """Begin a write by renewing the lead, or raise `DeposedError`."""

    def resign(self, db: Connection) -> None: ...

    def valid_until(self, began_at: float) -> float:
        """How long a commit that began at this monotonic time rules out another leader."""

    def close(self) -> None: ...


class FileLock:
    """Held from construction until `close`, or until the process ends in any way."""

    def __init__(self, database: Path) -> None:
        self._descriptor = os.open(f"{database.resolve()}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise UnusableStoreError(
                f"{database} is in use by another offerpack server; "
                "stop that one, or choose another --state"
            ) from None

    def claim(self, db: Connection) -> bool:
        return True

    def fence(self, db: Connection) -> None:
        # A real write, so that a commit with nothing else in it shows whether the disk has room.
        db.execute(leader.update().values(expires_at=time.time()))

    def resign(self, db: Connection) -> None:
        pass

    def valid_until(self, began_at: float) -> float:
        return math.inf

    def close(self) -> None:
        os.close(self._descriptor)


class Lease:
    """Each leader has its own term, and every write begins by checking and locking it."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._term: int | None = None

    def claim(self, db: Connection) -> bool:
        if has_leader(db):
            return False
        db.execute(_END_HOLDERS)
        db.execute(text("SET LOCAL lock_timeout = '2s'"))
        taken = leader.update().values(term=leader.c.term + 1, expires_at=_NOW + self._seconds)
        self._term = db.scalar(taken.where(leader.c.expires_at < _NOW).returning(leader.c.term))
        return self._term is not None

    def fence(self, db: Connection) -> None:
        if not self._extend(db, self._seconds):
            raise DeposedError("another server has taken the lead")

    def resign(self, db: Connection) -> None:
        self._extend(db, 0)
        self._term = None

    def valid_until(self, began_at: float) -> float:
        return began_at + self._seconds * _TRUSTED_FRACTION

    def close(self) -> None:
        pass

    def _extend(self, db: Connection, seconds: float) -> bool:
        ours = leader.update().where(leader.c.term == self._term)
        return db.execute(ours.values(expires_at=_NOW + seconds)).rowcount == 1
