import pytest

from framework.cook.reasons import reason_for, retries_of
from placement import Job, Resources
from placement.model.lifecycle import AttemptState, JobState
from placement.model.records import Attempt, JobRecord, Stop, StopCause

JOB = Job("j", Resources.of(1, 32), max_runtime=60, max_attempts=3)


def attempt(state, cause=None, **fields):
    ended = {"started_at": 1, "ended_at": 5, "stop": cause and Stop(StopCause(cause), "")}
    return Attempt("j.1", "agent", "host", 0, state=AttemptState(state), **ended | fields)


@pytest.mark.parametrize(
    ("ended", "code"),
    [
        (attempt("finished"), None),
        (attempt("running", "user", ended_at=None), None),
        (attempt("killed", "user", exit_code=143), 1001),
        (attempt("preempted", "drain"), 1002),
        (attempt("preempted"), 1003),
        (attempt("killed", "gang"), 1008),
        (attempt("failed", reason="Disk usage (11MB) exceeds quota (10MB)"), 2001),
        (attempt("failed", reason="Memory limit exceeded: Requested: 64MB", exit_code=137), 2002),
        (attempt("failed", "limit", exit_code=143), 2003),
        (attempt("failed", ended_at=71), 2003),
        (attempt("failed", started_at=None), 3004),
        (attempt("lost"), 4000),
        (attempt("lost", started_at=None), 4003),
        (attempt("failed"), 99000),
        (attempt("failed", exit_code=1), 99003),
    ],
)
def test_each_end_has_cooks_code(ended, code):
    reason = reason_for(JOB, ended)
    assert (reason and reason.code) == code


def test_a_kill_that_a_retry_undid_stays_in_the_total_when_the_job_is_killed_while_waiting():
    killed = JobRecord(JOB, 0, 0, JobState.KILLED, (attempt("killed", "user"),), ended_at=4)
    assert retries_of(killed) == (3, 1)
    again = killed.reopened(attempts=1)._replace(state=JobState.KILLED, ended_at=9)
    assert retries_of(again) == (2, 1)


def test_a_gangs_try_is_spent_once_and_only_if_a_member_is_to_blame():
    stopped = attempt("killed", "gang")
    tries = (attempt("lost"), stopped, attempt("failed", exit_code=1), stopped)
    record = JobRecord(JOB._replace(gang=2), 0, 0, attempts=tries, failures=1)
    assert retries_of(record) == (3, 1)
