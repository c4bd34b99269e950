"""`backup` and `restore` as an operator runs them."""

import asyncio
import shutil
import sqlite3
from contextlib import closing

import pytest

from framework.store import accounting, changes, entries, queries
from framework.store.accounting import AccountingQuery
from framework.store.database import Database, locate
from framework.store.entries import Kind
from framework.store.settings import StoreSettings
from framework.store.store import Store
from tests.fixtures.server import ROOT
from tests.fixtures.stores import finished, waiting

DONE = finished(waiting("done", 1), 2)


@pytest.fixture
def run(run_in_folder, database, database_url, tmp_path):
    """Runs a command on a store that has two jobs, a token and a session."""
    with database.writing() as db:
        changes.add(db, [waiting("done", 1), waiting("waits", 2)])
        changes.save(db, [DONE])
        entries.put(db, Kind.TOKEN, "old", {})
        entries.put(db, Kind.SESSION, "cookie", {})
    where = f"--state={tmp_path}", f"--db={database_url.render_as_string(False)}"
    return lambda command, status=0: run_in_folder(command, *where, status=status)


def contents(database):
    with database.reading() as db:
        ids = sorted(queries.states(db, ["done", "waits", "later"]))
        return ids, sorted(entries.load(db, Kind.TOKEN) | entries.load(db, Kind.SESSION))


def test_a_restore_brings_back_the_jobs_but_not_the_tokens_and_saves_what_it_replaces(
    run, database, tmp_path
):
    assert run("backup copy").out == "Wrote 2 jobs to copy.\n"
    assert [file.stat().st_mode & 0o777 for file in tmp_path.glob("copy*")] == [0o600]
    backup = (tmp_path / "copy").read_bytes()
    with database.writing() as db:
        changes.add(db, [waiting("later", 3)])
        entries.put(db, Kind.TOKEN, "old", None)
        entries.put(db, Kind.TOKEN, "new", {})
    assert "Left out 1 token" in run("restore copy").out
    assert contents(database) == (["done", "waits"], ["new"])
    assert (tmp_path / "copy").read_bytes() == backup
    [aside] = tmp_path.glob("before-restore-*")
    with closing(Database.at(aside)) as replaced:
        assert contents(replaced) == (["done", "later", "waits"], ["cookie", "new"])
    with database.writing() as db:
        assert queries.get(db, ["done"]) == {"done": DONE}
        assert accounting.totals(db, AccountingQuery("pool", range(1)), 9)["default"].jobs == 1
        changes.add(db, [waiting("later", 3)])


def test_a_store_whose_tokens_cannot_be_read_can_be_restored(run, database):
    run("backup copy")
    with database.writing() as db:
        db.exec_driver_sql("UPDATE entries SET value = '{'")
    run("restore copy")
    assert contents(database) == (["done", "waits"], [])


def test_no_restore_lets_a_job_use_a_task_id_that_it_may_have_used(run, database):
    run("backup copy")
    used = 1000
    for _ in range(2):
        run("restore copy")
        with database.reading() as db:
            [record] = queries.unsettled(db)
        assert record.launches > used
        used = record.launches + 1


@pytest.mark.slow
@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_corrupt_store_is_put_aside_and_old_tokens_come_back_only_if_asked_for(
    run, database, tmp_path
):
    with database.writing() as db:
        entries.put(db, Kind.TOKEN, "revoked", {})
    run("backup copy")
    (tmp_path / "revoked").write_text("revoked\n")
    database.close()
    database.file.write_bytes(b"rubbish" * 1000)
    assert "is corrupt" in run("backup other", status=2).err
    run("restore copy")
    assert contents(database) == (["done", "waits"], [])
    assert [file.read_bytes()[:7] for file in tmp_path.glob("before-*")] == [b"rubbish"]
    run("restore copy --old-tokens")
    assert contents(database) == (["done", "waits"], ["old"])


@pytest.mark.slow
def test_a_store_of_format_1_is_backed_up_as_it_is_and_restored_in_the_latest(
    run, run_in_folder, database, tmp_path
):
    with closing(sqlite3.connect(tmp_path / "old")) as old:
        old.executescript((ROOT / "tests/framework/store/samples/format_1.sql").read_text())
    run_in_folder("backup copy --db=sqlite:///old")
    for name in ("old", "copy"):
        with closing(sqlite3.connect(tmp_path / name)) as db:
            assert db.execute("SELECT * FROM alembic_version").fetchall() == [("1",)]
    run("restore copy")
    with database.reading() as db:
        assert sorted(queries.get(db, ["plain", "full", "done"])) == ["full", "plain"]


@pytest.mark.slow
def test_nothing_is_overwritten_by_mistake(run, database, database_url, tmp_path):
    run("backup copy")
    (tmp_path / "notes").write_text("not a backup" * 100)
    for command, cause in [
        ("backup copy", "copy: it exists already"),
        ("backup absent/copy", "absent: no such folder"),
        ("restore absent", "absent: no such file"),
        ("restore notes", "notes is corrupt"),
    ]:
        assert cause in run(command, status=2).err
    with Store(database_url, StoreSettings()) as server:
        assert asyncio.run(server.claim())
        assert "stop " in run("restore copy", status=2).err
    assert contents(database) == (["done", "waits"], ["cookie", "old"])


@pytest.mark.anyio
async def test_a_revoked_token_stays_revoked_even_if_an_old_store_is_copied_back(rig):
    tokens, store = rig.service.tokens, locate(None, rig.folder).database
    (revoked, revoked_secret), (_, kept_secret) = await tokens.issue("a"), await tokens.issue("b")
    with closing(sqlite3.connect(store)) as db, closing(sqlite3.connect(f"{store}.old")) as old:
        db.backup(old)
    await tokens.revoke(revoked.id)
    await rig.stop()
    shutil.copy(f"{store}.old", store)
    await rig.start()
    assert len(rig.sql("SELECT * FROM entries WHERE kind = 'token'")) == 2
    assert rig.service.tokens.identify(revoked_secret) is None
    assert rig.service.tokens.identify(kept_secret).user == "b"


@pytest.mark.mesos
def test_after_a_restore_known_tasks_are_adopted_and_dying_orphans_fail_no_job(
    site, mesos, tmp_path
):
    site = site(mesos().address, "preemption.grace=5")
    server = site.server
    site.submit("adopted", held=True, cpus=0.1)
    site.until_running("adopted")
    server.http.put("/v1/pools/default/pause")
    slow_to_die = site.spec("again", held=True, cpus=0.1)
    server.submit(slow_to_die | {"command": f"trap '' TERM; {slow_to_die['command']}"})
    assert server.cli("backup", tmp_path / "copy").returncode == 0
    server.http.delete("/v1/pools/default/pause")
    site.until_running("again")
    [orphan] = site.attempts("again", "task_id")

    server.stop()
    assert server.cli("restore", tmp_path / "copy").returncode == 0
    server.start().http.delete("/v1/pools/default/pause")
    server.until(lambda: site.starts["again"] == 2)
    site.release()
    site.until_all_succeed()
    assert site.attempts("again", "outcome") == site.attempts("adopted", "outcome") == ["finished"]
    assert site.attempts("again", "task_id") != [orphan]
    assert site.starts == {"adopted": 1, "again": 2}
