"""What wakes a parked job: hints, the backoff that follows them, and the flush behind both."""

from itertools import pairwise

import pytest

from placement import actions, events
from placement.model.constraints import Group, GroupRule
from placement.model.offers import Part
from placement.model.resources import Resources
from placement.plugins import ChangeKind, ConstraintPlugin
from placement.settings import Quota
from tests.fixtures.cluster import Cluster, job


class Gate(ConstraintPlugin):
    """Refuses every host to the jobs named `gated...` until it is opened."""

    def __init__(self, says=True):
        self.open, self.says, self.asked, self.tries = False, says, [], 0

    def applies_to(self, job):
        return job.id.startswith("gated")

    def refuse(self, job, host):
        self.tries += 1
        return None if self.open else "the gate is shut"

    def hint(self, job, change):
        self.asked.append((job.id, change.kind))
        if isinstance(self.says, Exception):
            raise self.says
        return self.says


def behind(*gates):
    cluster = Cluster(gates)
    cluster.add_host("h", 4)
    cluster.submit(job("gated"))
    assert cluster.pool().parked == 1
    return cluster


def nudge(cluster):
    cluster.send(events.QuotaSet("somebody", Quota(count=1)))
    cluster.settle()


def test_an_oversized_job_is_parked_with_its_reason_and_small_ones_proceed(cluster):
    cluster.add_host("h", 8)
    cluster.submit(job("huge", 64), job("small"))
    assert "needs 64 cpus, the largest has 8 cpus" in cluster.why("huge").summary
    assert cluster.live() == {"small": "h"}
    assert not cluster.attempt("small").backfilled
    assert cluster.pool().window == cluster.pool().window_max


def test_a_mere_shortage_parks_no_job(cluster):
    cluster.add_host("h", 8)
    cluster.submit(job("first", 8), job("second", 8))
    cluster.wait(1000)
    assert (cluster.pool().head, cluster.pool().parked) == ("second", 0)


def test_a_new_host_wakes_only_the_jobs_that_it_could_take(cluster):
    cluster.add_host("h", 1)
    cluster.submit(job("big", 4), job("huge", 64), job("r1", where="rack=r1"))
    cluster.submit(job("r2", where="rack=r2"), job("r2-too", where="rack=r2"))
    cluster.add_host("new", 8, rack="r2")
    assert (cluster.pool().backing_off, cluster.pool().parked) == (3, 2)
    cluster.wait(1)
    assert set(cluster.live()) == {"big", "r2", "r2-too"}


def test_a_job_barred_twice_over_starts_when_the_second_bar_lifts(cluster):
    cluster.add_host("h", 1)
    cluster.submit(job("j", 4, where="rack=r1"))
    for cpus, attributes in ((4, {}), (1, {"rack": "r2"}), (4, {"rack": "r1"})):
        assert not cluster.live()
        cluster.add_host("h", cpus, **attributes)
        cluster.reoffer("h")
        cluster.wait(10)
    assert cluster.live() == {"j": "h"}


def test_a_parked_job_keeps_offers_coming_and_a_larger_one_wakes_it(cluster):
    cluster.withheld.add("h")
    cluster.add_host("h", 8)
    cluster.offer("h", Part(Resources.of(2, 100)))
    cluster.submit(job("j", 8))
    cluster.wait(200)
    assert (cluster.pool().parked, cluster.sent(actions.Suppress)) == (1, [])
    assert max(decline.refuse_seconds for decline in cluster.sent(actions.Decline)) == 1
    cluster.withheld.clear()
    cluster.settle()
    assert cluster.live() == {"j": "h"}


def test_a_job_that_is_parked_at_once_revives_offers(cluster):
    cluster.add_host("h", 1)
    cluster.wait(10)
    cluster.add_host("unseen", 8)
    assert cluster.suppressed
    cluster.submit(job("j", 8))
    cluster.wait(1)
    assert cluster.live() == {"j": "unseen"}


def test_only_what_refused_a_job_is_asked_and_only_of_the_changes_that_it_named():
    refuser, bystander = Gate(says=False), Gate()
    refuser.wakes_on, bystander.open = frozenset({ChangeKind.QUOTA_CHANGED}), True
    cluster = behind(bystander, refuser)
    cluster.submit(job("gated-and-huge", 64))
    cluster.add_host("other", 4)
    nudge(cluster)
    assert (refuser.asked, bystander.asked) == ([("gated", ChangeKind.QUOTA_CHANGED)], [])
    assert cluster.pool().parked == 2


