import json
import re

import pytest


@pytest.fixture
def submit(offerpack):
    def run(person, *args):
        done = offerpack("submit", "--user", person.name, "--cpus=0.1", *args)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    return run


def test_two_users_each_have_a_group_of_one_id(offerpack, operator, submit, alice, bob):
    sweep = f"sweep-{alice.name}"
    flags = ("--group", sweep, "--constraint=rack=nowhere")
    [hers] = submit(alice, *flags, "--group-rule=unique", "true")
    [his] = submit(bob, *flags, "true")
    assert operator.job(his).group.rule == "any"
    assert offerpack("jobs", "-q", "--group", sweep, token=bob.token).stdout.split() == [his]
    assert "several users" in offerpack("kill", "--group", sweep).stderr
    assert offerpack("kill", "--group", sweep, token=bob.token).returncode == 0
    assert operator.states([hers, his]) == {hers: "waiting", his: "killed"}
    assert offerpack("retry", "--group", sweep, "--user", bob.name).returncode == 0
    assert operator.job(his).state == "waiting"


def test_a_group_is_summed_up(offerpack, operator, submit, alice):
    ids = submit(alice, "--group", alice.name, "--array=4", "exit $((OFFERPACK_ARRAY_INDEX % 2))")
    operator.wait(ids, timeout=90)
    tasks = [operator.job(job).attempts[0] for job in ids]
    seconds = [task.ended_at - (task.started_at or task.launched_at) for task in tasks]
    summary = json.loads(offerpack("group", "--json", alice.name).stdout)
    assert (summary["states"]["failed"], summary["attempts"]) == (2, 4)
    assert summary["cpu_hours"] == pytest.approx(0.1 * sum(seconds) / 3600)
    assert summary["runtimes"][::2] == pytest.approx(sorted(seconds[::2]))
    assert summary["ended_at"] == max(task.ended_at for task in tasks)
    printed = offerpack("group", alice.name).stdout
    assert "2 succeeded, 2 failed" in printed
    assert printed.splitlines()[-1].split()[:2] == ["2", ids[1]]


def test_a_step_waits_for_a_whole_group_even_its_own(operator, submit, alice):
    flags = ("--group", alice.name, "--constraint=rack=nowhere")
    members = submit(alice, *flags, "--array=3", "true")
    last = (*flags, "--id", f"last-{alice.name}", "--array=2", "--after", alice.name, "true")
    steps = submit(alice, *last)
    assert [operator.job(step).after for step in steps] == [tuple(members)] * 2
    assert submit(alice, *last) == steps
    [cleanup] = submit(alice, "--after-any", f"group:{alice.name}", "true")
    assert operator.job(cleanup).after_any == (*members, *steps)


def test_another_users_job_does_not_stand_in_for_a_group_of_its_id(operator, submit, alice, bob):
    name = bob.waiting_job(id=f"sweep-{alice.name}")
    members = submit(alice, "--group", name, "--constraint=rack=nowhere", "true")
    [step] = submit(alice, "--after", name, "true")
    assert operator.job(step).after == tuple(members)
    submit(bob, "--group", name, "--after", name, "true")
    assert operator.job(*submit(bob, "--after", name, "true")).after == (name,)


def test_a_sweep_is_followed_by_its_indices(offerpack, operator, submit, alice):
    command = 'n=$OFFERPACK_ARRAY_INDEX; echo "out $n"; printf "err $n" >&2; [ $n = 4 ]'
    operator.wait(submit(alice, "--id", alice.name, "--array=0-2,4-6:2", command), timeout=90)
    listed = offerpack("jobs", "--group", alice.name).stdout
    assert re.findall(r"\[(\d)\] n=", listed) == ["6", "4", "2", "1", "0"]
    assert re.search(r"failed indices +0-2,6\n", offerpack("group", alice.name).stdout)
    logs = offerpack("logs", "--group", alice.name)
    assert logs.stdout.splitlines() == [f"[{n}] out {n}" for n in (0, 1, 2, 6)]
    assert logs.stderr.splitlines() == [f"[{n}] err {n}" for n in (0, 1, 2, 6)]
    assert offerpack("logs", "--group", alice.name, "--state=succeeded").stdout == "[4] out 4\n"


def test_a_job_that_waits_for_a_group_shows_the_group(offerpack, submit, alice):
    submit(alice, "--group", alice.name, "--constraint=rack=nowhere", "--array=3", "true")
    [step] = submit(alice, "--after", alice.name, "true")
    assert re.search(rf"after +group:{alice.name}\n", offerpack("show", step).stdout)
