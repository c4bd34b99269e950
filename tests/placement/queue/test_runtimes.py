import math

from placement.queue import runtimes
from placement.queue.runtimes import RunTimes, kind_of
from tests.fixtures.cluster import job


def learn(known, one, seconds):
    known.learn(kind_of(one), one.user, seconds)


def expect(known, one):
    return known.expect(one, kind_of(one))


def test_it_goes_by_like_jobs_then_the_jobs_guess_then_its_owner():
    known = RunTimes()
    for seconds in (999, 10, 30):
        learn(known, job("a", user="ann", name="train-1"), seconds)
    learn(known, job("b", user="ann", name="other"), 70)
    assert expect(known, job("c", user="ann", name="train-22", expected_runtime=5)) == 20
    assert expect(known, job("c", 2, user="ann", expected_runtime=5)) == 5
    assert expect(known, job("c", 2, user="ann")) == 50
    assert expect(known, job("c", user="bob")) == math.inf


def test_it_forgets_the_oldest_kinds(monkeypatch):
    monkeypatch.setattr(runtimes, "_MOST_KINDS", 20)
    known = RunTimes()
    for number in range(30):
        learn(known, job("j", user=f"u{number}"), 5)
    assert [expect(known, job("j", user=user)) for user in ("u0", "u29")] == [math.inf, 5]
