from operator import attrgetter
from random import Random

import pytest

from placement import actions, events
from placement.engine import Engine
from placement.model.lifecycle import TaskState
from simulations.faults.trial import Trial, TrialFailedError


def test_the_engine_comes_through_a_few_storms():
    for seed in range(25):
        Trial(seed).run()


@pytest.mark.slow
@pytest.mark.parametrize("first", range(100, 300, 100))
def test_the_engine_comes_through_hundreds_of_storms(first):
    for seed in range(first, first + 100):
        Trial(seed).run()


def test_the_storms_hold_every_kind_of_job_and_cluster():
    plans = [Trial(seed).plan for seed in range(25)]
    jobs = [entry.job for plan in plans for entry in plan.jobs.values()]
    assert any(job.gang > 1 for job in jobs) and any(job.resources.gpus % 1000 for job in jobs)
    for feature in ("two_roles", "stream", "settings.extenders", "mix.maintenances"):
        assert any(map(attrgetter(feature), plans)), feature


def test_a_rival_takes_room_that_our_tasks_held():
    story = []
    for trial in (Trial(seed, story.append) for seed in range(25)):
        if trial.plan.mix.rivals:
            trial.run()
            if any("REASON_CONTAINER_PREEMPTED" in line for line in story):
                return
    pytest.fail("no task was evicted")


@pytest.mark.parametrize("words", ["not allowed just now", "adds to it"])
def test_the_cluster_refuses_launches_for_a_while(words):
    story = []
    for trial in (Trial(seed, story.append) for seed in range(100)):
        if trial.plan.mix.refusals:
            trial.run()
            if any(words in line for line in story):
                return
    pytest.fail("no task was refused")


def test_a_seed_always_tells_the_same_story():
    first, second = [], []
    Trial(7, first.append).run()
    Trial(7, second.append).run()
    assert len(first) > 50
    assert first == second


@pytest.mark.parametrize("seed", range(12))
def test_questions_between_events_change_no_action(seed, monkeypatch):
    unasked, asked, handle = [], [], Engine.handle
    Trial(seed, unasked.append).run()

    def ask_and_handle(engine, event, now):
        view, later = engine.view, now + random.choice([0, 30, 5000])
        if random.random() < 0.2:
            for job in view.waiting()[:10]:
                view.why(job.id, later)
            for pool in view.pools(later):
                view.queue(pool.name, 100), view.estimates(pool.name, later, 100)
            view.hosts(later), view.users(), view.teams(later), view.demand()
            view.borrowing([job.id for job in view.waiting()])
        return handle(engine, event, now)

    random = Random(seed)
    monkeypatch.setattr(Engine, "handle", ask_and_handle)
    Trial(seed, asked.append).run()
    assert asked == unasked


def withholding(kind):
    return lambda handle, event: [
        action for action in handle(event) if not isinstance(action, kind)
    ]


def taking_silence_for_refusal(handle, event):
    if isinstance(event, events.LaunchFailed):
        event = events.LaunchFailed(event.launch_id, event.reason, outcome_unknown=False)
    return handle(event)


def deaf_to_lifted_refusals(handle, event):
    return [] if isinstance(event, events.RefusalsLifted) else handle(event)


def taking_failure_for_success(handle, event):
    if isinstance(event, events.TaskUpdated) and event.state is TaskState.FAILED:
        event = events.TaskUpdated(event.task_id, TaskState.FINISHED, event.agent_id, event.uuid)
    return handle(event)


@pytest.mark.parametrize(
    ("sabotage", "complaint"),
    [
        (withholding(actions.Save), "launched but not stored"),
        (withholding(actions.Acknowledge), "is acknowledged as"),
        (withholding(actions.Reconcile), "after the calm"),
        (withholding(actions.Decline), "after the calm"),
        (taking_silence_for_refusal, "is live|repeats|share an exclusive|group's rule"),
        (deaf_to_lifted_refusals, "after the calm.*the cluster refuses it"),
        (taking_failure_for_success, "no task of it finished"),
    ],
)
def test_a_broken_engine_is_caught_and_its_seed_is_printed(monkeypatch, sabotage, complaint):
    handle = Engine.handle

    def sabotaged(self, event, now):
        return sabotage(lambda event: handle(self, event, now), event)

    monkeypatch.setattr(Engine, "handle", sabotaged)
    with pytest.raises(TrialFailedError, match=rf"seed (\d+),.*({complaint}).*--first \1 "):
        for seed in range(100):
            Trial(seed).run()


def test_a_stream_that_passes_a_job_for_longer_than_the_rank_allows_is_caught(monkeypatch):
    monkeypatch.setattr("placement.queue.rank.clock", lambda entry, now: -entry.record.submitted_at)
    with pytest.raises(TrialFailedError, match=r"s\d+ passes j\d+"):
        for trial in map(Trial, range(2000)):
            settings = trial.plan.settings
            if trial.plan.stream and settings.ranking == "dru" and not settings.teams:
                trial.run()


@pytest.mark.parametrize(
    ("part", "broken", "complaint"),
    [
        ("planning.displaceable.guaranteed", lambda *_: {}, "within its guarantee"),
        ("queue.allowance.Allowance.excess", lambda *_: None, "over its quota"),
    ],
)
def test_a_broken_promise_to_a_team_is_caught(monkeypatch, part, broken, complaint):
    monkeypatch.setattr(f"placement.{part}", broken)
    with pytest.raises(TrialFailedError, match=complaint):
        for trial in map(Trial, range(300)):
            quotas = trial.plan.settings.quotas or any(
                "Quota" in str(e) for e in trial.plan.requests
            )
            if trial.plan.settings.teams and not quotas:
                trial.run()
