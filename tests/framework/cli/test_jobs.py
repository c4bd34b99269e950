import json
import os
import pty
import re
import subprocess
import time
from uuid import uuid4

import pytest

from tests.fixtures.server import OFFERPACK, wait_until


def test_wait_exits_with_0_only_if_all_succeeded(offerpack, alice):
    good, bad = alice.job(), alice.job("exit 3")
    assert offerpack("wait", good).returncode == 0
    done = offerpack("wait", "--json", good, bad)
    assert (done.returncode, json.loads(done.stdout)) == (1, {good: "succeeded", bad: "failed"})
    assert done.stderr.startswith(f"{bad} failed")
    late = offerpack("wait", "--timeout", "0", alice.waiting_job())
    assert (late.returncode, "timed out" in late.stderr) == (1, True)


def test_show_gives_the_state_and_each_attempt(offerpack, operator, alice):
    job, host = alice.ended_job("exit 3"), operator.hosts()[0].name
    shown = json.loads(offerpack("show", "--json", job).stdout)
    assert shown["state"] == "failed"
    assert [(a["host"], a["backfilled"], a["outcome"]) for a in shown["attempts"]] == [
        (host, False, "failed")
    ]
    assert offerpack("show", job).stdout.splitlines()[-1].split()[:2] == ["1", host]


@pytest.mark.slow
def test_show_tells_of_backfill_and_for_whom_a_task_was_preempted(start_server, tmp_path):
    server = start_server("--set=ranking=fifo", "--set=backfill.reclaim_after=0")

    def submit(name, cpus, command):
        server.cli("submit", "--id", name, "--user", f"{name}s", "--cpus", cpus, command)

    submit("first", 3, "sleep 300")
    server.until(lambda: "running on" in server.cli("show", "first").stdout)
    server.cli("pause")
    submit("big", 4, "sleep 300")
    submit("small", 1, "sleep 300")
    server.cli("resume")
    host = server.http.get("/v1/hosts").json()[0]["name"]
    server.until(lambda: f"waiting, backfilled on {host}" in server.cli("show", "small").stdout)
    assert "waiting (backfilled)" in server.cli("queue").stdout
    server.cli("kill", "first")
    server.until(lambda: server.http.get("/v1/jobs/big").json()["state"] == "running")
    assert (
        "preempted  backfilled; for job big of bigs (reclaim)" in server.cli("show", "small").stdout
    )


def test_a_uuid_may_be_shortened_but_a_chosen_id_may_not(offerpack, operator, alice):
    start = str(uuid4())[:-1]
    first, _ = (alice.waiting_job(id=start + digit) for digit in "01")
    assert "give more of the id" in offerpack("kill", first[:8]).stderr
    chosen, other = alice.waiting_job(id=f"{alice.name}-10"), alice.waiting_job()
    assert offerpack("kill", chosen[:-1]).returncode == 2
    assert offerpack("kill", other[:8]).returncode == 0
    assert [job.id for job in operator.jobs(user=alice.name, states=["killed"])] == [other]


def test_jobs_lists_ones_own_unless_asked_for_more(offerpack, alice, bob):
    older, newer, his = alice.waiting_job(), alice.waiting_job(), bob.waiting_job()
    assert offerpack("jobs", "-q", token=alice.token).stdout.split() == [newer, older]
    everyones = offerpack("jobs", "--all", "--limit", 2, "--json", token=alice.token)
    assert [job["id"] for job in json.loads(everyones.stdout)] == [his, newer]
    assert "--limit 0" in everyones.stderr
    assert offerpack("jobs", "--user", bob.name, "--state", "failed", "--json").stdout == "[]\n"


def test_names_and_commands_cannot_steer_the_terminal(offerpack, alice):
    text = "a\x1b[2J\n\u202eb [red]"
    job = alice.waiting_job(text, name=text, env={"A": text})
    for args in (["show", job], ["jobs", "--user", alice.name]):
        printed = offerpack(*args).stdout
        assert r"a\x1b[2J\n\u202eb [red]" in printed
        assert printed.replace("\n", "").isprintable()


def test_a_group_is_killed_retried_and_waited_for(offerpack, operator, alice):
    group = {"id": alice.name}
    done, waiting = alice.ended_job(group=group), alice.waiting_job(group=group)
    assert offerpack("kill", "--group", alice.name).returncode == 0
    ended = json.loads(offerpack("wait", "--json", "--group", alice.name).stdout)
    assert ended == {done: "succeeded", waiting: "killed"}
    assert offerpack("retry", "--group", alice.name, "--attempts", 3).returncode == 0
    assert offerpack("priority", waiting, -5).returncode == 0
    job = operator.job(waiting)
    assert (job.state, job.max_attempts, job.priority) == ("waiting", 3, -5)


def test_kill_takes_the_filters_of_jobs_and_only_ones_own(offerpack, operator, alice, bob):
    host = operator.hosts()[0].name
    failed, running = alice.ended_job("false"), alice.running_job()
    named, other = alice.waiting_job(name="My Fit"), alice.waiting_job()
    his = bob.waiting_job(name="My Fit")

    def states():
        return [operator.job(job).state for job in (failed, running, named, other, his)]

    there = offerpack("jobs", "--host", host, token=alice.token).stdout.splitlines()[1:]
    assert [(line.split()[0], host in line) for line in there] == [(running, True), (failed, True)]
    for args in ([], ["--all"], ["--user", bob.name], ["--name", ""], [other, "--pool=default"]):
        assert offerpack("kill", *args, token=alice.token).returncode == 2, args
    assert offerpack("kill", "--search", "y fi", token=alice.token).stderr == "killed 1 job\n"
    assert states() == ["failed", "running", "killed", "waiting", "waiting"]
    offerpack("kill", "--host", host, token=alice.token)
    assert states() == ["failed", "killed", "killed", "waiting", "waiting"]
    offerpack("kill", "--user", alice.name)
    assert states() == ["failed", "killed", "killed", "killed", "waiting"]


