"""`why`, in each situation of a job. The sentences are the product, so they are pinned."""

from random import Random

import pytest

from placement import events
from placement.explain.story import explain_ended, tell
from placement.model.constraints import Group, GroupRule
from placement.model.lifecycle import TaskState
from placement.plugins import ConstraintPlugin
from placement.queue.ranking import DruRanking
from placement.settings import Quota
from tests.fixtures.cluster import Cluster, job

OUTSIDE = "It waits outside the queue, because "


def said(cluster, job_id):
    return cluster.why(job_id).summary


def ruled_out(cluster, job_id):
    return [(item.hosts, item.reason) for item in cluster.why(job_id).ruled_out]


def one_host(cpus=4, **settings):
    cluster = Cluster(**settings)
    cluster.add_host("h", cpus, 8192)
    return cluster


def test_a_queued_job_hears_of_its_place_the_window_the_head_and_its_owners_share():
    cluster = one_host(quotas={"ann": {"count": 5, "mem": "16G"}})
    cluster.add_host("small", 8, 2048)
    cluster.submit(job("first", 3, 4096, user="ann"))
    cluster.submit(job("head", 4, 4096, user="ben"))
    cluster.wait(10)
    cluster.submit(job("mine", 1, 6144, user="ann"))
    why = cluster.why("mine")
    assert (why.state, why.position) == ("waiting", 2)
    assert why.summary == "No host that it may use has 1 cpu and 6 GB free."
    assert why.details == (
        "It is number 2 of 2 in the queue of pool default.",
        "The queue goes by time of submission, but long jobs and heavy users are moved back.",
        "It is moved back 3 h for its expected run time of 60 min (a guess).",
        "It is moved back 11.7 h for its owner's usage: their jobs that run or are ahead of it "
        "come to 80% of their share, and lately they have used 0% on average.",
        f"The window has shrunk to {cluster.pool().window} of 1,000 jobs, "
        "so that room gathers for the head.",
        "The head, job head, has waited 10 s for 4 cpus and 4 GB on one host.",
        "Its start is a guess: it waits for jobs whose run time is not known.",
        "Its owner, ann, runs 3 cpus and 4 GB in 1 task: 80% of their share of 6 cpus and 5 GB.",
        "The quota of ann is 5 tasks and 16 GB.",
    )
    assert ruled_out(cluster, "mine") == [
        (1, "needs 6 GB, the largest has 2 GB"),
        (1, "needs 6 GB, most free is 4 GB"),
    ]


@pytest.mark.parametrize(
    ("cpus", "summary"),
    [
        (1, "It is next, and starts with the next offer of a host that has room."),
        (64, OUTSIDE + "no host can take it (1 host: needs 64 cpus, the largest has 4 cpus)."),
    ],
)
def test_the_first_asking_is_answered_before_any_cycle_has_run(cpus, summary):
    cluster = one_host()
    cluster.send(events.JobsSubmitted((job("j", cpus),)))
    assert said(cluster, "j") == summary


def test_each_host_is_counted_once_under_the_reason_that_matters(cluster):
    cluster.add_host("wrong-and-cordoned", 64, rack="r2")
    cluster.add_host("small-and-cordoned", 2, rack="r1", generation="3")
    for name in ("cordoned", "closing", "peer", "unzoned"):
        zone = {} if name == "unzoned" else {"zone": name}
        cluster.add_host(name, 8, rack="r1", generation="3", **zone)
    cluster.add_host("old", 8, rack="r1", generation="2")
    for name in ("wrong-and-cordoned", "small-and-cordoned", "cordoned"):
        cluster.send(events.HostCordoned(name))
    cluster.plan_maintenance("closing", 100)
    group = Group("g", GroupRule.UNIQUE, "zone")
    cluster.submit(job("other", group=group, where="hostname=peer"))
    cluster.submit(job("j", 4, group=group, max_runtime=200, where="rack=r1;generation>=3"))
    assert ruled_out(cluster, "j") == [
        (1, "needs rack=r1"),
        (1, "needs generation>=3"),
        (1, "needs 4 cpus, the largest has 2 cpus"),
        (1, "cordoned"),
        (1, "maintenance starts before its limit ends"),
        (1, "no zone, which its group goes by"),
        (1, "its group needs a zone that no other member has"),
    ]


def test_a_gpu_that_cannot_be_shared_is_not_said_to_be_missing(cluster):
    cluster.add_host("plain", 4, gpus=1)
    cluster.add_host("without", 4)
    cluster.submit(job("j", gpus=0.5))
    assert ruled_out(cluster, "j") == [
        (1, "needs part of a gpu, but only whole ones are to be had"),
        (1, "needs 0.5 gpus, the largest has 0 gpus"),
    ]


def test_a_guarantee_of_what_the_pool_lacks_is_not_said_to_be_used_up():
    cluster = one_host(teams={"lab": {"members": ["ann"], "guarantee": {"gpus": 8}}})
    cluster.submit(job("j", 2, user="ann"))
    assert "Team lab uses 50% of its share." in cluster.why("j").details


