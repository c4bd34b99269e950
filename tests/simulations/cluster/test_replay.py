import pytest

from placement.errors import InputError
from simulations.cluster.replay import OfferTrace
from simulations.results.summary import summarise
from tests.fixtures.traces import entry, simulated, starts

EPOCH = 1_800_000_000


def offer(offer_id, agent, cpus, reserved=0, **more):
    def scalar(name, value):
        return {"name": name, "type": "SCALAR", "scalar": {"value": value}}

    resources = [scalar("cpus", cpus), scalar("mem", 4096)]
    if reserved:
        reservations = [{"type": "STATIC", "role": "batch"}]
        resources.append(scalar("cpus", reserved) | {"reservations": reservations})
    body = {"id": {"value": offer_id}, "agent_id": {"value": agent}, "hostname": agent}
    return {"type": "OFFERS", "offers": {"offers": [body | {"resources": resources} | more]}}


def rescind(offer_id):
    return {"type": "RESCIND", "rescind": {"offer_id": {"value": offer_id}}}


def failure(agent):
    return {"type": "FAILURE", "failure": {"agent_id": {"value": agent}}}


def replayed(jobs, *messages):
    return simulated(jobs, OfferTrace.of("offers", messages), instant=True)


@pytest.mark.parametrize(
    ("trace_origin", "job_origin"), [(0, 0), (EPOCH, 0), (0, EPOCH), (EPOCH, EPOCH)]
)
def test_supply_follows_the_last_offer_whichever_clocks_the_files_keep(trace_origin, job_origin):
    messages = (trace_origin, offer("1", "a", 2)), (trace_origin + 100, offer("2", "a", 8))
    jobs = [entry("small", job_origin), entry("big", job_origin, cpus=8)]
    assert starts(replayed(jobs, *messages)) == {"small": job_origin, "big": job_origin + 100}


def test_the_last_supply_holds_after_the_trace_ends_and_repeats_do_not_add_up():
    jobs = [entry(name, 5000, 100, cpus=4) for name in "ab"]
    run = replayed(jobs, *((time, offer(str(time), "a", 4)) for time in range(3)))
    assert starts(run) == {"a": 5000, "b": 5100}
    assert summarise(run).utilization["cpus"] == 1


def test_reserved_and_unreserved_cpus_add_up():
    run = replayed([entry("a", cpus=4)], (0, offer("1", "a", 3, reserved=2)))
    assert (starts(run), run.refused_tasks) == ({"a": 0}, 0)


def test_a_rescind_withdraws_the_host_until_it_is_offered_again():
    messages = (0, offer("1", "a", 4)), (10, rescind("1")), (50, offer("2", "a", 4))
    assert starts(replayed([entry("a", 20)], *messages, (55, rescind("1")))) == {"a": 50}


def test_a_lost_agents_task_runs_again_elsewhere():
    messages = (0, offer("1", "a", 4)), (30, failure("a")), (60, offer("2", "b", 4))
    run = replayed([entry("job", 0, 100)], *messages)
    assert [(s.attempt.host, s.start, s.end, s.attempt.outcome) for s in run.stints] == [
        ("a", 0, 30, "lost"),
        ("b", 60, 160, "finished"),
    ]


def test_maintenance_moves_with_the_clock_and_keeps_long_jobs_off():
    window = {"start": {"nanoseconds": (EPOCH + 100) * 10**9}}
    messages = (EPOCH, offer("1", "a", 4, unavailability=window)), (EPOCH + 40, offer("2", "b", 4))
    jobs = [entry("short", max_runtime=50), entry("long", max_runtime=500)]
    assert starts(replayed(jobs, *messages)) == {"short": 0, "long": 40}


def test_a_run_ends_when_the_supply_shrinks_for_good():
    messages = (0, offer("1", "a", 8)), (5, offer("2", "a", 2))
    run = replayed([entry("first", 0, 1), entry("big", 10, cpus=8), entry("small", 11)], *messages)
    assert (list(run.unplaceable), list(starts(run))) == (["big"], ["first", "small"])


def test_malformed_events_are_counted_and_a_trace_without_offers_is_refused():
    assert (
        OfferTrace.of("t", [(0, offer("1", "a", 1)), (1, {"type": "RESCIND"})]).skipped.total() == 1
    )
    with pytest.raises(InputError, match="t: holds no usable offer"):
        OfferTrace.of("t", [(0, {"type": "HEARTBEAT"})])


def test_tasks_that_outlast_their_supply_use_all_of_it_and_no_more():
    run = replayed([entry("a", 0, 100, cpus=4)], (0, offer("1", "a", 8)), (50, offer("2", "a", 1)))
    assert summarise(run).utilization["cpus"] == pytest.approx(400 / (8 * 50 + 4 * 50))
