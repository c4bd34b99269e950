import logging

from framework.service.preemptions import PreemptionLog
from framework.service.timers import now
from placement.model.lifecycle import AttemptState
from placement.model.records import Attempt, JobRecord
from tests.fixtures.stores import job


def evicted(job_id, at):
    attempt = Attempt(f"{job_id}.0", "agent", "n1", 0)
    ended = attempt.ended(AttemptState.PREEMPTED, at, "its pod was deleted", None)
    return JobRecord(job(job_id, user="ann"), 0, 0, attempts=(ended,))


def test_an_eviction_is_logged_once_and_not_again_after_a_restart(caplog):
    caplog.set_level(logging.INFO)
    log = PreemptionLog(view=None)
    for record in (evicted("new", now()), evicted("new", now()), evicted("old", now() - 60)):
        log.note_save(record)
    assert caplog.messages == [
        "preempted job new of ann on n1 by the cluster (its pod was deleted)"
    ]
