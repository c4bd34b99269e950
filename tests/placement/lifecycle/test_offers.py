import pytest

from placement.actions import Decline, Launch, Revive, SetTimer, Suppress
from placement.events import (
    Disconnected,
    JobsSubmitted,
    OfferRescinded,
    OffersReceived,
    SettingsChanged,
)
from placement.model.offers import Offer, Part
from placement.model.resources import Resources, set_item, total
from placement.settings import Settings
from tests.fixtures.cluster import Cluster, job


def part(cpus, mem=1000, ports=(), reservation="", **more):
    count = sum(end - begin + 1 for begin, end in ports)
    return Part(Resources.of(cpus, mem, ports=count, **more), ports, reservation)


def declined(cluster):
    return [offer for decline in cluster.sent(Decline) for offer in decline.offer_ids]


def waiting_for_a_full_host(**settings):
    """So that offers are wanted, and this host is the nearest to fitting the head."""
    cluster = Cluster(**settings)
    cluster.add_host("big", 100)
    cluster.submit(job("early", 50), job("head", 60))
    return cluster


def test_reserved_and_unreserved_parts_add_up_and_the_task_names_each(cluster):
    cluster.offer("a", part(3), part(2, 0, reservation="ours"))
    cluster.submit(job("j", 4))
    [task] = cluster.sent(Launch)[0].tasks
    assert {p.reservation: p.resources.cpus for p in task.parts} == {"ours": 2000, "": 2000}


def test_offers_of_one_agent_are_summed_and_used_together(cluster):
    offers = cluster.offer("a", part(2)), cluster.offer("a", part(2))
    cluster.submit(job("j", 4))
    assert cluster.sent(Launch)[0].offer_ids == offers


def test_offers_of_different_roles_are_never_mixed(cluster):
    cluster.offer("a", part(2), role="red")
    blue = cluster.offer("a", part(3), role="blue")
    cluster.submit(job("fits-neither", 4), job("fits-blue", 3))
    [launch] = cluster.sent(Launch)
    assert (launch.role, launch.offer_ids, len(launch.tasks)) == ("blue", (blue,), 1)


def test_amounts_are_exact(cluster):
    cluster.offer("a", part(1))
    cluster.submit(*(job(f"j{n}", 0.1) for n in range(11)))
    assert len(cluster.live()) == 10


def test_headroom_leaves_room_for_an_executor():
    cluster = Cluster(offers={"headroom": {"cpus": 0.5}})
    cluster.offer("a", part(1))
    cluster.submit(*(job(f"j{n}", 0.1) for n in range(10)))
    assert len(cluster.live()) == 5


def test_an_item_of_a_set_goes_to_one_task(cluster):
    a, b = set_item("slots", "a"), set_item("slots", "b")
    cluster.offer("host", part(8, scalars={a: 1, b: 1}))
    cluster.submit(job("first", scalars={a: 1}), job("second", scalars={a: 1}))
    assert set(cluster.live()) == {"first"}


def test_tasks_get_distinct_ports_across_ranges(cluster):
    cluster.offer("a", part(8, ports=((100, 101), (200, 202))))
    cluster.submit(job("first", ports=3), job("second", ports=2), job("third", ports=1))
    assert [task.ports for task in cluster.sent(Launch)[0].tasks] == [(100, 101, 200), (201, 202)]


def test_an_offer_without_ports_does_not_serve_a_job_that_needs_one(cluster):
    cluster.offer("a", part(8))
    cluster.submit(job("web", ports=1))
    assert not cluster.live() and "port" in str(cluster.view.why("web", 0))


def test_with_nothing_waiting_a_busy_agents_offers_are_declined_and_suppressed(cluster):
    cluster.add_host("a", 8)
    cluster.submit(job("j"))
    cluster.wait(2)
    assert not cluster.offers and cluster.suppressed


def test_new_work_revives(cluster):
    cluster.add_host("a", 8)
    cluster.wait(2)
    cluster.submit(job("j"))
    assert [type(call) for call in cluster.sent(Suppress | Revive)] == [Suppress, Revive]
    assert "j" in cluster.live()


def test_the_cycle_that_revives_does_not_hold_up_the_one_that_gets_the_offers():
    cluster = Cluster(cycle={"interval": 5})
    cluster.add_host("a", 8)
    cluster.wait(20)
    cluster.submit(job("first"))
    cluster.submit(job("second"))
    assert cluster.live() == {"first": "a"}
    cluster.wait(5)
    assert cluster.live() == {"first": "a", "second": "a"}


def test_an_offer_that_comes_after_suppress_does_not_prevent_a_revive(cluster):
    cluster.add_host("a", 8)
    cluster.wait(2)
    late = cluster.offer("b", part(1))
    assert late in declined(cluster)
    cluster.submit(job("j", 4))
    assert cluster.live() == {"j": "a"}


def test_a_revive_that_brings_no_offer_is_sent_again(cluster):
    cluster.wait(2)
    cluster.submit(job("first"))
    cluster.send(Disconnected())
    cluster.restart()
    before = len(cluster.sent(Revive))
    cluster.wait(11)
    assert len(cluster.sent(Revive)) == before + 1


