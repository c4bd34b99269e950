"""Cases taken from the unit tests of Two Sigma's Cook (Apache-2.0), read where they lie."""

import json
from collections import Counter
from unittest.mock import Mock

import pytest

from placement import Attempt, AttemptState, JobRecord, JobState
from placement.events import JobsStored
from placement.planning.turns import take_turns
from tests.fixtures.cluster import Cluster, job

UNLIMITED = {"cpus": 1e12, "mem": 1e12, "gpus": 1e12}


@pytest.fixture(scope="module")
def cases(shared):
    """Those of its rank and its rebalancer do not apply, since ours weigh time and lost work."""
    return json.loads((shared / "data/cook/dru-vectors.json").read_text())["cases"]


def test_the_dru_that_we_show_is_that_of_the_users_last_task_in_cook(cases):
    running_only = [case for case in cases if case["kind"] == "dru" and not case.get("pending")]
    assert len(running_only) == 3
    for case in running_only:
        shares = case["shares"] | {"default": UNLIMITED | case["shares"].get("default", {})}
        cluster = Cluster(shares=shares, dru_mode=case.get("dru_mode", "default"))
        cluster.send(JobsStored(tuple(map(record, case["running"]))))
        shown, cooks = (
            [user.dru for user in cluster.view.users()],
            case["checks"][0]["expect"]["drus"],
        )
        assert max(shown) == pytest.approx(cooks[-1])
        assert all(pytest.approx(dru) in cooks for dru in shown)


def test_we_flag_and_upgrade_as_cook_does(cases):
    [case] = [case for case in cases if case["kind"] == "backfill"]
    for check in case["checks"]:
        assert check["expect"].items() <= backfill(case, check).items()


def record(task):
    fields = {"user": task["user"], "priority": task["priority"], "gpus": task.get("gpus", 0)}
    one = job(task["id"], task["cpus"], task["mem"], **fields)
    live = Attempt(f"{one.id}.1", task["host"], task["host"], 0, state=AttemptState.RUNNING)
    return JobRecord(one, task["submit_order"], 0, JobState.RUNNING, (live,))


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
