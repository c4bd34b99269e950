from placement import Attempt, AttemptState, Job, JobRecord, JobState

# Every field holds its own name, so that one in the wrong place shows.
ATTEMPT = Attempt(*Attempt._fields)._replace(member=0)
RECORD = JobRecord(*JobRecord._fields)._replace(
    attempts=("first", "second"), launches=2, job=Job("j", None)
)


def test_each_step_of_an_attempt_changes_only_its_own_fields():
    running, failed = AttemptState.RUNNING, AttemptState.FAILED
    assert ATTEMPT.moved(running, 5) == ATTEMPT._replace(state=running, started_at=5)
    assert ATTEMPT.ended(failed, 9, "broke", 1) == ATTEMPT._replace(
        state=failed, ended_at=9, reason="broke", exit_code=1
    )


def test_each_step_of_a_job_changes_only_its_own_fields():
    latest = RECORD._replace(attempts=("first", ATTEMPT))
    assert RECORD.with_latest(ATTEMPT) == latest
    failed = RECORD._replace(state=JobState.FAILED, ended_at=9, reason="broke")
    assert RECORD.ended(JobState.FAILED, 9, "broke") == failed
    assert RECORD.launched(ATTEMPT) == RECORD._replace(
        state=JobState.WAITING, attempts=("first", "second", ATTEMPT), launches=3
    )