def test_a_hint_hears_of_each_kind_of_change():
    gate = Gate(says=False)
    cluster = behind(gate)
    cluster.submit(job("other"))
    cluster.finish("other")
    cluster.add_host("new", 1)
    cluster.plan_maintenance("new", 500)
    cluster.lose_host("new")
    nudge(cluster)
    assert {kind for _, kind in gate.asked} == set(ChangeKind)


def test_resources_offered_again_unchanged_are_no_news():
    gate = Gate()
    cluster = behind(gate)
    cluster.wait(30)
    offers, tries = len(cluster.sent(actions.Decline)), gate.tries
    cluster.wait(200)
    assert len(cluster.sent(actions.Decline)) > offers
    assert gate.tries == tries


def test_the_end_of_a_task_wakes_no_member_of_another_group(cluster):
    cluster.add_host("h", 8)
    for name in "ab":
        cluster.submit(*(job(f"{name}{n}", group=Group(name, GroupRule.UNIQUE)) for n in (0, 1)))
    cluster.finish("a0")
    cluster.settle()
    assert (len(cluster.live()), cluster.pool().parked) == (2, 1)


def test_a_hint_that_always_raises_is_logged_and_counted_and_strands_no_job():
    gate = Gate(says=KeyError("oops"))
    cluster = behind(gate)
    gate.open = True
    nudge(cluster)
    assert (cluster.pool().backing_off, cluster.live()) == (1, {})
    cluster.wait(1)
    assert cluster.live() == {"gated": "h"}
    counters = cluster.view.counters()
    assert (counters.hint_errors, counters.flush_rescues) == (1, 0)
    assert cluster.logs("error") == [
        ("gated", "queueing hint on quota changed: Gate raised KeyError: 'oops'")
    ]


def test_backoff_starts_at_a_second_and_doubles_up_to_ten():
    gate = Gate()
    cluster = behind(gate)
    tried_at = [0]
    for _ in range(70):
        tries = gate.tries
        nudge(cluster)
        cluster.wait(0.5)
        tried_at += [cluster.now] * (gate.tries > tries)
    assert [later - earlier for earlier, later in pairwise(tried_at)] == [1, 2, 4, 8, 10, 10]


def test_time_spent_parked_counts_as_backoff():
    gate = Gate()
    cluster = behind(gate)
    cluster.wait(5)
    gate.open = True
    nudge(cluster)
    assert cluster.live() == {"gated": "h"}


def test_the_flush_rescues_and_counts_a_job_whose_hint_was_wrong():
    gate = Gate(says=False)
    cluster = behind(gate)
    cluster.submit(job("huge", 64))
    cluster.wait(400)
    gate.open = True
    nudge(cluster)
    cluster.wait(199)
    assert not cluster.live()
    cluster.wait(2)
    assert cluster.live() == {"gated": "h"}
    assert (cluster.view.counters().flush_rescues, cluster.pool().parked) == (1, 1)


def test_the_loss_of_every_host_is_no_rescue(cluster):
    cluster.add_host("h", 1)
    cluster.submit(job("huge", 64))
    cluster.lose_host("h")
    cluster.wait(1000)
    assert cluster.view.counters().flush_rescues == 0


def test_a_start_later_in_the_cycle_that_turned_a_job_away_is_not_missed(cluster):
    cluster.add_host("a1", 8, rack="a")
    cluster.add_host("b1", 8, rack="b")
    group = Group("g", GroupRule.BALANCED, "rack", minimum=2)
    racks = {"m0": "a", "m1": "a", "m2": "b"}
    cluster.submit(*(job(name, group=group, where=f"rack={rack}") for name, rack in racks.items()))
    cluster.wait(1)
    assert cluster.live() == {"m0": "a1", "m1": "a1", "m2": "b1"}


@pytest.mark.parametrize("woken", [False, True])
def test_a_job_killed_while_it_is_set_aside_stays_dead(woken):
    gate = Gate()
    cluster = behind(gate)
    gate.open = True
    if woken:
        nudge(cluster)
    cluster.send(events.KillRequested("gated"))
    nudge(cluster)
    cluster.wait(1000)
    assert (cluster.state("gated"), cluster.outcomes("gated")) == ("killed", [])
    assert cluster.suppressed
