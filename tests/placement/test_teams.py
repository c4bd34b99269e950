"""Teams: the tree, who counts for which, weights, quotas and guarantees."""

from collections import Counter
from random import Random

import pytest

from placement import Engine, Host, InputError, Job, Resources, Settings
from placement.actions import Refuse
from placement.events import JobsRecalled, KillRequested, MovedToFront, SettingsChanged, TeamSet
from placement.model.units import DAY, HOUR
from placement.settings import Team
from simulations.simulate import simulate
from simulations.traces.trace import Trace, TraceJob
from tests.fixtures.cluster import Cluster, job, jobs_of

NINE = [f"n{number}" for number in range(9)]


def shares_of_a_day(teams, queues):
    random = Random(1)
    jobs = [
        TraceJob(Job(f"{user}-{n}", Resources.of(1, 1), user), 0, random.uniform(2, 4) * HOUR)
        for user, count in queues.items()
        for n in range(count)
    ]
    hosts = [Host(f"h{n}", Resources.of(18, 99)) for n in range(2)]
    run = simulate(Trace("test", "csv", jobs), hosts, Settings(teams=teams), instant=True)
    used = Counter()
    for stint in run.stints:
        used[stint.job.user] += max(0, min(stint.end, DAY) - stint.start) / DAY / 36
    return used


@pytest.mark.parametrize(("weight", "part"), [(1, 0.5), (3, 0.75)])
def test_a_team_of_one_and_a_team_of_nine_share_by_weight_and_the_nine_evenly(weight, part):
    teams = {"one": {"members": ["solo"], "weight": weight}, "nine": {"members": NINE}}
    used = shares_of_a_day(teams, {"solo": 260} | dict.fromkeys(NINE, 22))
    assert used.pop("solo") == pytest.approx(part, abs=0.02)
    assert [*used.values()] == pytest.approx([(1 - part) / 9] * 9, rel=0.15)


def test_what_a_member_leaves_goes_to_their_teammates_first():
    teams = {"one": {"members": ["solo"]}, "nine": {"members": NINE}}
    used = shares_of_a_day(teams, {"solo": 180, "n0": 180} | dict.fromkeys(NINE[1:], 2))
    assert used["solo"] == pytest.approx(0.5, abs=0.02)


def two_teams(vision=None, speech=None, **settings):
    teams = {"vision": {"members": ["ann", "amy"]}, "speech": {"members": ["bob"]}}
    teams = {"vision": teams["vision"] | (vision or {}), "speech": teams["speech"] | (speech or {})}
    cluster = Cluster(teams=teams, offers={"hold": 9 * DAY, "hold_for_head": 9 * DAY}, **settings)
    for name in "ab":
        cluster.add_host(name, 64, gpus=4)
    return cluster


def held_by_speech(**settings):
    cluster = two_teams({"guarantee": {"gpus": 4}}, **settings)
    cluster.submit(*jobs_of("bob", 12, gpus=1, max_runtime=3 * DAY))
    cluster.wait(2 * DAY)
    return cluster


@pytest.mark.parametrize(
    "asked",
    [
        jobs_of("ann", 6, gpus=1),
        [job("g", user="ann", gpus=2, gang=2)],
        [job("w", user="ann", gpus=4)],
    ],
    ids=["singles", "gang", "whole host"],
)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"ranking": "fifo"},
        {"rebalancer": {"enabled": False, "interval": 900, "max_victims": 1}},
    ],
)
def test_a_guarantee_is_back_within_a_minute_whatever_it_costs_and_no_more_dies(asked, settings):
    cluster = held_by_speech(**settings)
    cluster.submit(*asked)
    cluster.wait(60)
    used = {team.team: team.used.gpus for team in cluster.view.teams(cluster.now)}
    assert used == {"vision": 4000, "speech": 4000}
    cluster.wait(HOUR)
    assert len(cluster.killed()) == 4
    assert "team vision takes back its guarantee" in cluster.why(cluster.killed()[0]).story[-1][1]


def test_a_job_too_large_for_the_guarantee_hides_none_that_it_covers():
    cluster = held_by_speech()
    cluster.submit(job("large", user="ann", gpus=4, gang=2), job("small", user="ann", gpus=1))
    cluster.wait(60)
    assert "small" in cluster.live() and len(cluster.killed()) == 1


def test_no_backlog_of_its_owners_hides_a_job_that_the_guarantee_covers():
    cluster = two_teams({"guarantee": {"gpus": 4}}, window={"max": 8})
    cluster.submit(*jobs_of("bob", 8, gpus=1, max_runtime=DAY))
    cluster.submit(*jobs_of("ann", 50, 30, max_runtime=DAY))
    cluster.submit(*(job(f"g{n}", user="ann", gpus=1) for n in range(4)))
    cluster.wait(60)
    assert cluster.killed() == [f"bob-{n}" for n in range(4, 8)]
    assert {f"g{n}" for n in range(4)} < set(cluster.live())


