from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from framework.store import accounting, changes, queries
from framework.store.accounting import HOUR, AccountingQuery, Totals
from framework.store.codec import instance_id
from placement.model.jobs import Job
from placement.model.lifecycle import AttemptState, JobState
from placement.model.pods import Pod, Workload
from placement.model.records import Attempt, JobRecord, Stop, StopCause
from placement.model.resources import Resources
from tests.fixtures.stores import waiting

ALWAYS = range(10**6)


@pytest.fixture
def db(database):
    with database.writing() as db:
        yield db


def ran(task_id, start, end, state="finished", **fields):
    times = {"launched_at": start, "started_at": start, "ended_at": end} | fields
    return Attempt(task_id, "agent", "host", state=AttemptState(state), **times)


def save(db, record, *attempts, **fields):
    launches = fields.pop("launches", len(attempts))
    changes.save(db, [record._replace(attempts=attempts, launches=launches, **fields)])


def totals(db, hours=ALWAYS, now=0, by="user", **narrowed):
    return accounting.totals(db, AccountingQuery(by, hours, **narrowed), now)


def test_totals_are_the_sum_of_the_attempts_and_outlive_the_job(db):
    record = JobRecord(Job("a", Resources.of(2, 100, gpus=0.5), "ann"), 0, submitted_at=10)
    changes.add(db, [record])
    attempts = ran("a.1", 40, 100, "preempted"), ran("a.2", 200, 300)
    for _ in range(2):  # A commit whose outcome is unknown is repeated.
        save(db, record, *attempts, state=JobState.SUCCEEDED, ended_at=300)
    assert changes.prune(db, 1000, 10) == 1
    expected = Totals(1, 2, 1, 320, 16_000, 80, 120, 30, wait=30, longest_wait=30)
    assert asdict(totals(db)["ann"]) == pytest.approx(asdict(expected))


def test_a_slice_of_a_gpu_counts_as_gpu_time(db):
    record = JobRecord(Job("a", Resources.of(scalars={"nvidia.com/gpu.shared": 1}), "ann"), 0, 10)
    changes.add(db, [record])
    save(db, record, ran("a.1", 40, 100), state=JobState.SUCCEEDED, ended_at=100)
    assert totals(db)["ann"].gpus == pytest.approx(60)


def test_each_pod_of_a_gang_counts_at_its_own_size(db):
    pods = Pod("worker", "1", Resources.of(gpus=8)), Pod("launcher", "2", Resources.of(1))
    record = JobRecord(Job("a", pods[0].resources, "ann", gang=2, workload=Workload(pods, 0)), 0, 0)
    attempts = ran("a.1", 40, 100), ran("a.2", 40, 100, member=1)
    save(db, record, *attempts, state=JobState.SUCCEEDED, ended_at=100)
    assert (totals(db)["ann"].gpus, totals(db)["ann"].cpus) == pytest.approx((480, 60))


def test_a_long_attempt_counts_in_each_hour_that_it_ran_and_also_while_it_runs(db):
    changes.add(db, [record := waiting("a", user="ann")])
    save(db, record, ran("a.1", HOUR / 2, None, "running"))
    assert totals(db, range(1, 9), now=1.25 * HOUR)["ann"].cpus == pytest.approx(HOUR / 4)
    save(db, record, ran("a.1", HOUR / 2, 2.25 * HOUR))
    by_hour = [totals(db, range(hour, hour + 1), now=9 * HOUR)["ann"] for hour in range(3)]
    assert [each.cpus / HOUR for each in by_hour] == pytest.approx([0.5, 1, 0.25])
    assert [each.jobs for each in by_hour] == [1, 0, 0]
    assert totals(db, range(3, 9), now=9 * HOUR) == {}


@pytest.mark.parametrize("end", [100, None], ids=["ended", "running"])
def test_totals_are_grouped_and_narrowed_by_user_or_pool(db, end):
    for wait, (user, pool) in enumerate([("ann", "x"), ("bob", "x"), ("ann", "y")], 1):
        changes.add(db, [record := waiting(user + pool, user=user, pool=pool)])
        save(db, record, ran(f"{user}{pool}.1", wait, end, "finished" if end else "running"))

    def waits(**query):
        found = totals(db, now=100, **query)
        return {name: (each.wait, each.longest_wait) for name, each in found.items()}

    assert waits() == {"ann": (4, 3), "bob": (2, 2)}
    assert waits(by="pool") == {"x": (3, 2), "y": (3, 3)}
    assert waits(by="pool", user="bob") == {"x": (2, 2)}
    assert waits(pool="y") == {"ann": (3, 3)}


def test_a_launch_that_never_reached_its_host_uses_nothing(db):
    changes.add(db, [record := waiting("a", user="ann")])
    save(db, record, ran("a.1", 5, None, "staging", started_at=None))
    save(db, record, launches=1)
    assert totals(db, now=100) == {}
    save(db, record, ran("a.2", 7, 900, "lost", started_at=None), launches=2)
    assert totals(db) == {"ann": Totals(jobs=1, attempts=1, wait=7, longest_wait=7)}


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@settings(max_examples=10)
@given(order=st.permutations(range(4)))
def test_each_member_of_a_gang_is_found_and_counted_once_whichever_ends_first(db, order):
    with db.begin_nested() as example:
        changes.add(db, [record := waiting("g", user="ann", gang=4)])
        members = [ran(f"g.{rank}", 10, None, "running", member=rank) for rank in range(4)]
        save(db, record, *members)
        for rank in order:
            stop = Stop(StopCause.GANG, "member 0 failed") if rank else None
            state = AttemptState.KILLED if rank else AttemptState.FAILED
            members[rank] = members[rank]._replace(state=state, ended_at=20, stop=stop)
            save(db, record, *members)
            found = totals(db, now=20)["ann"]
            assert (found.jobs, found.attempts, found.cpus) == (1, 4, pytest.approx(40))
        assert found.lost_cpus == pytest.approx(30)
        instances = queries.by_instance(db, [instance_id(each.task_id) for each in members])
        assert [attempt for _, attempt in instances.values()] == members
        example.rollback()


def test_each_attempt_stays_with_the_team_that_it_began_in(db):
    record = JobRecord(Job("a", Resources.of(2, 100), "ann", team="old"), 0, submitted_at=0)
    changes.add(db, [record])
    first = record.launched(ran("a.1", 0, 100, "preempted"))
    moved = first._replace(job=record.job._replace(team="new"))
    changes.save(db, [moved.launched(ran("a.2", 200, None, "running"))])
    assert queries.get(db, ["a"])["a"].job.team == "new"
    used = totals(db, now=500, by="team")
    assert {team: each.cpus for team, each in used.items()} == {"old": 200, "new": 600}
    assert [totals(db, now=500, teams=[team])["ann"].cpus for team in used] == [600, 200]
    assert [usage.team for usage in accounting.past_usage(db, 500)] == ["old"]
