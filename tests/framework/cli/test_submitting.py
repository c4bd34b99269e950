import json
import shlex

import pytest


@pytest.fixture
def submit(offerpack, operator, alice):
    """Submits jobs that wait, and gives them as the server has them."""

    def run(*args):
        done = offerpack("submit", "--user", alice.name, "--constraint", "rack=nowhere", *args)
        assert done.returncode == 0, done.stderr
        return [operator.job(job_id) for job_id in done.stdout.splitlines()]

    return run


def test_one_word_is_a_script_and_several_reach_the_program_unchanged(offerpack, operator):
    def output(*words):
        job = offerpack("submit", "--env", "A=x y", *words).stdout.removesuffix("\n")
        assert offerpack("wait", job).returncode == 0
        return operator.read(job).decode()

    assert output("--", "echo $A | tr x z") == "z y\n"
    assert (
        output("printf", "[%s]", "a b", "$A", "", "it's", "--cpus") == "[a b][$A][][it's][--cpus]"
    )


def test_each_flag_sets_its_field(submit, alice):
    first = alice.waiting_job()
    [job] = submit(
        *shlex.split(
            f"--id {alice.name} --name n --cpus 0.5 --mem 2G --disk 512Mi --gpus 1 --ports 2 "
            "--resource licence=3 --priority -4 --max-runtime 90m --retries 2 --no-free-retries "
            "--no-backfill --exclusive --pool default --prefer 'zone in a,b' --env A=b=c "
            f"--label k=v --uri /a.tgz --after {first[:8]} --group g{alice.name} "
            "--group-rule balanced --group-attribute rack --group-minimum 2 --group-soft "
            "--group-name pair -- true"
        )
    )
    assert (job.id, job.name, job.user, job.pool) == (alice.name, "n", alice.name, "default")
    assert (job.cpus, job.mem, job.disk, job.gpus, job.ports) == (0.5, 2048, 512, 1, 2)
    assert (job.resources, job.priority, job.max_runtime) == ({"licence": 3}, -4, 5400)
    assert (job.max_attempts, job.free_retries, job.backfill, job.exclusive) == (3, 0, 0, 1)
    assert [(str(one), one.soft) for one in job.constraints] == [
        ("rack=nowhere", False),
        ("zone in a,b", True),
    ]
    assert (job.env, job.labels) == ({"A": "b=c"}, {"k": "v"})
    assert (job.uris[0].value, job.after) == ("/a.tgz", (first,))
    group = job.group
    assert (group.rule, group.attribute, group.minimum, group.soft) == ("balanced", "rack", 2, True)
    assert submit("--group", group.id, "true")[0].group == group


def test_the_embedded_host_refuses_an_image_at_once(offerpack):
    done = offerpack("submit", "--image", "debian:12", "true")
    assert (done.returncode, done.stdout) == (2, "")
    assert "cannot run container images" in done.stderr


def test_the_flags_of_gangs_deadlines_and_ones_own_variables(submit, monkeypatch):
    monkeypatch.setenv("MINE", "a=b c")
    line = "--cpus 500m --env MINE --expected-runtime 2m --start-by 2h --gang 3 --gang-unique"
    [job] = submit(*line.split(), "--gang-same=rack", "--gang-soft", "--gpus=0.25", "true")
    assert (job.cpus, job.env, job.expected_runtime) == (0.5, {"MINE": "a=b c"}, 120)
    assert (job.gang, job.gang_unique, job.gang_same, job.gang_soft) == (3, True, "rack", True)
    assert job.gpus == 0.25
    assert job.start_by == pytest.approx(job.submitted_at + 7200, abs=100)
    assert submit("--start-by", "2100-01-01T00:00Z", "true")[0].start_by == 4102444800
    assert [job.group.max_running for job in submit("--array", "0-1%20", "true")] == [20, 20]


def test_an_array_may_be_larger_than_a_batch_and_repeating_it_is_harmless(
    offerpack, operator, alice
):
    args = ("--user", alice.name, "--constraint=rack=nowhere", "--id", alice.name, "--array=1-60")
    ids = [f"{alice.name}-{index}" for index in range(1, 61)]
    assert offerpack("submit", *args, "true").stdout.split() == ids
    assert operator.job(ids[-1]).env == {"OFFERPACK_ARRAY_INDEX": "60"}
    again = json.loads(offerpack("submit", "--json", *args, "true").stdout)
    assert again == {"ids": ids, "created": 0}


