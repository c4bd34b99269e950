"""The engine's side of extenders: what it asks, and what it makes of the answers."""

import pytest

from placement import actions, events
from placement.events import ExtenderAnswered
from placement.settings import Quota
from tests.fixtures.cluster import Cluster, job

FPGA = {"managed_resources": [{"name": "fpga"}]}


def extender(name, *verbs, **settings):
    return {"url_prefix": f"http://{name}", **{f"{v}_verb": v for v in verbs}, **settings}


def hosts_of(call):
    return [host.name for host in call.hosts]


def passing(call, *barred):
    passed = frozenset(hosts_of(call)) - {*barred}
    return ExtenderAnswered(call.id, passed=passed, refusals=dict.fromkeys(barred, "too warm"))


def approving(call):
    victims = {name: tuple(one.id for one in jobs) for name, jobs in call.victims.items()}
    return ExtenderAnswered(call.id, victims=victims)


def failing(call):
    return ExtenderAnswered(call.id, error="no reply")


def with_hosts(*extenders, **settings):
    """Best fit alone would choose a, then b, then c."""
    cluster = Cluster(extenders=extenders, fitness="best-fit", **settings)
    for cpus, name in enumerate("abc", 2):
        cluster.add_host(name, cpus + 0.25, scalars={"fpga": 100})
    return cluster


def asked(cluster):
    calls = cluster.sent(actions.CallExtender)
    return [(call.extender.url_prefix[7:], call.verb, hosts_of(call)) for call in calls]


def test_each_filter_sees_what_the_last_one_left_and_ignorable_ones_go_last():
    cluster = with_hosts(extender("soft", "filter", ignorable=True), extender("hard", "filter"))
    cluster.add_host("barred", 8)
    cluster.add_host("small", 0.5)
    cluster.extender = lambda call: passing(call, hosts_of(call)[0])
    cluster.submit(job("j", where="hostname!=barred"))
    assert asked(cluster) == [("hard", "filter", [*"abc"]), ("soft", "filter", [*"bc"])]
    assert cluster.live() == {"j": "c"}


@pytest.mark.parametrize(("barred", "host"), [("abc", None), ("ac", "b")])
def test_nobody_is_asked_to_rank_fewer_than_two_hosts(barred, host):
    cluster = with_hosts(extender("x", "filter", "prioritize"))
    cluster.extender = lambda call: passing(call, *barred)
    cluster.submit(job("j"))
    assert [verb for _, verb, _ in asked(cluster)] == ["filter"]
    assert cluster.live().get("j") == host


@pytest.mark.parametrize(("weight", "host"), [(1, "b"), (3, "c")])
def test_scores_count_by_their_extenders_weight(weight, host):
    cluster = with_hosts(extender("x", "prioritize"), extender("y", "prioritize", weight=weight))
    scores = {"http://x": {"b": 10}, "http://y": {"c": 5}}
    cluster.extender = lambda call: ExtenderAnswered(
        call.id, scores=scores[call.extender.url_prefix]
    )
    cluster.submit(job("j"))
    assert cluster.live() == {"j": host}


@pytest.mark.parametrize(
    "lenient", [extender("x", "filter", ignorable=True), extender("x", "prioritize")]
)
def test_a_failure_that_may_be_ignored_is_counted_and_the_job_starts(lenient):
    cluster = with_hosts(lenient)
    cluster.extender = failing
    cluster.submit(job("j"))
    assert cluster.live() == {"j": "a"}
    assert cluster.view.counters().extender_errors == 1


def test_any_other_failure_backs_the_job_off_until_the_extender_recovers():
    cluster = with_hosts(extender("me:secret@x/", "filter"))
    cluster.extender = failing
    cluster.submit(job("j"))
    cluster.wait(6)
    assert cluster.logs("warning") == [("j", "extender x failed to filter: no reply")] * 3
    assert "extender x failed to filter: no reply" in cluster.why("j").summary
    cluster.extender = passing
    cluster.wait(1)
    assert (cluster.live(), cluster.outcomes("j")) == ({"j": "a"}, [None])


