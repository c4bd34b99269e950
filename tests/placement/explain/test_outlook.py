import pytest

from placement import events
from placement.explain.answers import Estimate
from tests.fixtures.cluster import Cluster, job


def test_each_queued_job_is_told_when_those_ahead_will_have_left_it_room():
    cluster = Cluster(ranking="fifo", policy="fcfs")
    for name in "ab":
        cluster.add_host(name, 2)
    limits = {"one": 100, "two": 300, "three": 50, "four": 400}
    cluster.submit(*(job(name, 2, max_runtime=limit) for name, limit in limits.items()))
    cluster.submit(job("gang", 2, gang=2), job("last", 2))
    starts = {key: it.start for key, it in cluster.view.estimates("default", 0, 9).items()}
    assert starts == {"three": 100, "four": 150, "gang": 550, "last": None}
    assert cluster.why("four").estimate.start == 150
    assert "whose end is not known" in cluster.why("last").estimate.reason


def test_a_job_says_why_it_has_no_estimate(cluster):
    cluster.add_host("h", 1)
    cluster.submit(job("running", max_runtime=9), job("next"), job("later", after=("next",)))
    cluster.send(events.PoolPaused("default"))
    assert cluster.why("running").estimate is None
    assert cluster.why("next").estimate == Estimate(None, "its pool is paused")
    assert cluster.why("later").estimate == Estimate(None, "it waits for other jobs")


def test_why_names_another_pool_that_could_take_the_job(cluster):
    cluster.add_host("small", 1)
    cluster.add_host("large", 8, pool="big")
    cluster.submit(job("j", 4))
    assert "Pool big could take it." in cluster.why("j").details


@pytest.mark.parametrize(
    ("known", "after", "start", "guess"),
    [
        ({}, 1, 3600, True),
        ({"expected_runtime": 90}, 1, 90, False),
        ({"expected_runtime": 90}, 100, 200, True),
    ],
)
def test_a_start_is_a_guess_if_a_run_time_is_unknown_or_outlived(
    cluster, known, after, start, guess
):
    cluster.add_host("h", 1)
    cluster.submit(job("running", **known))
    cluster.wait(after)
    cluster.submit(job("next"))
    why = cluster.why("next")
    assert why.estimate == Estimate(start, guess=guess)
    assert any("Its start is a guess" in line for line in why.details) == guess


def test_so_it_is_if_only_unlike_jobs_have_ended(cluster):
    cluster.add_host("h", 1)
    cluster.submit(job("unlike"), job("running", max_runtime=9000), job("next", priority=1))
    cluster.wait(10)
    cluster.finish("unlike")
    assert cluster.why("next").estimate == Estimate(20, guess=True)


def test_or_if_a_like_job_ended_only_after_the_task_began(cluster):
    cluster.add_host("h", 2)
    cluster.submit(job("like"), job("running"), job("next", 2))
    cluster.wait(10)
    cluster.finish("like")
    assert cluster.why("next").estimate.guess


def test_a_guard_and_its_job_give_one_time():
    cluster = Cluster(ranking="fifo")
    for name, limit in (("a", 100), ("b", 900)):
        cluster.add_host(name, 1)
        cluster.submit(job(f"on-{name}", max_runtime=limit))
    cluster.submit(job("head", max_runtime=10), job("second", max_runtime=10), job("third"))
    starts = {name: it.start for name, it in cluster.view.estimates("default", 0, 9).items()}
    assert {guard.job_id: guard.start for guard in cluster.pool().guards}.items() < starts.items()


def test_why_gives_the_terms_of_the_rank():
    cluster = Cluster(shares={"default": {"cpus": 2}})
    cluster.add_host("h", 4)
    cluster.submit(job("running", 4, user="ann"), job("next", user="ann", max_runtime=600))
    told = " ".join(cluster.why("next").details)
    assert "moved back 30 min for its expected run time of 10 min." in told
    assert "moved back 24 h for its owner's usage" in told and "come to 200% of their" in told
    assert "it stays behind the jobs of owners within theirs" in told
    assert not any(words in told for words in ("higher priority", "team", "so much waiting"))


def test_why_says_that_a_guarantee_goes_first_and_that_an_old_backlog_loses_its_credit():
    cluster = Cluster(teams={"lab": {"guarantee": {"cpus": 1}}})
    cluster.add_host("h", 1)
    cluster.submit(*(job(name, user="ann") for name in "abc"))
    told = " ".join(cluster.view.why("c", 3 * 86400).details)
    assert "moved back 24 h because only so much waiting behind its owner's other jobs" in told
    assert "Jobs that fit in their team's guarantee go first." in told


def test_why_says_when_a_priority_or_a_team_has_a_say_in_the_rank():
    cluster = Cluster(teams={"lab": {"members": ["ann"]}})
    cluster.add_host("h", 1)
    cluster.submit(*(job(f"j{n}", user="ann", team="lab", priority=n) for n in (3, 2, 1)))
    told = " ".join(cluster.why("j1").details)
    assert "behind its owner's jobs of a higher priority" in told and "place in team lab" in told