def test_reasons_that_differ_for_every_host_are_cut_short_and_still_add_up():
    class Wordy(ConstraintPlugin):
        def refuse(self, job, host):
            return f"not on {host.name}"

    cluster = Cluster([Wordy()])
    for number in range(20):
        cluster.add_host(f"h{number}", 1)
    cluster.submit(job("j"))
    assert ruled_out(cluster, "j")[-2:] == [(1, "not on h7"), (12, "refused by a plugin")]


def test_it_answers_for_the_time_of_asking(cluster):
    cluster.add_host("h", 1)
    cluster.plan_maintenance("h", 100)
    cluster.submit(job("first"), job("j", max_runtime=95))
    assert "maintenance" in cluster.view.why("j", 6).summary


def test_what_stops_the_whole_pool_is_named(cluster):
    cluster.submit(job("j"), job("huge", 64))
    assert said(cluster, "j") == "No host is known in pool default."
    cluster.send(events.PoolPaused("default"))
    cluster.add_host("h", 1)
    assert said(cluster, "j") == "An operator has paused pool default."
    cluster.send(events.Disconnected())
    assert said(cluster, "j") == "The scheduler is not connected to the master."


def test_a_parked_job_hears_that_the_last_host_is_gone():
    cluster = one_host()
    cluster.submit(job("huge", 64))
    cluster.lose_host("h")
    assert said(cluster, "huge") == "No host is known in pool default."


@pytest.mark.parametrize("ranking", ["dru", "fifo"])
def test_a_job_over_quota_is_told_so_and_takes_no_place_in_the_queue(ranking):
    cluster = one_host(ranking=ranking, quotas={"ann": {"cpus": 3}})
    cluster.submit(job("first", 2, user="ann"), job("j", 2, user="ann"), job("next", 4))
    assert said(cluster, "j") == OUTSIDE + "it would take ann over their quota of 3 cpus."
    assert (cluster.why("j").position, cluster.why("next").position) == (None, 1)
    cluster.send(events.QuotaSet("ann", Quota(cpus=1)))
    assert said(cluster, "j") == OUTSIDE + "it alone needs 2 cpus, and the quota of ann is 1 cpu."


@pytest.mark.parametrize(
    ("settings", "fields", "rest"),
    [
        ({"window": {"max": 1}}, {}, "it is being kept for the jobs ahead"),
        ({"policy": "lookahead"}, {}, "it is being kept for the jobs ahead"),
        ({}, {"backfill": False}, "it may not start out of turn, and jobs ahead of it still wait"),
        ({"policy": "fcfs"}, {}, "it may not start out of turn, and jobs ahead of it still wait"),
    ],
)
def test_a_job_that_would_fit_hears_what_keeps_it_back(settings, fields, rest):
    cluster = one_host(**settings)
    cluster.submit(job("first", max_runtime=100), job("head", 4), job("j", **fields))
    assert said(cluster, "j") == f"There is room, but {rest}."


def test_a_host_with_free_resources_is_not_called_full():
    cluster = one_host()
    cluster.submit(job("first"), job("alone", exclusive=True))
    assert said(cluster, "alone") == "It needs a host to itself, and none that it may use is empty."
    assert cluster.pool().head_waits_for == "1 cpu and 1 MB on an empty host"
    cluster.finish("first")
    cluster.submit(job("j"))
    assert said(cluster, "j") == "Every host that it could use is taken by an exclusive job."


def test_a_resting_host_is_named():
    cluster = one_host(bad_hosts={"failures": 1})
    cluster.add_host("tiny", 0.5)
    cluster.submit(job("first"))
    cluster.fail("first")
    cluster.submit(job("j"))
    assert said(cluster, "j") == "Every host that it could use is resting after repeated failures."


def test_a_head_that_was_set_aside_hears_when_and_why():
    cluster = one_host(window={"max": 1})
    cluster.withheld.add("h")
    cluster.reoffer("h")
    cluster.submit(job("j"))
    cluster.wait(3600 + 50)
    assert said(cluster, "j") == (
        "It was set aside 50 s ago, "
        "because others have held the hosts that it could use for 60 min."
    )


def test_a_job_in_backoff_hears_how_long_and_why():
    cluster = one_host()
    cluster.submit(job("j", max_attempts=2), job("big", 8))
    cluster.update("j", TaskState.FAILED, message="Command exited with status 3.")
    cluster.wait(0.5)
    cluster.add_host("large", 8)
    backing_off = "It is backing off for another 0.5 s, because "
    assert said(cluster, "j") == backing_off + "attempt 1 ended: Command exited with status 3."
    assert said(cluster, "big") == backing_off + "its last try found no host."