def test_a_job_that_every_host_is_refused_to_is_parked_until_any_change():
    cluster = with_hosts(extender("x", "filter"))
    cluster.extender = lambda call: passing(call, *"abc")
    cluster.submit(job("j"))
    assert "3 hosts: extender x: too warm" in cluster.why("j").summary
    cluster.extender = passing
    cluster.wait(10)
    assert not cluster.live()
    cluster.send(events.QuotaSet("somebody", Quota(count=1)))
    cluster.settle()
    assert cluster.live() == {"j": "a"}


def test_a_change_while_the_question_is_out_is_not_missed():
    cluster = with_hosts(extender("x", "filter"))
    cluster.submit(job("j"))
    cluster.send(events.QuotaSet("somebody", Quota(count=1)))
    cluster.send(passing(cluster.calls.pop(), *"abc"))
    cluster.extender = passing
    cluster.wait(1)
    assert cluster.live() == {"j": "a"}


def test_no_job_starts_on_a_host_that_its_extender_has_not_seen():
    cluster = Cluster(extenders=[extender("x", "filter")])
    cluster.extender = lambda call: passing(call, "a")
    cluster.submit(job("j"))
    cluster.add_host("a", 1)
    assert not cluster.live()
    cluster.add_host("b", 1)
    cluster.wait(1)
    assert cluster.live() == {"j": "b"}


def waiting_for_c(**settings):
    """The job `j` was refused a and b, and c is full."""
    cluster = with_hosts(extender("x", "filter", **FPGA), **settings)
    cluster.extender = lambda call: passing(call, "a", "b")
    cluster.submit(job("filler", 4))
    cluster.submit(job("j", scalars={"fpga": 1}))
    return cluster


@pytest.mark.parametrize(("waited", "live"), [(30, {"j": "c"}), (100, {})])
def test_a_job_starts_only_on_a_recent_answer(waited, live):
    cluster = waiting_for_c()
    cluster.extender = lambda call: passing(call, *"abc")
    cluster.wait(waited)
    cluster.finish("filler")
    assert cluster.live() == live


def test_a_refusal_is_put_again_once_it_is_old_though_nothing_else_changes():
    cluster = waiting_for_c()
    cluster.extender = passing
    cluster.wait(59)
    assert "j" not in cluster.live()
    cluster.wait(3)
    assert cluster.live()["j"] == "a"


def test_an_answer_lasts_until_the_next_cycle_however_soon_it_is_to_be_refreshed():
    cluster = with_hosts(extender("x", "filter", refresh_after=0.1), cycle={"interval": 2})
    cluster.extender = passing
    cluster.submit(job("j"))
    cluster.wait(5)
    assert cluster.live() == {"j": "a"}


def test_a_hung_extender_delays_only_its_own_jobs_and_gets_few_calls_at_a_time():
    cluster = with_hosts(extender("x", "filter", **FPGA))
    cluster.submit(*(job(f"f{n}", 0.1, scalars={"fpga": 1}) for n in range(40)), job("plain"))
    assert cluster.live() == {"plain": "a"}
    assert not cluster.attempt("plain").backfilled
    assert len(cluster.calls) == 32
    assert cluster.why("f39").summary == "It waits for an answer from extender x."
    cluster.extender = passing
    cluster.settle()
    assert len(cluster.live()) == 41


def test_a_head_whose_extender_hangs_when_asked_again_gives_way():
    cluster = waiting_for_c(window={"max": 1})
    cluster.submit(job("plain", 4))
    cluster.extender = None
    cluster.add_host("new", 4, scalars={"fpga": 1})
    cluster.wait(1)
    assert cluster.live() == {"filler": "c", "plain": "new"}


def test_late_repeated_and_unknown_answers_are_harmless():
    cluster = with_hosts(extender("x", "filter"))
    cluster.submit(job("killed"), job("lucky"))
    cluster.send(events.KillRequested("killed"))
    cluster.lose_host("a")
    for call in (*cluster.calls, *cluster.calls):
        cluster.send(passing(call))
    cluster.send(ExtenderAnswered(999))
    cluster.settle()
    assert cluster.live() == {"lucky": "b"}


def test_an_extender_with_managed_resources_sees_only_the_jobs_that_name_them():
    gpus = {"managed_resources": [{"name": "nvidia.com/gpu"}]}
    cluster = with_hosts(extender("x", "filter", **FPGA), extender("y", "filter", **gpus))
    cluster.add_host("d", 1, gpus=1)
    cluster.submit(job("plain"), job("fpga", scalars={"fpga": 1}), job("gpu", gpus=1))
    assert [(call.job.id, call.extender.url_prefix) for call in cluster.calls] == [
        ("fpga", "http://x"),
        ("gpu", "http://y"),
    ]