def test_a_thousand_idle_offers_all_go_when_their_time_is_up():
    cluster = waiting_for_a_full_host(offers={"hold": 30})
    offers = tuple(Offer(f"o{n}", f"h{n}", f"h{n}", (part(1),)) for n in range(1000))
    cluster.offers |= {offer.id: offer for offer in offers}
    cluster.send(OffersReceived(offers))
    cluster.wait(29)
    assert not declined(cluster)
    cluster.wait(1)
    assert sorted(declined(cluster)) == sorted(offer.id for offer in offers)
    assert len(cluster.sent(Decline)) == 1


def test_offers_of_one_agent_expire_together_under_a_short_filter():
    cluster = waiting_for_a_full_host()
    first = cluster.offer("a", part(1))
    cluster.wait(10)
    second = cluster.offer("a", part(1))
    cluster.wait(5)
    assert cluster.sent(Decline) == [Decline((first, second), 1)]


def test_offers_that_a_cycle_did_not_use_keep_their_deadline():
    cluster = waiting_for_a_full_host()
    offers = [cluster.offer(name, part(1)) for name in "abc"]
    cluster.submit(job("small", 1, 1000))
    cluster.wait(15)
    assert cluster.sent(Launch)[-1].offer_ids == (offers[0],)
    assert declined(cluster) == offers[1:]


def test_offers_of_the_host_nearest_to_fitting_the_head_are_kept_up_to_a_limit():
    cluster = waiting_for_a_full_host()
    [gathering] = cluster.offers
    cluster.wait(299)
    assert not declined(cluster)
    cluster.wait(1)
    assert declined(cluster) == [gathering]


def test_one_roles_offer_that_holds_a_member_is_kept_while_the_gang_gathers(cluster):
    for name in "ab":
        cluster.add_host(name, 4)
    cluster.withheld.update("ab")
    for offer_id in [*cluster.offers]:
        del cluster.offers[offer_id]
        cluster.send(OfferRescinded(offer_id))
    cluster.submit(job("gang", 3, 100, gang=2))
    roomy = cluster.offer("a", Part(Resources.of(3, 100), (), "x"), role="x")
    small = cluster.offer("a", Part(Resources.of(1, 100), (), "y"), role="y")
    cluster.wait(16)
    assert small in declined(cluster) and roomy not in declined(cluster)


def test_a_rescinded_offer_is_neither_used_nor_declined(cluster):
    gone, kept = cluster.offer("a", part(2)), cluster.offer("a", part(1))
    cluster.send(JobsSubmitted((job("wide", 3), job("narrow", 1))))
    cluster.send(OfferRescinded(gone))
    cluster.wait(400)
    [launch] = cluster.sent(Launch)
    assert launch.offer_ids == (kept,) and not declined(cluster)
    assert total(p.resources for p in launch.tasks[0].parts).cpus == 1000


def test_offers_go_with_the_connection(cluster):
    cluster.offer("a", part(2))
    cluster.send(Disconnected())
    cluster.submit(job("j"))
    cluster.wait(60)
    assert not cluster.sent(Launch | Decline)
    assert cluster.view.counters().offers == {"disconnected": 1}


@pytest.mark.parametrize("reserved", [True, False])
def test_a_task_can_use_only_one_roles_part_of_a_host(cluster, reserved):
    for role in "ab":
        cluster.offer("h", Part(Resources.of(4, 100), (), role * reserved), role=role)
    cluster.submit(job("wide", 6), job("narrow", 4))
    assert "needs 6 cpus, the largest has 4 cpus" in cluster.why("wide").summary
    assert cluster.live() == {"narrow": "h"} and not cluster.attempt("narrow").backfilled


def test_what_we_declined_ourselves_is_not_written_off_and_nobody_dies_for_it():
    cluster = Cluster(offers={"refuse": 60})
    cluster.add_host("full", 4)
    cluster.submit(*[job(f"a{n}", user="ann") for n in range(4)], job("odd", where="rack=none"))
    cluster.add_host("empty", 2)
    cluster.wait(20)
    cluster.submit(job("b", user="bob"))
    cluster.wait(60)
    assert (cluster.killed(), cluster.live()["b"]) == ([], "empty")


def test_an_offer_is_tried_once_however_briefly_it_may_be_held():
    cluster = Cluster(offers={"hold": 1e-9}, cycle={"interval": 0.5})
    cluster.submit(job("a"), job("b"))
    cluster.add_host("h", 1)
    cluster.wait(100)
    assert cluster.live() == {"a": "h"} and len(cluster.sent(SetTimer)) < 500


def test_an_offer_with_no_cpus_is_declined_for_long_until_a_job_needs_none():
    cluster = waiting_for_a_full_host()
    cluster.offer("full", part(0))
    cluster.wait(15)
    assert [decline.refuse_seconds for decline in cluster.sent(Decline)] == [3600]
    cluster.hosts["full"], cluster.withheld = (Resources.of(0, 1000), {}), {"full"}
    revives = len(cluster.sent(Revive))
    cluster.submit(job("needs-cpus", 55))
    assert len(cluster.sent(Revive)) == revives
    cluster.submit(job("needs-none", 0, where="hostname=full"))
    assert len(cluster.sent(Revive)) == revives + 1


def test_an_offer_that_had_no_cpus_but_the_headroom_is_asked_for_again_once_that_goes():
    cluster = Cluster(offers={"headroom": {"cpus": 1}})
    cluster.add_host("a", 4)
    cluster.submit(job("first", 3), job("second"))
    cluster.wait(400)
    cluster.send(SettingsChanged(Settings()))
    cluster.wait(1)
    assert "second" in cluster.live()