def test_a_job_that_no_host_could_run_is_taken_with_a_warning(offerpack, operator, alice):
    done = offerpack("submit", "--user", alice.name, "--cpus=64", "--array=3", "true")
    ids = done.stdout.split()
    assert set(operator.states(ids).values()) == {"waiting"}
    warning, group = done.stderr.splitlines()
    assert group == f"their group is {operator.job(ids[0]).group.id}"
    assert warning.startswith(f"warning: job {ids[0]} and 2 more: ") and "64 cpus" in warning
    assert offerpack("submit", "--user", alice.name, "true").stderr == ""


def test_what_the_cluster_could_not_start_is_refused(offerpack, alice):
    done = offerpack("submit", "--user", alice.name, f"--env=A={'a' * 70_000}", ":" + " " * 70_000)
    assert (done.returncode, "a task can start with" in done.stderr) == (2, True)


def test_a_file_gives_one_job_for_each_row_and_flags_apply_to_all(submit, alice, tmp_path):
    path = tmp_path / "jobs.csv"
    rows = "Job;CPUs;Mem;Command;After;Env\r\na;0,5;1G;echo é;;A=1\r\nb;2;64;false;a;\r\n"
    path.write_bytes(rows.encode("utf-16"))
    first, second = submit("--file", path, "--id", alice.name, "--priority", 9, "--env", "B=2")
    assert (first.id, first.cpus, first.mem, first.command) == (
        f"{alice.name}-a",
        0.5,
        1024,
        "echo é",
    )
    assert (first.env, second.env) == ({"A": "1", "B": "2"}, {"B": "2"})
    assert (second.after, second.priority, second.user) == ((first.id,), 9, alice.name)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("job,cpus,mem,command\na,1,1,true\nb,x,1,true\n", "3"),
        ("job,cpus,mem,command\na,1,1,true\nb/c,1,1,true\n", "job b/c: id: use letters"),
        ("job,cpus,mem,command\na,1,1,true\nb,1,1,\n", "job b has no command"),
    ],
    ids=["amount", "id", "command"],
)
def test_a_file_with_a_bad_row_submits_nothing(offerpack, operator, alice, tmp_path, rows, message):
    (tmp_path / "jobs.csv").write_text(rows)
    done = offerpack("submit", "--user", alice.name, "--file", tmp_path / "jobs.csv")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr.partition("jobs.csv")[2]
    assert list(operator.jobs(user=alice.name)) == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "say what to run"),
        ("''", "command: is empty"),
        ("--cpus nan true", "cpus: should be a finite number"),
        ("--cpus -1 true", "cpus: should be greater"),
        ("--mem lots true", "--mem"),
        ("--max-runtime soon true", "--max-runtime"),
        ("--constraint rack true", "is not a constraint"),
        ("--env NOT_SET true", "you have no variable 'NOT_SET'"),
        ("--label A true", "NAME=VALUE"),
        ("--cpus 1.5m true", "not a number of cpus"),
        ("--gpus 1.5 true", "gpus: ask for whole gpus, or for a part of one"),
        ("--gpus 0.0001 true", "from 0.001 up"),
        ("--gang 0 true", "gang: should be greater"),
        ("--gang-unique true", "--gang N"),
        ("--start-by 2001-01-31 true", "in the past"),
        ("--start-by 18:00 true", "needs its date"),
        ("--start-by soon true", "neither a duration"),
        ("--array 5%0 true", "--array"),
        ("--after group:absent true", "has no group absent"),
        ("--after-any group: true", "should be the id of a job, or group:ID"),
        ("--resource a=b true", "NAME=NUMBER"),
        ("--array 5-1 true", "--array"),
        ("--after absent true", "there is no job absent"),
        ("--id ../x true", "id: use letters"),
        ("--id '' true", "id: use letters"),
        ("--group \udcff true", "group"),
        ("echo \udcff", "command: is not valid Unicode"),
    ],
    ids=lambda text: ascii(text),
)
def test_bad_input_gets_one_line_and_status_2(offerpack, line, message):
    done = offerpack("submit", *shlex.split(line))
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