@pytest.mark.parametrize(
    ("typed", "flags", "state"),
    [("n", [], "waiting"), ("y", [], "killed"), ("n", ["-y"], "killed")],
)
def test_on_a_terminal_a_kill_by_filter_asks_first(
    offerpack, operator, alice, monkeypatch, typed, flags, state
):
    job, (ours, theirs) = alice.waiting_job(), pty.openpty()
    with open(ours, "w") as keyboard, open(theirs) as terminal:
        print(typed, file=keyboard, flush=True)
        monkeypatch.setattr("sys.stdin", terminal)
        done = offerpack("kill", "--state", "waiting", *flags, token=alice.token)
    assert (f"Kill 1 job of {alice.name}?" in done.stderr) == (not flags)
    assert (operator.job(job).state, done.returncode == 0) == (state, state == "killed")


def test_more_jobs_than_a_batch_holds_are_killed_and_retried(offerpack, operator, alice):
    flags = ("--user", alice.name, "--group", alice.name, "--constraint=rack=nowhere")
    first = offerpack("submit", *flags, "true").stdout.strip()
    ids = offerpack("submit", *flags, "--after", first, "--array=60", "true").stdout.split()
    assert offerpack("kill", *ids, first).returncode == 0
    assert operator.group(alice.name).states["killed"] == 61
    assert offerpack("retry", "--group", alice.name).returncode == 0
    assert operator.group(alice.name).states["waiting"] == 61


def test_waiting_on_a_terminal_says_why_nothing_runs(api, alice):
    ours, theirs = pty.openpty()
    command = [*OFFERPACK, "wait", "--timeout=0", alice.waiting_job()]
    assert subprocess.run(command, stderr=theirs, env=api.env).returncode == 1
    assert re.match(rb"\r1 waiting\. .*no host can take it", os.read(ours, 4096))
    os.close(ours)
    os.close(theirs)


def test_why_gives_the_reason_and_then_the_story(offerpack, alice):
    job = alice.waiting_job()
    assert "1 host: " in offerpack("why", job).stdout
    assert json.loads(offerpack("why", "--json", job).stdout)["ruled_out"][0]["hosts"] == 1


def test_why_says_about_when_a_job_will_start_or_why_it_cannot(offerpack, operator, alice):
    assert "Start: not known: " in offerpack("why", alice.waiting_job()).stdout
    alice.running_job(cpus=3, max_runtime=600)
    second = alice.job(cpus=3)
    start = wait_until(lambda: operator.why(second).estimate.start)
    assert time.time() < start < time.time() + 700
    assert "Start: in about " in offerpack("why", second).stdout


def test_logs_keeps_the_two_streams_apart(offerpack, alice):
    job = alice.ended_job("echo out; echo err >&2; echo more > other")
    both = offerpack("logs", job)
    assert (both.stdout, both.stderr) == ("out\n", "err\n")
    assert offerpack("logs", "--stderr", job).stdout == "err\n"
    assert offerpack("logs", "--file", "other", job).stdout == "more\n"
    assert "only one of" in offerpack("logs", "--stdout", "--stderr", job).stderr
    assert "has not started" in offerpack("logs", alice.waiting_job()).stderr


@pytest.mark.slow
def test_following_on_a_terminal_goes_through_retries_and_lets_only_colours_by(
    api, alice, tmp_path
):
    script = (
        rf"printf '\033[31mred\033[2J\n'; until rm {tmp_path}/go 2>&-; do sleep 0.1; done; false"
    )
    job = alice.job(script, max_attempts=2)
    ours, theirs = pty.openpty()
    logs = subprocess.Popen([*OFFERPACK, "logs", "-f", job], stdout=theirs, env=api.env)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        for _ in range(2):
            assert terminal.readline() == b"\x1b[31mred\\x1b[2J\r\n"
            assert terminal.read(4) == b"\x1b[0m"
            (tmp_path / "go").touch()
        assert logs.wait(90) == 0


def test_client_commands_import_neither_numpy_nor_numba_nor_the_server(api, alice, tmp_path):
    (tmp_path / "jobs.csv").write_text(f"job,cpus,mem,command\n{alice.name},1,1,true\n")
    job, host = alice.name, api.http.get("/v1/hosts").json()[0]["name"]
    lines = [f"submit --file {tmp_path}/jobs.csv", f"priority {alice.waiting_job()} 1"]
    lines += [f"{command} {job}" for command in ("wait", "show", "why", "logs", "files", "kill")]
    lines += ["run true"]
    lines += ["jobs", "queue", "hosts", "usage", "share", "quota", "export", "resume", "token list"]
    lines += [f"uncordon {host}", "completion zsh", "--help"]
    script = f"""if True:
        import sys
        from framework.cli.main import cli
        for line in {lines!r}:
            try:
                cli.main(line.split())
            except SystemExit as stop:
                assert not stop.code, line
        heavy = {{"numpy", "numba", "fastapi", "sqlalchemy"}} & set(sys.modules)
        assert not heavy, heavy
    """
    done = subprocess.run([OFFERPACK[0], "-c", script], env=api.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
