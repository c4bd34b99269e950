from placement.actions import SetTimer, Timer
from placement.alarms import Alarm, Alarms


def test_the_shell_is_asked_only_for_the_earliest_deadline_of_a_kind():
    asked = []
    alarms = Alarms(asked)
    for subject, at in (("b", 20), ("c", 30), ("a", 10)):
        alarms.set(Alarm.RUN_LIMIT, subject, at)
    assert list(alarms.ring(Timer.TASKS, 25)) == [(Alarm.RUN_LIMIT, "a"), (Alarm.RUN_LIMIT, "b")]
    assert asked == [SetTimer(Timer.TASKS, at) for at in (20, 10, 30)]


def test_a_moved_or_cancelled_deadline_does_not_ring_and_an_early_firing_loses_nothing():
    asked = []
    alarms = Alarms(asked)
    alarms.set(Alarm.RUN_LIMIT, "moved", 10)
    alarms.set(Alarm.RUN_LIMIT, "cancelled", 11)
    alarms.set(Alarm.RUN_LIMIT, "moved", 50)
    alarms.cancel(Alarm.RUN_LIMIT, "cancelled")
    assert list(alarms.ring(Timer.TASKS, 20)) == []
    assert asked[-1] == SetTimer(Timer.TASKS, 50)
    assert list(alarms.ring(Timer.TASKS, 50)) == [(Alarm.RUN_LIMIT, "moved")]
    assert list(alarms.ring(Timer.TASKS, 50)) == []