def test_nothing_is_killed_unless_the_claimant_then_starts():
    cluster = two_teams({"guarantee": {"gpus": 4}}, {"guarantee": {"gpus": 2}})
    for name in "ab":
        cluster.submit(
            job(f"kept-{name}", user="bob", gpus=1, where=f"hostname={name}", borrow=False)
        )
    cluster.submit(*jobs_of("bob", 6, gpus=1))
    cluster.submit(job("whole", user="ann", gpus=4))
    cluster.wait(HOUR / 2)
    assert not cluster.killed()


def scattered(vision, speech, hosts=4):
    """Of the tasks of speech, every host has some of the oldest."""
    cluster = two_teams({"guarantee": {"gpus": vision}}, {"guarantee": {"gpus": speech}})
    for name in "abcd"[2:hosts]:
        cluster.add_host(name, 64, gpus=4)
    for number, host in enumerate("abcd"[:hosts] * 4):
        cluster.submit(job(f"{host}{number}", user="bob", gpus=1, where=f"hostname={host}"))
        cluster.wait(60)
    return cluster


@pytest.mark.parametrize(
    "asked",
    [
        [job("g", user="ann", gpus=4, gang=2)],
        jobs_of("ann", 3, gpus=4),
        [job("wide", user="ann", gpus=4), *jobs_of("ann", 9, gpus=1)],
    ],
    ids=["gang", "whole hosts", "mixed"],
)
def test_wide_jobs_get_the_guarantee_though_the_borrowed_room_is_scattered(asked):
    cluster = scattered(8, 8)
    cluster.submit(*asked)
    cluster.wait(60)
    assert [team.used.gpus for team in cluster.view.teams(cluster.now)] == [8000, 8000]
    cluster.wait(600)
    assert len(cluster.killed()) == 8
    assert {"d3", "d7", "d11", "d15"} < set(cluster.killed())


def test_no_team_is_taken_below_its_guarantee_to_clear_hosts():
    cluster = scattered(8, 6)
    cluster.send(TeamSet("third", Team(members=["cat"], guarantee={"gpus": 2})))
    cluster.send(KillRequested("a12"))
    cluster.send(KillRequested("b13"))
    cluster.submit(*jobs_of("cat", 2, gpus=1))
    cluster.submit(job("g", user="ann", gpus=4, gang=2))
    cluster.wait(60)
    assert [team.used.gpus for team in cluster.view.teams(cluster.now)] == [8000, 6000, 2000]


@pytest.mark.parametrize("asked", [jobs_of("ann", 9, gpus=1), [job("w", user="ann", gpus=2)]])
@pytest.mark.parametrize("outsiders", [0, 4])
def test_a_guarantee_is_back_though_a_sibling_has_filled_their_parents_quota(asked, outsiders):
    cluster = two_teams({"guarantee": {"gpus": 2}}, {"guarantee": {"gpus": 2}})
    cluster.send(TeamSet("lab", Team(quota={"gpus": 4})))
    for name in ("vision", "speech"):
        cluster.send(TeamSet(name, Team(parent="lab")))
    cluster.submit(*jobs_of("bob", 9, gpus=1, max_runtime=DAY))
    cluster.wait(HOUR)
    cluster.submit(*jobs_of("out", outsiders, gpus=1, max_runtime=DAY), *asked)
    cluster.wait(60)
    assert [team.used.gpus for team in cluster.view.teams(cluster.now)] == [4000, 2000, 2000]
    cluster.wait(600)
    assert cluster.killed() == ["bob-2", "bob-3"]


def test_a_member_at_their_own_quota_does_not_delay_their_teammates():
    teams = {"vision": {"members": ["ann", "amy"], "guarantee": {"cpus": 80}}}
    cluster = Cluster(teams=teams, quotas={"ann": {"count": 1}}, rebalancer={"enabled": False})
    cluster.add_host("h", 80)
    cluster.submit(*jobs_of("ann", 2, max_runtime=DAY), *jobs_of("bob", 99, max_runtime=DAY))
    cluster.wait(600)
    cluster.submit(*jobs_of("amy", 79))
    cluster.wait(15)
    assert cluster.tasks_by_user() == {"amy": 79, "ann": 1, "bob": 0}


