import pytest
from sqlalchemy import event

from framework.store import changes, queries
from framework.store.codec import instance_id
from framework.store.queries import JobQuery
from placement.errors import InputError
from placement.model.constraints import Group
from placement.model.lifecycle import JobState
from placement.model.records import Attempt
from tests.fixtures.stores import finished, waiting

A1 = waiting("a1", 10, user="ann", name="Train-1", group=Group("g"))
A2 = waiting("a2", 20, user="ann", name="train_2", group=Group("g"), pool="gpu")
B1 = waiting("b1", 20, user="bob", name="train[3]?")
B2 = waiting("ab", 30, user="bob", name="100%")
A2_DONE = finished(A2, 50)


@pytest.fixture
def db(database):
    with database.writing() as db:
        changes.add(db, [A1, A2, B1, B2])
        changes.save(db, [A2_DONE])
        yield db


def ids(records):
    return [record.job.id for record in records]


def test_filters_give_the_matching_jobs_newest_first(db):
    for query, expected in [
        (JobQuery(), ["ab", "b1", "a2", "a1"]),
        (JobQuery(user="ann"), ["a2", "a1"]),
        (JobQuery(user="eve"), []),
        (JobQuery(user="ann", states=[JobState.WAITING, JobState.FAILED]), ["a1"]),
        (JobQuery(pool="gpu"), ["a2"]),
        (JobQuery(group="g"), ["a2", "a1"]),
        (JobQuery(since=20, until=30), ["b1", "a2"]),
        (JobQuery(name="train*"), ["b1", "a2"]),
        (JobQuery(name="*rain_*"), ["a2"]),
        (JobQuery(name="*[3]?"), ["b1"]),
        (JobQuery(name="*%"), ["ab"]),
        (JobQuery(name="train"), []),
        (JobQuery(search="TRAIN"), ["b1", "a2", "a1"]),
        (JobQuery(search="n*1"), ["a1"]),
        (JobQuery(search="[3]?"), ["b1"]),
        (JobQuery(search="_"), ["a2"]),
        (JobQuery(search="AB"), ["ab"]),
        (JobQuery(search="^"), []),
        (JobQuery(host="host"), ["a2"]),
        (JobQuery(host="hos"), []),
        (JobQuery(host="h_st"), []),
    ]:
        assert ids(queries.find(db, query, 10, None).records) == expected, query


def test_a_search_folds_the_case_of_any_alphabet(db):
    changes.add(db, [waiting("x", name="Éa-ж^\\ß")])
    assert ids(queries.find(db, JobQuery(search="éA-Ж^\\ß"), 10, None).records) == ["x"]


def test_a_backfilled_job_can_be_found_among_the_running(db):
    task = Attempt("t.1", "agent", "host", 1, backfilled=True)
    dying = B1._replace(attempts=(task._replace(task_id="u.1"),), state=JobState.KILLED)
    changes.save(db, [A1.launched(task), dying])
    running, waits = [JobState.RUNNING], [JobState.WAITING]
    for query, expected in [
        (JobQuery(states=running), []),
        (JobQuery(states=running, backfilled_are_running=True), ["a1"]),
        (JobQuery(states=running + waits, backfilled_are_running=True), ["ab", "a1"]),
        (JobQuery(states=waits, backfilled=False), ["ab"]),
        (JobQuery(backfilled=True), ["a1"]),
    ]:
        assert ids(queries.find(db, query, 10, None).records) == expected, query


def test_pages_neither_skip_nor_repeat_while_jobs_arrive_and_change(db):
    first = queries.find(db, JobQuery(), 2, None)
    changes.add(db, [waiting("new", 40)])
    changes.save(db, [finished(A1, 60)])
    second = queries.find(db, JobQuery(), 2, first.cursor)
    assert (ids(first.records), ids(second.records)) == (["ab", "b1"], ["a2", "a1"])
    assert second.cursor is None


def test_a_made_up_cursor_is_bad_input(db):
    for cursor in ("", "x", "nan_1", "1_-1", f"1_{2**70}"):
        with pytest.raises(InputError, match="cursor"):
            queries.find(db, JobQuery(), 1, cursor)


def test_jobs_are_found_by_id_prefix_group_and_instance(db):
    assert queries.get(db, ["a2", "nope"]) == {"a2": A2_DONE}
    assert queries.with_prefix(db, "a", 10) == ["a1", "a2", "ab"]
    assert queries.with_prefix(db, "b", 10) == ["b1"]
    assert queries.in_group(db, "g", "ann") == [A1, A2_DONE]
    assert queries.one_of_each_group(db, ["g", "nope"]) == [A1]
    task = instance_id("a2.1")
    found = queries.by_instance(db, [task, instance_id("a2.2")])
    assert found == {task: (A2_DONE, A2_DONE.attempts[0])}


def test_a_start_reads_only_the_jobs_that_have_not_settled(db):
    assert queries.unsettled(db) == [A1, B1, B2]
    assert queries.endings(db, ["a1", "a2"]) == {"a2": JobState.SUCCEEDED}


def test_a_changed_priority_does_not_change_what_was_submitted(db):
    changes.save(db, [A1._replace(job=A1.job._replace(priority=99))])
    assert queries.get(db, ["a1"])["a1"].job.priority == 99
    assert queries.as_submitted(db, ["a1"]) == {"a1": A1.job}


def test_counts_follow_every_change(db):
    def nonzero(counts):
        return {state.value: count for state, count in counts.items() if count}

    assert nonzero(queries.counts(db, None, None)) == {"waiting": 3, "succeeded": 1}
    assert nonzero(queries.counts(db, "ann", "gpu")) == {"succeeded": 1}
    assert nonzero(queries.group_counts(db, "g", "ann")) == {"waiting": 1, "succeeded": 1}
    changes.save(db, [A2_DONE])
    changes.remove(db, ["b1", "nope"])
    assert nonzero(queries.counts(db, None, None)) == {"waiting": 2, "succeeded": 1}
    assert changes.prune(db, settled_before=50, limit=10) == 0
    assert changes.prune(db, settled_before=51, limit=10) == 1
    assert nonzero(queries.counts(db, None, None)) == {"waiting": 2}
    assert queries.by_instance(db, [instance_id("a2.1")]) == {}


def test_text_that_no_database_takes_is_bad_input(database):
    with pytest.raises(InputError, match="cannot be stored"), database.reading() as db:
        queries.get(db, ["\ud800"])


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_no_lookup_reads_or_sorts_the_whole_table(db):
    statements = []
    event.listen(db, "before_cursor_execute", lambda *call: statements.append(call[2:4]))
    for query in (JobQuery(), JobQuery(user="ann", since=1), JobQuery(user="ann", group="g")):
        queries.find(db, query, 1, "25.0_9")
    out_of_turn = JobQuery(states=[JobState.RUNNING], backfilled_are_running=True)
    queries.find(db, out_of_turn, 1, None)
    queries.failed_because_of(db, ["x"], bool)
    queries.revived(db, ["x"])
    queries.with_prefix(db, "a", 1)
    queries.latest_successes(db, 1)
    queries.by_instance(db, ["x"])
    queries.endings(db, ["x"])
    queries.group_counts(db, "g", "ann")
    changes.prune(db, 0, 1)
    for sql, parameters in [each for each in statements if "FROM jobs" in each[0]]:
        plan = str(db.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}", parameters).all())
        assert "SEARCH jobs" in plan, sql
        assert "TEMP B-TREE" not in plan, sql
        assert "group_id =" not in sql or "jobs_by_group" in plan, sql
        assert "backfilled =" not in sql or "jobs_backfilled" in plan, sql
