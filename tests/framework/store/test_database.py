import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import text

from framework.store import changes, queries
from framework.store.database import Database, locate
from framework.store.errors import StoreError, UnusableStoreError
from framework.store.tables import metadata
from placement.errors import InputError
from tests.fixtures.stores import waiting

only_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def test_the_migrations_build_exactly_the_declared_tables(database):
    with database.reading() as db:
        assert compare_metadata(MigrationContext.configure(db), metadata) == []


def test_a_failed_transaction_leaves_nothing(database):
    with pytest.raises(StoreError), database.writing() as db:
        changes.add(db, [waiting("a")])
        changes.add(db, [waiting("b", env=(("KEY", "hush"),)), waiting("a")])
    with database.reading() as db:
        assert (queries.unsettled(db), sum(queries.counts(db, None, None).values())) == ([], 0)


def test_a_newer_store_is_refused(database):
    with database.writing() as db:
        db.execute(text("UPDATE alembic_version SET version_num = '99'"))
    with pytest.raises(UnusableStoreError, match="format 99, from a newer offerpack"):
        database.prepare()


@only_sqlite
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"not a database" * 100,
        lambda data: data[: len(data) // 2],
        lambda data: data[:-8192] + b"\xff" * 8192,
    ],
    ids=["emptied", "overwritten", "truncated", "pages lost"],
)
def test_a_damaged_file_is_refused_and_left_as_it_is(database, damage):
    with database.writing() as db:
        changes.add(db, [waiting(str(number)) for number in range(300)])
    database.close()
    database.file.write_bytes(damaged := damage(database.file.read_bytes()))
    with pytest.raises(UnusableStoreError, match=r"offerpack\.db is corrupt .*backup"):
        database.prepare()
    assert database.file.read_bytes() == damaged


def test_another_programs_database_is_not_taken_over(tmp_path):
    with closing(sqlite3.connect(tmp_path / "offerpack.db")) as other:
        other.execute("CREATE TABLE recipes (name)")
    database = Database(locate(None, tmp_path))
    with closing(database), pytest.raises(UnusableStoreError, match="no format version"):
        database.prepare()


def test_an_unreadable_record_names_its_job(database):
    with database.writing() as db:
        changes.add(db, [waiting("a")])
        db.execute(text("UPDATE jobs SET progress = '{}'"))
        with pytest.raises(UnusableStoreError, match="job a cannot be read"):
            queries.unsettled(db)


@only_sqlite
def test_the_file_is_private_because_it_holds_environments(database):
    assert database.file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("url", ["", "x", "mysql://u:pw@h/db", "sqlite://", "postgresql://h:x/db"])
def test_an_unsupported_url_says_what_to_write(url, tmp_path):
    with pytest.raises(InputError, match="--db: write postgresql://"):
        locate(url, tmp_path)
