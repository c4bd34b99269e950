"""Cases taken from the unit tests of Two Sigma's Cook (Apache-2.0), read where they lie."""

import heapq
import json
from collections import Counter
from unittest.mock import Mock

import pytest

from placement import Attempt, AttemptState, JobRecord, JobState, Part, Resources
from placement.events import JobsStored
from placement.lifecycle import cycle
from placement.model.resources import total
from placement.planning.plan import Plan
from placement.planning.rebalancer import Rebalancer
from placement.planning.turns import take_turns
from placement.planning.victims import Way
from placement.queue.accounts import Allowance
from tests.fixtures.cluster import Cluster, job

TIE_ORDER = "at equal DRU the older submission goes first, and is preempted last"
QUOTA_FILTERING = "a job that is over quota is kept out of the queue"
HELD_HOSTS = "every cleared host is held for its job"

# By case and check: the rule by which we differ from Cook, and what we expect instead.
OURS = {
    ("rank-over-quota-cap", 0): (QUOTA_FILTERING, {"order": []}),
    ("rank-gpu-single-share", 0): (TIE_ORDER, {"order": ["j5", "j2", "j6", "j3", "j4"]}),
    ("victim-order-after-decision", 2): (
        TIE_ORDER,
        {"order": ["j4", "j12", "j3", "j8", "j7", "j6", "j2", "j1", "j5"]},
    ),
    ("no-reserve-after-one-victim", 0): (HELD_HOSTS, {"reservations": {"j2": "hostA"}}),
}

UNLIMITED = {"cpus": 1e12, "mem": 1e12, "gpus": 1e12}


@pytest.fixture(scope="module")
def cases(shared):
    found = json.loads((shared / "data/cook/dru-vectors.json").read_text())["cases"]
    assert len(found) == 25
    return found


@pytest.mark.parametrize("number", range(25))
def test_we_agree_with_cook_except_by_a_named_rule(cases, number):
    case = cases[number]
    for index, check in enumerate(case["checks"]):
        rule, ours = OURS.get((case["name"], index), ("", {}))
        assert all(check["expect"][key] != value for key, value in ours.items()), rule
        expected = check["expect"] | ours
        found = KINDS[case["kind"]](case, check)
        assert_matches(found, expected, f"{case['name']} {index} {rule}")


def assert_matches(found, expected, where):
    if isinstance(expected, dict) and expected:
        assert isinstance(found, dict), where
        for key, value in expected.items():
            assert_matches(found[key], value, f"{where}: {key}")
    elif where.endswith("victims"):
        assert sorted(found) == sorted(expected), where
    elif isinstance(expected, float) or where.endswith("drus"):
        assert found == pytest.approx(expected, rel=1e-9), where
    else:
        assert found == expected, where


def build(case, check):
    params = dict(check.get("params", {}))
    params["max_victims"] = params.pop("max_preemption", 64)
    shares = case["shares"] | {"default": UNLIMITED | case["shares"].get("default", {})}
    cluster = Cluster(
        shares=shares,
        quotas=case.get("quotas", {}),
        dru_mode=case.get("dru_mode", "default"),
        rebalancer=params,
    )
    tasks = case.get("running", []) + case.get("pending", [])
    cluster.send(JobsStored(tuple(map(record, sorted(tasks, key=lambda t: t["submit_order"])))))
    if case["kind"] not in ("dru", "rank", "pending_dru"):
        spare = check.get("spare", {})
        for host in sorted({task["host"] for task in case["running"]} | set(spare)):
            cluster.offer(host, Part(Resources.of(**spare.get(host, {}))))
    state = cluster.engine._state
    return cluster, state, state.pool("default")


