"""A store written by any release must open whole in every later one. Never edit a sample."""

import sqlite3
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import create_engine, inspect, select

from framework.service.restoring import stored_controls
from framework.service.tokens import Token
from framework.store import accounting, backups, changes, entries, listings, queries
from framework.store.accounting import AccountingQuery
from framework.store.codec import decode_record, encode_job, encode_progress
from framework.store.database import Database
from framework.store.entries import Kind
from framework.store.errors import UnusableStoreError
from framework.store.leadership import Lease
from framework.store.tables import jobs, metadata
from placement.events import HostCordoned, PoolPaused, QuotaSet, ShareSet
from placement.model.constraints import Constraint, Group, GroupRule, Operator
from placement.model.jobs import Job, Uri
from placement.model.lifecycle import AttemptState, JobState
from placement.model.pods import Pod, PodRules, Preemptible, Workload
from placement.model.records import Attempt, JobRecord, Stop, StopCause
from placement.model.resources import Resources
from placement.model.selectors import NO_MATCH, NodeTerms, Toleration
from placement.settings import Quota, Share

SAMPLES = Path(__file__).parent / "samples"
# Every value is spelt out, so that changing a default fails here.
PLAIN = JobRecord(
    Job(
        id="plain",
        resources=Resources(cpus=1000, mem=0, disk=0, gpus=0, ports=0, scalars=()),
        user="nobody",
        command="",
        name="",
        priority=50,
        pool="default",
        max_runtime=None,
        max_attempts=1,
        free_retries=True,
        backfill=True,
        exclusive=False,
    ),
    number=0,
    submitted_at=1000.5,
    state=JobState.WAITING,
    attempts=(Attempt("plain.1", "a1", "h1", 1001.0, False, False, (), "", AttemptState.STAGING),),
    launches=0,
    failures=0,
)
FULL = JobRecord(
    Job(
        id="full",
        resources=Resources(1500, 2048000, 10000, 1000, 2, (("licence", 3000),)),
        user="ann",
        command='echo "naïve $A"',
        name="all fields",
        priority=70,
        pool="gpu",
        max_runtime=90.5,
        max_attempts=3,
        free_retries=False,
        backfill=False,
        exclusive=True,
        constraints=(Constraint("rack", Operator.IN, ("r1", "r2"), soft=True),),
        group=Group("g", GroupRule.BALANCED, "rack", 2, True, "spread"),
        after=("plain",),
        env=(("A", "1"),),
        uris=(Uri("file:///tool.tgz", executable=True, extract=False, cache=True),),
        image="debian:12",
        labels=(("team", "ml"),),
        annotations=(("cook", "{}"),),
    ),
    number=1,
    submitted_at=1002.25,
    state=JobState.KILLED,
    attempts=(
        Attempt(
            task_id="full.2",
            agent_id="a2",
            host="h2",
            launched_at=1003.0,
            backfilled=True,
            protected=True,
            ports=(31000, 31001),
            agent_url="http://h2:5051",
            state=AttemptState.PREEMPTED,
            started_at=1004.0,
            upgraded_at=1005.0,
            ended_at=1006.0,
            stop=Stop(StopCause.REBALANCE, "over share", "plain", "nobody"),
            reason="preempted",
            exit_code=143,
        ),
    ),
    launches=2,
    failures=1,
    awaiting=("plain",),
    ended_at=1007.0,
    reason="killed on request",
)
CONTROLS = [
    HostCordoned("h1", cordoned=True, drain=True),
    PoolPaused("gpu", paused=True),
    QuotaSet("ann", Quota(count=5, gpus=2), "gpu"),
    ShareSet("ann", Share(cpus=8, mem=1024), None),
]
TOKEN = Token("0123456789ab", "ann", "laptop", 999.0)


@pytest.fixture
def sample(database_url, tmp_path):
    """Opens the sample of a format, in either kind of database."""
    with ExitStack() as stack:

        def open_sample(revision):
            source = stack.enter_context(closing(sqlite3.connect(tmp_path / "offerpack.db")))
            source.executescript((SAMPLES / f"format_{revision}.sql").read_text())
            database = stack.enter_context(closing(Database(database_url)))
            if not database.file:
                with database.writing() as db:
                    command.upgrade(alembic_config(db), revision)
                    with create_engine(f"sqlite:///{tmp_path}/offerpack.db").connect() as rows:
                        backups.replace_contents(db, rows)
            return database

        yield open_sample


@pytest.fixture
def format_1(sample):
    return sample("1")


def alembic_config(db):
    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", "framework.store:migrations")
    return config