def test_the_victims_are_those_that_lose_least():
    cluster = two_teams({"guarantee": {"gpus": 4}})
    for number in range(8):
        cluster.submit(job(f"j{number}", user="bob", gpus=1, max_runtime=DAY))
        cluster.wait(600)
    cluster.submit(*jobs_of("ann", 2, gpus=1))
    cluster.wait(60)
    assert cluster.killed() == ["j6", "j7"]


def test_work_within_a_guarantee_yields_to_no_other_team_whatever_its_share():
    cluster = two_teams({"guarantee": {"gpus": 7}})
    cluster.submit(*jobs_of("ann", 8, gpus=1))
    assert cluster.view.borrowing(cluster.records) == {"ann-7"}
    cluster.submit(*jobs_of("bob", 4, gpus=1))
    cluster.send(MovedToFront("bob-3"))
    cluster.wait(HOUR / 2)
    assert cluster.killed() == ["ann-7"]


def test_a_guarantee_of_cpus_takes_no_gpus_and_one_of_gpus_covers_no_cpu_job():
    cluster = two_teams({"guarantee": {"cpus": 9}}, {"guarantee": {"gpus": 4}})
    cluster.submit(job("gpu", user="ann", gpus=1), job("cpu", user="bob"))
    assert cluster.view.borrowing(cluster.records) == {"gpu", "cpu"}


def test_a_job_that_may_not_borrow_waits_for_the_guarantee_and_then_is_safe():
    cluster = two_teams({"guarantee": {"gpus": 2}})
    cluster.submit(*jobs_of("ann", 3, gpus=1, borrow=False))
    assert set(cluster.live()) == {"ann-0", "ann-1"}
    assert "it may not borrow, and the guarantee of team vision" in cluster.why("ann-2").summary
    cluster.finish("ann-0")
    cluster.submit(*jobs_of("bob", 9, gpus=1), *jobs_of("amy", 2, gpus=1))
    cluster.wait(HOUR / 2)
    assert {"ann-1", "ann-2"} < set(cluster.live())
    assert not {"ann-1", "ann-2"} & set(cluster.killed())


def test_why_speaks_of_the_team_and_of_borrowing():
    cluster = two_teams({"guarantee": {"gpus": 4}})
    cluster.submit(*jobs_of("ann", 6, gpus=1))
    details = cluster.why("ann-5").details
    assert "Team vision uses 6 gpus, 2 beyond its guarantee." in details
    assert "It runs on borrowed room." in details


def test_a_team_without_a_guarantee_borrows_only_what_the_teams_in_it_do():
    cluster = two_teams({"guarantee": {"gpus": 4}})
    cluster.send(TeamSet("lab", Team()))
    cluster.send(TeamSet("vision", Team(parent="lab")))
    cluster.submit(*jobs_of("ann", 6, gpus=1))
    borrowed = {team.team: team.borrowed for team in cluster.view.teams(0)}
    assert borrowed["lab"] == borrowed["vision"] == Resources.of(0, 0, gpus=2)


def test_guarantees_beyond_the_pool_are_scaled_down_alike():
    cluster = two_teams({"guarantee": {"gpus": 12}}, {"guarantee": {"gpus": 4}})
    shown = [(team.promised.gpus, team.guarantee.gpus) for team in cluster.view.teams(0)]
    assert shown == [(12_000, 6000), (4000, 2000)]


def test_a_quota_holds_for_the_whole_team_and_a_users_for_all_their_teams():
    teams = {
        "lab": {"quota": {"count": 3}},
        "a": {"parent": "lab", "members": ["ann", "bob"]},
        "b": {"members": ["ann"]},
    }
    cluster = Cluster(teams=teams, quotas={"ann": {"count": 2}})
    cluster.add_host("h", 64)
    cluster.submit(
        job("a1", user="ann", team="a"), *jobs_of("ann", 3, team="b"), *jobs_of("bob", 9)
    )
    assert set(cluster.live()) == {"a1", "ann-0", "bob-0", "bob-1"}
    assert "would take team lab over their quota of 3 tasks" in cluster.why("bob-2").summary
    cluster.finish("a1")
    assert {"ann-1", "bob-2"} < set(cluster.live())


def test_an_amount_may_be_set_for_one_pool():
    cluster = two_teams(pools={"default": {"teams": {"vision": {"guarantee": {"gpus": 2}}}}})
    cluster.send(TeamSet("speech", Team(weight=3), "default"))
    shown = [(team.guarantee.gpus, team.weight) for team in cluster.view.teams(0)]
    assert shown == [(2000, 1), (0, 3)]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"user": "bob", "team": "vision"}, "team: bob is not in a team vision"),
        ({"user": "both"}, "team: both is in speech and vision: say which"),
        ({"user": "nobody", "borrow": False}, "borrow: nobody is in no team"),
        ({"user": "bob", "borrow": False}, "borrow: team speech has no guarantee in pool default"),
    ],
)
def test_nobody_can_charge_a_team_that_they_are_not_in(fields, reason):
    cluster = two_teams({"members": ["both"]}, {"members": ["bob", "both"]})
    cluster.submit(job("j", **fields))
    assert cluster.sent(Refuse)[0].reason.startswith(reason)


