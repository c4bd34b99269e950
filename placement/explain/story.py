"""A job's past, told from its record."""

import math
from collections.abc import Iterable, Iterator

from placement.explain.answers import Explanation
from placement.model.lifecycle import AttemptState, JobState
from placement.model.phrases import counted, sentence
from placement.model.records import Attempt, JobRecord, culprit

_MAX_LINES = 20

Story = tuple[tuple[float, str], ...]


def explain_ended(record: JobRecord) -> Explanation:
    """The `why` of a job that has ended, which needs no engine."""
    ending = _ending(record.state.value, record.reason)
    summary = f"It was {ending}" if record.state is JobState.KILLED else f"It {ending}"
    attempt = record.live_attempt
    details = (f"Its task on {attempt.host} is still stopping.",) if attempt else ()
    return Explanation(
        record.job.id, record.state.value, sentence(summary), details, story=tell(record)
    )


def tell(record: JobRecord, notes: Iterable[tuple[float, str]] = ()) -> Story:
    lines = [(record.submitted_at, "submitted")]
    for number, members in enumerate(record.tries, 1):
        attempt = members[0]
        if len(members) > 1:
            hosts = counted(len({member.host for member in members}), "host")
            last = max(members, key=lambda member: member.ended_at or math.inf)
            attempt = culprit(members) or last
            if attempt.state in (AttemptState.FAILED, AttemptState.LOST):
                reason = f"member {attempt.member} on {attempt.host}: {attempt.reason}"
                attempt = attempt._replace(reason=reason)
            attempt = attempt._replace(host=hosts)
        lines += ((at, f"attempt {number} {text}") for at, text in _of_attempt(attempt))
    lines += notes
    if record.ended_at is not None and record.state is not JobState.SUCCEEDED:
        lines.append((record.ended_at, _ending(record.state.value, record.reason)))
    return tuple(sorted(lines, key=lambda line: line[0])[-_MAX_LINES:])


def _ending(end: str, reason: str) -> str:
    """`failed: exit 3`, but `killed on request`."""
    if reason.startswith(f"{end} "):
        return reason
    return f"{end}: {reason}" if reason else end


def _of_attempt(attempt: Attempt) -> Iterator[tuple[float, str]]:
    yield (
        attempt.launched_at,
        f"{'backfilled' if attempt.backfilled else 'launched'} on {attempt.host}",
    )
    if attempt.upgraded_at is not None:
        yield attempt.upgraded_at, "upgraded, as no job was waiting ahead of it any more"
    if attempt.ended_at is not None:
        text, stop = attempt.state.value, attempt.stop
        if attempt.state is AttemptState.PREEMPTED and stop and stop.for_job:
            text += f" for job {stop.for_job} of {stop.for_user}"
        yield attempt.ended_at, _ending(text, attempt.reason)
