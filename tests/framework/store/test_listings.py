import pytest

from framework.store import changes, listings, notices, pool_sizes, queries
from framework.store.accounting import HOUR
from framework.store.annotations import COMMAND, NOTIFY
from framework.store.queries import JobQuery
from placement.model.constraints import Group
from placement.model.lifecycle import AttemptState
from placement.model.records import Attempt
from placement.model.resources import Resources
from tests.fixtures.stores import finished, waiting


@pytest.fixture
def db(database):
    with database.writing() as db:
        yield db


def pages(db, query, size):
    found, cursor = [], None
    while not found or cursor:
        rows, cursor = listings.rows(db, query, size, cursor)
        found.append([(row.record.job.id, row.members) for row in rows])
    return found


def test_a_group_is_one_row_on_one_page_however_its_members_are_spread(db):
    groups = {"a": {"user": "ann", "group": Group("g")}, "b": {"user": "bob", "group": Group("g")}}
    records = [waiting(f"{it}{n}", n, **groups.get(it, {})) for n, it in enumerate("xaabxaxaab")]
    changes.add(db, records)
    changes.save(db, [finished(records[1], 20)])
    assert pages(db, JobQuery(), 3) == [
        [("b9", {"waiting": 2}), ("a8", {"waiting": 4, "succeeded": 1}), ("x6", None)],
        [("x4", None), ("x0", None)],
    ]
    assert pages(db, JobQuery(text="a5"), 3) == [[("a5", None)]]
    assert pages(db, JobQuery(group="g", user="bob"), 3) == [[("b9", None), ("b3", None)]]


def test_text_is_sought_in_commands_as_they_were_sent_and_only_in_the_readers(db):
    wrapped = {"command": "wrapper", "annotations": ((COMMAND, "Fit.sh"),)}
    hers, his = waiting("1", 1, user="ann", **wrapped), waiting("2", 2, user="bob", command="fit")
    changes.add(db, [hers, his])
    for text, reader, wanted in [
        ("FIT", None, [his, hers]),
        ("fit", "ann", [hers]),
        ("ob", "ann", [his]),
        ("wrapper", None, []),
    ]:
        assert queries.find(db, JobQuery(text=text, reader=reader), 9, None).records == wanted


def test_the_jobs_preempted_last_are_found(db):
    def preempted(record, at):
        attempt = Attempt(f"{record.job.id}.1", "a", "h", 0, state=AttemptState.PREEMPTED)
        return record._replace(attempts=(attempt._replace(ended_at=at),), launches=1)

    late, early, spared = records = [waiting(name, user=name) for name in ("ann", "bob", "cat")]
    changes.add(db, records)
    changes.save(
        db, [late := preempted(late, 9), early := preempted(early, 5), finished(spared, 7)]
    )
    assert listings.preempted(db, "default", None, 1) == [late]
    assert listings.preempted(db, "default", "bob", 9) == [early]
    assert listings.preempted(db, "default", "cat", 9) == listings.preempted(db, "b", None, 9) == []


def test_a_pools_size_is_the_mean_of_each_hours_samples(db):
    for time, cpus in ((0, 2), (60, 6), (2 * HOUR, 8)):
        pool_sizes.add_sample(db, time, {"a": Resources.of(cpus, 100), "b": Resources.of(1, 1)})
    sizes = pool_sizes.means(db, "a", range(3))
    assert {hour: size["cpus"] for hour, size in sizes.items()} == {0: 4, 2: 8}


def test_a_groups_notice_falls_due_with_its_last_member_and_only_once(db):
    first = waiting("1", group=Group("g"), annotations=((NOTIFY, "url"),))
    last = waiting("2", group=Group("g"))
    changes.add(db, [first, last])
    changes.save(db, [finished(first, 5)])
    assert notices.due(db, 10, 9) == []
    changes.save(db, [finished(last, 6)])
    [notice] = notices.due(db, 10, 9)
    notices.put_off(db, notice, until=20)
    assert notices.due(db, 10, 9) == []
    notices.remove(db, *notices.due(db, 20, 9))
    changes.save_all_again(db)
    assert notices.due(db, 30, 9) == []