@pytest.mark.parametrize("restart", [False, True])
def test_a_user_who_moves_takes_their_waiting_jobs_and_leaves_their_usage(restart):
    cluster = two_teams()
    cluster.submit(*jobs_of("ann", 4, gpus=4))
    cluster.wait(DAY)
    cluster.finish("ann-0")
    moves = TeamSet("vision", Team(members=["amy"])), TeamSet("speech", Team(members=["ann"]))
    if restart:
        cluster.restart(*moves, JobsRecalled((cluster.records["ann-0"],)))
        cluster.send(SettingsChanged(cluster.settings))
    else:
        for move in moves:
            cluster.send(move)
    teams = [cluster.records[f"ann-{n}"].job.team for n in range(4)]
    assert teams == ["vision", "vision", "vision", "speech"]
    assert [team.remembered.gpus for team in cluster.view.teams(cluster.now)] == [4000, 0]


def test_the_jobs_of_a_team_that_the_settings_drop_count_for_none_and_can_be_displaced():
    cluster = two_teams({"guarantee": {"gpus": 4}}, {"guarantee": {"gpus": 4}})
    cluster.submit(*jobs_of("bob", 9, gpus=1), job("after", user="bob", after=("bob-0",)))
    vision = {"members": ["ann"], "guarantee": {"gpus": 6}}
    cluster.send(SettingsChanged(Settings(teams={"vision": vision})))
    assert {record.job.team for record in cluster.records.values()} == {""}
    cluster.submit(*jobs_of("ann", 6, gpus=1))
    cluster.wait(60)
    assert cluster.tasks_by_user() == {"ann": 6, "bob": 2}


def test_running_jobs_count_for_a_team_from_when_it_is_founded():
    cluster = Cluster()
    cluster.add_host("h", 4)
    cluster.submit(*jobs_of("ann", 6))
    cluster.send(TeamSet("new", Team(members=["ann"])))
    [team] = cluster.view.teams(0)
    assert (team.tasks, team.waiting) == (4, 2)
    cluster.send(TeamSet("new", None))
    cluster.finish("ann-0")
    assert {record.job.team for record in cluster.records.values()} == {""}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"teams": {"a": {"parent": "b"}, "b": {"parent": "a"}}}, "a cycle: . is in . is in ."),
        ({"teams": {"a": {"parent": "x"}}}, "teams.a.parent: there is no team x"),
        (
            {
                "teams": {"lab": {"guarantee": {"gpus": 8}}}
                | {n: {"parent": "lab", "guarantee": {"gpus": 5}} for n in "ab"}
            },
            "teams.lab.guarantee: 8 gpus is less than the 10 gpus of a and b",
        ),
        ({"teams": {n: {"namespaces": ["ml"]} for n in "ab"}}, "a and b both have ml"),
        ({"pools": {"p": {"teams": {"a": {"weight": 2}}}}}, "pools.p.teams.a: there is no team a"),
        ({"teams": {"a": {}}, "pools": {"p": {"teams": {"a": {"members": []}}}}}, "only amounts"),
    ],
)
def test_a_broken_tree_is_refused_with_the_names(settings, message):
    with pytest.raises(InputError, match=message):
        Engine(Settings(**settings))
    with pytest.raises(InputError, match=message):
        Engine().view.check_teams(SettingsChanged(Settings(**settings)))


def test_nothing_is_borrowed_in_a_pool_that_lacks_what_is_guaranteed():
    cluster = two_teams({"guarantee": {"gpus": 4}})
    cluster.add_host("c", 8, pool="cpu")
    cluster.submit(job("j", user="bob", pool="cpu"))
    assert not cluster.view.borrowing(["j"])
    assert [team.borrowed.cpus for team in cluster.view.teams(0, "cpu")] == [0, 0]
    assert [team.promised.gpus for team in cluster.view.teams(0, "without-hosts")] == [4000, 0]


def test_parts_of_a_guarantee_may_add_up_to_the_whole():
    parts = {n: {"parent": "lab", "guarantee": {"gpus": x}} for n, x in (("a", 0.1), ("b", 0.2))}
    cluster = Cluster(teams={"lab": {"guarantee": {"gpus": 0.3}}} | parts)
    teams = cluster.view.teams(0, "default")
    assert sorted(team.promised.gpus for team in teams) == [100, 200, 300]