@pytest.mark.parametrize(
    ("count", "names"),
    [(1, "job p0"), (3, "jobs p0, p1 and p2"), (8, "jobs p0, p1, p2, p3, p4 and 3 more")],
)
def test_a_dependant_names_what_it_waits_for_and_lends_its_priority(cluster, count, names):
    before = [job(f"p{n}") for n in range(count)]
    cluster.submit(*before, job("j", priority=70, after=tuple(one.id for one in before)))
    assert said(cluster, "j") == f"It waits for {names} to succeed."
    assert "It has priority 70, from a job that waits for it." in cluster.why("p0").details


def test_a_live_job_says_how_far_it_has_come():
    cluster = one_host()
    cluster.answers_launches = cluster.answers_kills = False
    cluster.submit(job("j"))
    assert said(cluster, "j") == "It is starting on h."
    cluster.answers_launches = True
    cluster.settle()
    assert said(cluster, "j") == "It is running on h."
    cluster.update("j", TaskState.UNREACHABLE)
    assert (
        said(cluster, "j") == "It is out of reach on h, and after 5 min of that it counts as lost."
    )
    cluster.send(events.KillRequested("j"))
    why = cluster.why("j")
    assert (why.summary, *why.details) == (
        "It was killed on request.",
        "Its task on h is still stopping.",
    )
    cluster.update("j", TaskState.KILLED)
    assert "attempt 1 killed on request" in [line for _, line in tell(cluster.records["j"])]


def test_all_sides_of_a_reclaim_are_explained_and_the_story_keeps_it():
    cluster = one_host(2, ranking="fifo")
    cluster.submit(job("first"), job("head", 2, user="ben"), job("small"))
    cluster.submit(job("late", backfill=False))
    assert said(cluster, "small") == (
        "It is running on h, backfilled: it went out of turn, "
        "and may be preempted until no job waits ahead of it."
    )
    cluster.wait(70)
    cluster.answers_kills = False
    cluster.finish("first")
    reason = (
        "backfilled tasks make way for the job that heads the queue; that saves about "
        "58.8 min of waiting, which is worth 54.35 times the work lost, "
        "where 1.41 times is required"
    )
    assert said(cluster, "small") == f"It is being stopped on h for job head: {reason}."
    assert said(cluster, "head") == "Host h is being cleared for it."
    assert said(cluster, "late") == "Every host that it could use is held for another job."
    cluster.answers_kills = True
    cluster.wait(5)
    cluster.finish("head")
    cluster.update("small", TaskState.FAILED, message="exit 3")
    why = explain_ended(cluster.records["small"])
    assert (cluster.why("small"), why.summary) == (None, "It failed: exit 3.")
    assert why.story == (
        (0, "submitted"),
        (0, "attempt 1 backfilled on h"),
        (70, f"attempt 1 preempted for job head of ben: {reason}"),
        (75, "attempt 2 launched on h"),
        (75, "attempt 2 failed: exit 3"),
        (75, "failed: exit 3"),
    )


def test_the_story_keeps_only_its_end():
    cluster = one_host()
    cluster.submit(job("j", max_attempts=100))
    for _ in range(30):
        cluster.fail("j")
        cluster.wait(10)
    story = cluster.why("j").story
    assert (len(story), story[-1][1]) == (20, "attempt 31 launched on h")


def test_a_long_queue_is_ranked_only_as_far_as_the_job_or_a_limit(cluster, monkeypatch):
    jobs = tuple(job(f"j{n}", user=f"u{n % 3}") for n in range(12_000))
    cluster.engine.handle(events.JobsSubmitted(jobs), 0)
    ranked, rank = [], DruRanking.order
    monkeypatch.setattr(DruRanking, "order", lambda *a: (ranked.append(e) or e for e in rank(*a)))
    assert (cluster.why("j99").position, len(ranked)) == (100, 100)
    last = cluster.why("j11999")
    assert (last.position, len(ranked)) == (None, 10_101)
    assert (
        last.details[0] == "It is behind the first 10,000 of 12,000 in the queue of pool default."
    )


@pytest.mark.parametrize("seed", range(4))
def test_asking_changes_nothing_that_the_engine_does(seed):
    class Flawed(ConstraintPlugin):
        def refuse(self, job, host):
            return job.id.endswith("7") and host.name == "a" and 1 / 0

    def run(curious):
        random, cluster = Random(seed), Cluster([Flawed()], quotas={"u0": {"cpus": 4}})
        cluster.add_host("a", 4)
        cluster.add_host("b", 3)
        for number in range(40):
            group = random.choice([None, None, Group("g", GroupRule.UNIQUE)])
            cpus, user = random.randint(1, 4), f"u{random.randrange(3)}"
            cluster.submit(job(f"j{number}", cpus, user=user, group=group))
            view, now = cluster.view, cluster.now + 50
            for job_id in cluster.records if curious else ():
                view.why(job_id, now)
            if curious:
                view.pools(now), view.users(), view.hosts(now), view.queue("default", 99)
                view.share("stranger", "elsewhere"), view.quota("stranger", "default")
            cluster.finish(*sorted(cluster.live())[: random.randrange(2)])
            cluster.wait(random.choice([0, 5, 40]))
        return cluster.actions, cluster.view.counters()

    assert run(curious=True) == run(curious=False)
