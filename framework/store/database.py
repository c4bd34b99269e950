"""Opening, checking and migrating a database, and its transactions."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from framework.store.changes import save_all_again
from framework.store.errors import CorruptStoreError, StoreError, UnusableStoreError
from framework.store.leadership import has_leader
from placement.errors import InputError

_MIGRATION_LOCK = 0x0FFE29AC
# Without these, a dead network holds a connection for a quarter of an hour.
_POSTGRES_OPTIONS = {
    "application_name": "offerpack",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "15000",
}


def locate(text: str | None, state_dir: Path) -> sa.URL:
    """The database that `--db` names, or else the one in the state folder."""
    if text is None:
        return sa.URL.create("sqlite", database=str(state_dir / "offerpack.db"))
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg", query=_POSTGRES_OPTIONS | {**url.query})
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        if Path(url.database or "").is_dir():
            raise InputError(f"--db: {url.database} is a folder; name a file in it")
        return sa.URL.create("sqlite", database=url.database)
    raise InputError("--db: write postgresql://USER@HOST/DATABASE or sqlite:///FILE")


class Database:
    """Safe to use from several threads. Failures become `StoreError` or `InputError`."""

    def __init__(self, url: sa.URL) -> None:
        self.file = Path(url.database or "") if url.drivername == "sqlite" else None
        self.name = str(self.file or url.set(drivername="postgresql", query={}))
        self._engine = _sqlite_engine(self.file) if self.file else _postgres_engine(url)

    @classmethod
    def at(cls, file: Path) -> Self:
        return cls(sa.URL.create("sqlite", database=str(file)))

    @classmethod
    @contextmanager
    def drafting(cls, file: Path, revision: str = "head") -> Iterator[sa.Connection]:
        """Build a store under another name, so that a file without a schema is a damaged one."""
        draft = file.with_name(f".{file.name}.draft")
        for leftover in (f"{file}-wal", f"{file}-shm", draft, f"{draft}-journal"):
            Path(leftover).unlink(missing_ok=True)
        draft.touch(mode=0o600, exist_ok=False)
        try:
            with closing(cls.at(draft)) as database, database.writing() as db:
                command.upgrade(_alembic(db), revision)
                yield db
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)

    def prepare(self) -> None:
        """Create, check and migrate. A database that cannot be trusted is left untouched."""
        if self.file and not self.file.exists():
            with self.drafting(self.file):
                pass
        self.check()
        with self.writing() as db:
            if not self.file:
                db.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            _migrate(db, self.name)
        if self.file:  # A backup has no log beside it, so that it is one file.
            with self._translating_errors(), self._engine.connect() as db:
                db.exec_driver_sql("PRAGMA journal_mode=WAL")

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self._translating_errors(), self._engine.begin() as db:
            if self.file:
                db.exec_driver_sql("BEGIN IMMEDIATE")
            yield db

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """One consistent snapshot."""
        with self._translating_errors(), self._engine.connect() as db:
            snapshot = "BEGIN" if self.file else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            db.exec_driver_sql(snapshot)
            yield db

    def close(self) -> None:
        self._engine.dispose()

    def check(self) -> None:
        """Raise `CorruptStoreError` if it is a damaged file."""
        if not self.file:
            return
        try:
            with self._engine.connect() as db:
                verdict = db.exec_driver_sql("PRAGMA quick_check(1)").scalar_one()
                if verdict == "ok" and not MigrationContext.configure(db).get_current_heads():
                    verdict = "it has no format version"
        except sa.exc.DBAPIError as error:
            verdict = _cause(error)
            if not getattr(error.orig, "sqlite_errorname", "").startswith(
                ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")
            ):
                raise StoreError(f"{self.name}: {verdict}") from error
        if verdict != "ok":
            raise CorruptStoreError(
                f"{self.name} is corrupt ({' '.join(verdict.split())}); "
                "restore it from a backup, or move it aside to start with no jobs"
            )

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DataError, UnicodeEncodeError, OverflowError) as error:
            raise InputError("a name, id or number in the request cannot be stored") from error
        except sa.exc.SQLAlchemyError as error:
            raise StoreError(f"{self.name}: {_cause(error)}") from error


def _cause(error: sa.exc.SQLAlchemyError) -> str:
    """The driver's first line. The rest may quote a job's environment."""
    return str(getattr(error, "orig", None) or error).strip().partition("\n")[0]


def _sqlite_engine(file: Path) -> sa.Engine:
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(file)), hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # We begin transactions ourselves: the module would leave reads and DDL out of them.
        connection.isolation_level = None
        for pragma in ("synchronous=FULL", "foreign_keys=ON", "cache_size=-32768"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgres_engine(url: sa.URL) -> sa.Engine:
    try:
        # Behind a pooler, a prepared statement would be left on another client's connection.
        options = {"prepare_threshold": None}
        return sa.create_engine(url, connect_args=options, hide_parameters=True, pool_pre_ping=True)
    except ImportError as error:
        raise InputError(
            "--db: PostgreSQL needs `pip install '.[postgres]'`, in offerpack's source folder"
        ) from error
    except (sa.exc.ArgumentError, ValueError) as error:
        raise InputError("--db: the host or port is not valid") from error


def format_of(db: sa.Connection, name: str) -> str | None:
    """None for an empty database. Refuses a format that is newer than this release."""
    found, known = MigrationContext.configure(db).get_current_revision(), _formats(db)
    if found is not None and found not in known:
        raise UnusableStoreError(
            f"{name} has format {found}, from a newer offerpack; "
            f"this one reads up to format {known[0]}, so upgrade it"
        )
    return found


def _migrate(db: sa.Connection, name: str) -> None:
    found = format_of(db, name)
    if found == _formats(db)[0]:
        return
    if found is not None and db.dialect.name == "postgresql" and has_leader(db):
        raise UnusableStoreError(
            f"{name} has format {found}, and an older offerpack leads it; "
            "stop every server, and then upgrade them together"
        )
    command.upgrade(_alembic(db), "head")
    save_all_again(db)


def _formats(db: sa.Connection) -> list[str]:
    """The newest first."""
    return [each.revision for each in ScriptDirectory.from_config(_alembic(db)).walk_revisions()]


def _alembic(db: sa.Connection) -> Config:
    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", "framework.store:migrations")
    return config