@pytest.mark.parametrize("revision", ["1", "2"])
def test_each_released_format_opens_whole(sample, revision):
    database = sample(revision)
    database.prepare()
    with database.reading() as db:
        assert compare_metadata(MigrationContext.configure(db), metadata) == []
        assert queries.unsettled(db) == [PLAIN]
        assert queries.get(db, ["full"]) == {"full": FULL}
        assert queries.counts(db, "ann", "gpu")[JobState.KILLED] == 1
        instance = "e3eff0d1-5685-556d-890b-611574cdcf34"
        assert queries.by_instance(db, [instance]) == {instance: (FULL, FULL.attempts[0])}
        assert queries.find(db, queries.JobQuery(text="naïve"), 9, None).records == [FULL]
        assert listings.preempted(db, "gpu", None, 9) == [FULL]
        assert stored_controls(db) == CONTROLS
        used = accounting.totals(db, AccountingQuery("team", range(1), "ann"), now=1011)
        assert used == {"": accounting.Totals(1, 1, 1, 3, 4096, 2, 3, 2, 0.75, 0.75)}
        assert entries.load(db, Kind.FRAMEWORK_ID) == {"mesos": "framework-0000"}
        assert [Token(**each) for each in entries.load(db, Kind.TOKEN).values()] == [TOKEN]


def test_the_jobs_of_format_1_are_accounted_once_and_can_be_found_by_host(format_1):
    format_1.prepare()
    format_1.prepare()
    with format_1.writing() as db:
        assert db.scalars(select(jobs.c.hosts).order_by(jobs.c.serial)).all() == [" h1 ", " h2 "]
        assert changes.prune(db, settled_before=2000, limit=10) == 1
        totals = accounting.totals(db, AccountingQuery("user", range(1)), now=1011)
    assert {user: (each.jobs, each.cpus) for user, each in totals.items()} == {
        "ann": (1, pytest.approx(1.5 * 2)),
        "nobody": (1, pytest.approx(10)),
    }


def test_a_migration_that_fails_leaves_the_old_format(format_1):
    with format_1.writing() as db:
        db.exec_driver_sql("UPDATE jobs SET progress = '{}' WHERE id = 'full'")
    with pytest.raises(UnusableStoreError, match="job full cannot be read"):
        format_1.prepare()
    with format_1.reading() as db:
        assert MigrationContext.configure(db).get_current_revision() == "1"
        assert not inspect(db).has_table("accounting")


@pytest.mark.slow
@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_store_is_not_migrated_under_an_older_leader(format_1):
    with format_1.writing() as db:
        assert Lease(60).claim(db)
    with pytest.raises(UnusableStoreError, match="an older offerpack leads it"):
        format_1.prepare()


def test_every_field_comes_back_with_its_type():
    rules = PodRules(selection=(NodeTerms((NO_MATCH,), "no"),), tolerations=(Toleration("a", ""),))
    record = FULL._replace(
        job=FULL.job._replace(
            group=replace(FULL.job.group, max_running=20),
            after_any=("other",),
            start_by=2000.5,
            expected_runtime=30.5,
            gang=2,
            gang_unique=True,
            gang_same="rack",
            gang_soft=True,
            grace=45.5,
            overhead=FULL.job.resources,
            upload="0" * 64,
            outputs=("model.pt", "logs"),
            secrets=("TOKEN",),
            team="vision",
            borrow=False,
            workload=Workload((Pod("p", "u", FULL.job.resources, rules),), 9.5, "", Preemptible.NO),
        ),
        attempts=(FULL.attempts[0]._replace(member=1, devices=(0, 3), team="speech"),),
        failed_by="plain",
        fronted_at=1002.5,
    )
    job, attempt = record.job, record.attempts[0]
    for value in (record, job, job.resources, attempt, attempt.stop):
        untested = [
            name for name, it in value._field_defaults.items() if getattr(value, name) == it
        ]
        assert untested == []
    assert repr(decode_record(encode_job(job), encode_progress(record))) == repr(record)


def test_a_start_by_that_was_dropped_stays_dropped():
    submitted = encode_job(FULL.job._replace(start_by=2000))
    assert decode_record(submitted, encode_progress(FULL)) == FULL


@given(st.text(st.sampled_from('\0\ud800"\\\n é💥a')), st.floats(allow_nan=False))
def test_any_text_and_number_is_stored_as_plain_ascii(text, number):
    record = FULL._replace(job=FULL.job._replace(command=text, max_runtime=number), reason=text)
    stored = encode_job(record.job), encode_progress(record)
    assert all(each.isascii() and each.isprintable() for each in stored)
    assert decode_record(*stored) == record


@pytest.mark.parametrize("limit", [7200.0, None])
def test_a_pods_limit_that_was_put_off_is_kept(limit):
    pod = Pod("p", "u", FULL.job.resources)
    job = FULL.job._replace(max_runtime=60.0, workload=Workload((pod,), 0))
    later = FULL._replace(job=job._replace(max_runtime=limit))
    assert decode_record(encode_job(job), encode_progress(later)) == later
