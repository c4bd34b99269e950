"""A store written by any release must open whole in every later one. Never edit a sample."""

import sqlite3
from contextlib import closing
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from framework.service.restoring import stored_controls
from framework.service.tokens import Token
from framework.store import entries, queries
from framework.store.codec import decode_record, encode_job, encode_progress
from framework.store.database import Database, locate
from framework.store.entries import Kind
from placement.events import HostCordoned, PoolPaused, QuotaSet, ShareSet
from placement.model.constraints import Constraint, Group, GroupRule, Operator
from placement.model.jobs import Job, Uri
from placement.model.lifecycle import AttemptState, JobState
from placement.model.records import Attempt, JobRecord, Stop, StopCause
from placement.model.resources import Resources
from placement.settings import Quota, Share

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


def test_format_1_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "offerpack.db")) as sample:
        sample.executescript((Path(__file__).parent / "samples/format_1.sql").read_text())
    with closing(Database(locate(None, tmp_path))) as database:
        database.prepare()
        with database.reading() as db:
            assert queries.unsettled(db) == [PLAIN]
            assert queries.in_group(db, "g") == [FULL]
            assert queries.counts(db, "ann", "gpu")[JobState.KILLED] == 1
            instance = "e3eff0d1-5685-556d-890b-611574cdcf34"
            assert queries.by_instance(db, [instance]) == {instance: (FULL, FULL.attempts[0])}
            assert stored_controls(db) == CONTROLS
            assert entries.load(db, Kind.FRAMEWORK_ID) == {"mesos": "framework-0000"}
            assert [Token(**each) for each in entries.load(db, Kind.TOKEN).values()] == [TOKEN]


def test_every_field_comes_back_with_its_type():
    for value in (FULL, FULL.job, FULL.job.resources, FULL.attempts[0], FULL.attempts[0].stop):
        untested = [
            name for name, it in value._field_defaults.items() if getattr(value, name) == it
        ]
        assert untested == []
    assert repr(decode_record(encode_job(FULL.job), encode_progress(FULL))) == repr(FULL)


@given(st.text(st.sampled_from('\0\ud800"\\\n é💥a')), st.floats(allow_nan=False))
def test_any_text_and_number_is_stored_as_plain_ascii(text, number):
    record = FULL._replace(job=FULL.job._replace(command=text, max_runtime=number), reason=text)
    stored = encode_job(record.job), encode_progress(record)
    assert all(each.isascii() and each.isprintable() for each in stored)
    assert decode_record(*stored) == record
