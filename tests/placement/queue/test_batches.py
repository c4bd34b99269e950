import pytest

from placement.queue.batches import Batches
from tests.fixtures.cluster import Cluster, job


def next_start(cluster):
    """With one cpu, that is when the running job is expected to end."""
    return cluster.why(cluster.pool().head).estimate.start - cluster.now


def submit(cluster, *names, **fields):
    cluster.submit(*(job(name, **fields) for name in names))


@pytest.fixture
def one_cpu():
    """A like job has run for 1,000 s."""
    cluster = Cluster()
    cluster.add_host("a", 1)
    submit(cluster, "earlier")
    cluster.wait(1000)
    cluster.finish("earlier")
    return cluster


def test_a_batch_goes_by_its_own_jobs_once_one_has_finished(one_cpu):
    submit(one_cpu, "a", "b", "c", "d", "e")
    assert next_start(one_cpu) == 1000
    for name, seconds, expected in (("a", 10, 10), ("b", 20, 15), ("c", 60, 30)):
        one_cpu.wait(seconds)
        one_cpu.finish(name)
        assert next_start(one_cpu) == expected


def test_until_then_it_is_expected_to_run_as_long_again_as_it_has(one_cpu):
    submit(one_cpu, "a", "b", "c")
    one_cpu.wait(3000)
    one_cpu.add_host("b", 1)
    one_cpu.submit(job("pinned", where="hostname=b", priority=99))
    assert next_start(one_cpu) == 6000


def test_a_limit_still_caps_what_is_expected(one_cpu):
    submit(one_cpu, "a", "b", max_runtime=8)
    assert next_start(one_cpu) == 8


def test_like_jobs_are_one_batch_while_each_follows_within_ten_seconds():
    batches = Batches()
    first, second, third, late = (batches.join("kind", at) for at in (0, 10, 20, 31))
    assert first is second is third is not late
    assert batches.join("other kind", 31) is not late


def test_a_long_trickle_of_like_jobs_makes_few_batches_while_none_starts():
    batches = Batches()
    joined = [batches.join("kind", 60 * minute) for minute in range(100)]
    assert len(set(joined)) == 4
    joined[-1].start(6000)
    assert batches.join("kind", 6060) not in joined
