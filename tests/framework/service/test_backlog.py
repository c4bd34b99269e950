from framework.broker.queue import Priority
from framework.service.backlog import Backlog, BacklogFigures, Outgoing
from placement.actions import Acknowledge, Decline, Kill, Launch, Reconcile, Revive, Task
from placement.model.jobs import Job
from placement.model.resources import Resources

LAUNCH = Launch(1, "S1", "*", ("O1",), (), 5)


def ack(number):
    return Acknowledge(f"j.{number}", "S1", "uuid")


def launch(number, *users):
    tasks = tuple(Task(f"{user}.{number}", Job(user, Resources(), user), (), ()) for user in users)
    return Launch(number, "S1", "*", ("O1",), tasks, 5)


def filled(*calls, backlog=None, session=1, at=0):
    backlog = Backlog() if backlog is None else backlog
    for call in calls:
        backlog.put(Outgoing(call, Priority.CLUSTER, session, at))
    return backlog


def emptied(backlog):
    return [backlog.take().call for _ in iter(backlog.__len__, 0)]


def test_calls_about_tasks_go_first_in_their_own_order_and_acknowledgements_last():
    urgent = [Kill("a", "S1", 5), LAUNCH, Reconcile(())]
    assert emptied(filled(ack(1), Revive(), *urgent, ack(2))) == [*urgent, Revive(), ack(1), ack(2)]


def test_a_users_launch_passes_the_flood_of_another():
    backlog = filled(*(launch(number, "busy") for number in range(5)))
    assert [backlog.take().call.id for _ in range(2)] == [0, 1]
    filled(launch(5, "new"), launch(6, "new"), launch(7, "busy", "late"), backlog=backlog)
    assert [call.id for call in emptied(backlog)] == [5, 7, 2, 6, 3, 4]


def test_no_other_call_about_tasks_passes_a_launch():
    flood, new = [launch(number, "busy") for number in range(3)], launch(3, "new")
    backlog = filled(*flood, Reconcile(()), new, Kill("a", "S1", 5))
    assert emptied(backlog) == [flood[0], new, *flood[1:], Reconcile(()), Kill("a", "S1", 5)]


def test_like_declines_are_gathered_but_not_across_a_revive_or_a_session():
    first = [Decline(("a",), 5), Decline(("b",), 60), Decline(("c", "d"), 5), Revive()]
    backlog = filled(*first, Decline(("e",), 5))
    assert emptied(filled(Decline(("f",), 5), backlog=backlog, session=2)) == [
        Decline(("a", "c", "d"), 5),
        Decline(("b",), 60),
        Revive(),
        Decline(("e",), 5),
        Decline(("f",), 5),
    ]


def test_a_gathered_decline_is_of_bounded_size():
    calls = emptied(filled(*(Decline((str(number),), 5) for number in range(2500))))
    assert [len(call.offer_ids) for call in calls] == [1000, 1000, 500]


def test_acknowledgements_are_bounded_and_a_repeated_one_keeps_its_place():
    backlog = filled(ack(1), ack(2), backlog=Backlog(max_acknowledgements=2), at=10)
    filled(ack(1), ack(3), LAUNCH, backlog=backlog, at=13, session=2)
    assert backlog.figures(now=14) == BacklogFigures(3, 4, 1, dropped=1)
    assert [backlog.take()[:3:2] for _ in range(3)] == [(LAUNCH, 2), (ack(1), 2), (ack(2), 1)]