def record(task):
    sizes = task["cpus"], task["mem"]
    fields = {"user": task["user"], "priority": task["priority"], "gpus": task.get("gpus", 0)}
    attempts = [
        Attempt(f"{task['id']}.{n}", past["host"], past["host"], 0, state=outcome(past))
        for n, past in enumerate(task.get("past_attempts", []))
    ]
    if host := task.get("host"):
        live = Attempt(f"{task['id']}.1", host, host, task["start_order"])
        attempts.append(live._replace(state=AttemptState.RUNNING))
    state = JobState.RUNNING if host else JobState.WAITING
    return JobRecord(
        job(task["id"], *sizes, **fields), task["submit_order"], 0, state, (*attempts,)
    )


def outcome(past):
    return AttemptState.PREEMPTED if past["preempted"] else AttemptState.FAILED


def rebalancer_of(pool):
    return Rebalancer(Plan(pool, pool.queue.moment()))


def by_descending_dru(pool, rebalancer):
    standings = map(rebalancer.fairness.standing, pool.queue.accounts.by_user.values())
    lanes = (standing.by_descending_dru(backfilled=False) for standing in standings)
    return [*heapq.merge(*lanes, key=lambda pair: (-pair[0], -pair[1].number))]


def listing(scored):
    return {"order": [entry.id for _, entry in scored], "drus": [dru for dru, _ in scored]}


def dru(case, check):
    _, _, pool = build(case, check)
    pending = [(dru, entry) for dru, *_, entry in pool.queue.ranking.scored(Allowance())]
    running = by_descending_dru(pool, rebalancer_of(pool))[::-1]
    return listing(list(heapq.merge(running, pending, key=lambda pair: pair[0])))


def rank(case, check):
    cluster, _, _ = build(case, check)
    return {"order": [record.job.id for record in cluster.view.queue("default", 100)]}


def victim_order(case, check):
    _, state, pool = build(case, check)
    rebalancer = rebalancer_of(pool)
    if step := check.get("apply"):
        victims = [state.jobs[victim] for victim in step["victims"]]
        rebalancer.apply(state.jobs[check["job"]], Way((state.agents[step["host"]],), victims))
    room = rebalancer.snapshot.room
    spare = {host: room(agent).free.amounts() for host, agent in state.agents.items()}
    return listing(by_descending_dru(pool, rebalancer)) | {"spare": spare}


def pending_dru(case, check):
    _, state, pool = build(case, check)
    entry = state.jobs[check["job"]]
    return {"dru": rebalancer_of(pool).fairness.standing(entry.account).dru_of(entry)}


def decision(case, check):
    _, state, pool = build(case, check)
    rebalancer = rebalancer_of(pool)
    made = rebalancer.for_fair_share(state.jobs[check["job"]])
    if made is None:
        return {"decision": None}
    [agent], losers = made.way
    drus = [dru for dru, entry in by_descending_dru(pool, rebalancer) if entry in losers]
    freed = total([agent.spare, *(victim.need for victim in losers)]).amounts()
    victims = [victim.id for victim in losers]
    score = min(drus, default=None)
    return {"decision": {"host": agent.hostname, "score": score, "victims": victims, **freed}}


def rebalance(case, check):
    cluster, state, pool = build(case, check)
    room_made_for = [made.claimant.id for made in rebalancer_of(pool).decide()]
    cycle.rebalance(state, pool)
    return {
        "room_made_for": room_made_for,
        "victims": [victim.job.id for victim in pool.fleet.dying],
        "reservations": {j: h.agent_id for h in cluster.view.hosts(0) for j in h.held_for},
    }


def backfill(case, check):
    live = Counter(case["live_backfilled_instances"])
    jobs = {
        name: Mock(id=name, tasks=live[name] and name not in check["matched"])
        for name in check["queue"]
    }
    turns = take_turns(jobs.values(), [jobs[name] for name in check["matched"]])
    return {
        "in_order": len(turns.in_turn),
        "upgraded_instances": sum(live[entry.id] for entry in turns.upgrades),
        "backfilled": len(check["matched"]) - len(turns.in_turn),
        "head_matched": check["head"] in [entry.id for entry in turns.in_turn],
    }


KINDS = {
    kind.__name__: kind
    for kind in (dru, rank, victim_order, pending_dru, decision, rebalance, backfill)
}