def test_a_resource_that_the_scheduler_ignores_is_not_asked_of_mesos():
    managed = [{"name": "licence", "ignored_by_scheduler": True}]
    cluster = with_hosts(extender("x", "filter", managed_resources=managed))
    cluster.extender = passing
    cluster.submit(job("j", scalars={"licence": 2}))
    ((task,),) = (launch.tasks for launch in cluster.sent(actions.Launch))
    assert [part.resources.scalars for part in task.parts] == [()]


def filled_by_alice(*verbs):
    """Her task `c3` is the youngest, and so the first to go."""
    cluster = with_hosts(extender("x", *verbs, **FPGA), rebalancer={"patience": 15})
    for cpus, name in enumerate("abc", 2):
        tasks = (job(f"{name}{n}", user="alice", where=f"hostname={name}") for n in range(cpus))
        cluster.submit(*tasks)
    return cluster


def claim(cluster, seconds=15, **fields):
    cluster.submit(job("claim", user="bob", scalars={"fpga": 1}, **fields))
    cluster.wait(seconds)
    return [kill.task_id for kill in cluster.sent(actions.Kill)]


def test_nothing_is_killed_until_the_extender_approves():
    cluster = filled_by_alice("preempt")
    assert claim(cluster) == []
    (call,) = cluster.calls
    assert [victim.id for victim in call.victims["c"]] == ["c3"]
    assert call.running == {"c": ("c0", "c1", "c2", "c3")}
    cluster.extender = approving
    cluster.settle()
    assert (cluster.live()["claim"], cluster.outcomes("c3")) == ("c", ["preempted"])


def test_an_extender_may_name_other_victims_of_which_the_needless_are_spared():
    cluster = filled_by_alice("preempt")
    cluster.extender = lambda call: ExtenderAnswered(call.id, victims={"c": ("c0", "c1")})
    assert claim(cluster) == ["c0.1"]


def test_after_a_veto_another_host_gets_its_turn():
    cluster = filled_by_alice("preempt")
    cluster.extender = lambda call: (
        ExtenderAnswered(call.id) if "c" in call.victims else approving(call)
    )
    assert claim(cluster, 30) == ["b2.1"]
    assert "an extender refused preemption on c" in dict(cluster.why("claim").story).values()


@pytest.mark.parametrize(("where", "seconds"), [("hostname=c", 30), ("hostname!=b", 330)])
def test_a_passing_failure_bars_no_host_for_ever(where, seconds):
    cluster = filled_by_alice("preempt")
    cluster.extender = failing
    assert claim(cluster, where=where) == []
    cluster.extender = approving
    cluster.wait(seconds)
    assert cluster.live()["claim"] == "c"


def test_an_approval_that_comes_after_a_pause_kills_nothing():
    cluster = filled_by_alice("preempt")
    claim(cluster)
    cluster.send(events.PoolPaused("default"))
    cluster.extender = approving
    cluster.settle()
    assert not cluster.sent(actions.Kill)


def test_nothing_is_killed_on_a_host_that_the_filter_has_not_seen():
    cluster = filled_by_alice("filter")
    cluster.extender = lambda call: passing(call, "c")
    claim(cluster, 0)
    cluster.restart()
    cluster.send(events.AgentsReported({name: cluster.host(name) for name in cluster.hosts}))
    cluster.wait(30)
    assert [kill.task_id for kill in cluster.sent(actions.Kill)] == ["b2.1"]


def test_a_head_reclaims_as_soon_as_its_stale_verdict_is_renewed():
    cluster = Cluster(extenders=[extender("x", "filter")], window={"scaleback": 1}, ranking="fifo")
    cluster.extender = passing
    cluster.add_host("a", 4)
    cluster.submit(job("first", 3))
    cluster.submit(job("head", 4))
    cluster.submit(job("small", max_runtime=9000))
    cluster.wait(100)
    cluster.finish("first")
    cluster.wait(1)
    assert cluster.killed() == ["small"]
