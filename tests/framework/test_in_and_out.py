"""From a project's folder to its results, on every kind of cluster."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import cloudpickle
import httpx
import pytest

from framework.client import Client, Executor, JobSpec
from tests.fixtures.server import OFFERPACK, wait_until

TOKEN = "s3cret 'with' $odd\n\"parts\""
TRAIN = """\
printf %s "$TOKEN" | md5sum >>out/log
[ -e out/checkpoint ] && exec cat out/checkpoint lib/data >out/result
trap 'sleep 2; echo step 7 >out/checkpoint; exit 1' TERM
rm lib/data out/stale
echo training; sleep 600 & wait
"""

MESOS = pytest.param("mesos", marks=pytest.mark.mesos)
KUBERNETES = pytest.param("kubernetes", marks=pytest.mark.kubelet)
on_any = pytest.mark.parametrize("kind", ["embedded", MESOS, KUBERNETES])
pytestmark = pytest.mark.slow


@pytest.fixture
def start(kind, request, mesos, start_server):
    flags = []
    if kind == "mesos":
        flags = ["--master", mesos().address]
    elif kind == "kubernetes":
        flags = request.getfixturevalue("real_node").flags()
    return lambda *settings: start_server(*flags, *(f"--set={each}" for each in settings))


@pytest.fixture
def project(tmp_path):
    files = {"train": TRAIN, "lib/data": "data\n", "out/stale": "", ".gitignore": "*.big\n"}
    for name, text in (files | {"lib/model.big": "ignored"}).items():
        (file := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return tmp_path / "project"


def run(server, *args, **options):
    done = server.cli(*args, **options)
    assert done.returncode == 0, done.stderr + server.log
    return done.stdout


def until_printed(server, job_id, text):
    server.until(lambda: text in server.http.get(f"/v1/jobs/{job_id}/files/stdout").text)


def settled(server, job_id):
    def ended():
        job = server.http.get(f"/v1/jobs/{job_id}").json()
        return job["ended_at"] and all(each["outcome"] for each in job["attempts"]) and job

    return server.until(ended)


def tree(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in files}


@on_any
def test_a_project_uses_a_secret_is_preempted_resumes_and_is_fetched(
    kind, start, project, tmp_path, request
):
    server = start("preemption.grace=0")
    run(server, "secret", "set", "TOKEN", stdin=TOKEN + "\n")
    flags = ["--upload", project, "--output", "out", "--secret", "TOKEN", "--grace", "1m"]
    command = "find . -type f | sort; exec sh train"
    run(server, "submit", "--id=job", "--cpus=0.1", "--env=PLAIN=priv4te", *flags, command)
    until_printed(server, "job", "training")
    seen = server.http.get("/v1/jobs/job/files/stdout").text
    assert "./lib/data" in seen and "model.big" not in seen and "offerpack-" not in seen
    shown = [server.http.get(f"/v1/{path}").text for path in ("jobs/job", "secrets")]
    if kind == "kubernetes":
        [pod] = request.getfixturevalue("real_node").pods()
        assert "priv4te" not in str(pod) and "s3cret" not in str(pod)

    host = server.jobs()[0]["host"]
    run(server, "drain", host)
    server.until(lambda: server.jobs()[0]["attempts"][0]["outcome"])
    run(server, "uncordon", host)
    job = settled(server, "job")
    assert [each["outcome"] for each in job["attempts"]] == ["preempted", "finished"], job
    if kind == "kubernetes":
        wait_until(lambda: not request.getfixturevalue("real_node").pods())

    run(server, "fetch", "job", "--to", tmp_path / "back")
    digest = subprocess.check_output("md5sum", input=TOKEN, text=True)
    assert tree(tmp_path / "back") == {
        "out/log": 2 * digest,
        "out/checkpoint": "step 7\n",
        "out/result": "step 7\ndata\n",
    }
    assert "s3cret" not in "".join([*shown, server.log, run(server, "logs", "job")])
    assert len(list((server.state / "files").glob("*.tar"))) == 2


@on_any
def test_outputs_are_kept_however_a_task_ends_or_its_job_says_why_not(start, tmp_path):
    server = start("files.max_output=1")
    stubborn = "trap '' TERM; echo kept >out; echo ready; sleep 600"
    jobs = {
        "fails": {"command": "mkdir -p a/b; echo kept >a/b/c; exit 3", "outputs": ["a/b", "none"]},
        "stubborn": {"command": stubborn, "grace": 1},
        "large": {"command": "head -c 1100000 /dev/zero >out"},
        "unwatched": {"command": "echo ready; sleep 2; echo kept >out"},
    }
    # One at a time, since a copy that the kill cuts short stays until it is pruned.
    for name, spec in jobs.items():
        server.submit({"id": name, "cpus": 0.1, "outputs": ["out"]} | spec)
        if "ready" in spec["command"]:
            until_printed(server, name, "ready")
        else:
            settled(server, name)
    server.http.delete("/v1/jobs/stubborn").raise_for_status()
    server.kill()
    server.start()

    states = {name: settled(server, name)["state"] for name in jobs}
    assert list(states.values()) == ["failed", "killed", "failed", "succeeded"], server.log
    assert "could not be kept: it is over the limit of 1 MB" in settled(server, "large")["reason"]
    for name, path in (("fails", "a/b/c"), ("stubborn", "out"), ("unwatched", "out")):
        assert server.http.get(f"/v1/jobs/{name}/files/{path}").text == "kept\n"
    assert len(list((server.state / "files").glob("*.tar"))) == 3


@pytest.mark.parametrize("kind", ["embedded"])
def test_a_sandbox_that_has_gone_does_not_replace_the_last_checkpoint(start):
    server = start()
    command = '[ -e out ] && exec rm -r "$PWD"; echo saved >out; exit 1'
    server.submit(
        {"id": "job", "command": command, "outputs": ["out"], "max_attempts": 2}
        | {"free_retries": False}
    )
    assert "its sandbox has gone" in settled(server, "job")["reason"]
    assert server.http.get("/v1/jobs/job/files/out").text == "saved\n"


@on_any
def test_outputs_with_odd_names_reach_the_next_attempt_and_are_fetched_or_named(start, tmp_path):
    plain = ["a b+c", "100%41?#", "no\xa0break", "tab\there", "größe", "back\\slash"]
    odd = [b"line\nbreak", b"latin-\xe9"]
    (tmp_path / "sent/in").mkdir(parents=True)
    for name in [*plain, *map(os.fsdecode, odd)]:
        (tmp_path / "sent/in" / name).write_text("x")
    server = start()
    command = "[ -e out ] && exec cat out/*; mv in out; exit 1"
    flags = ["--id=job", "--cpus=0.1", "--retries=1", "--output=out", "--upload", tmp_path / "sent"]
    run(server, "submit", *flags, command)
    assert settled(server, "job")["state"] == "succeeded", server.log
    assert run(server, "logs", "--stdout", "job").endswith("x" * 8)
    done = server.cli("fetch", "job", "--to", tmp_path / "back")
    assert tree(tmp_path / "back/out") == dict.fromkeys(plain, "x")
    assert done.stderr.count("was left out") == len(odd)


@on_any
def test_a_slurm_script_runs_in_its_uploaded_project(start, project):
    script = '#!/bin/sh\n#SBATCH -J fit --mem=64M\ncd "$SLURM_SUBMIT_DIR"\n'
    (project / "job.sh").write_text(f"{script}srun cp lib/data out/$SLURM_JOB_NAME-$1\n")
    server = start()
    flags = ["--id=job", "--cpus=0.1", "--upload", project, "--output=out"]
    run(server, "submit", *flags, project / "job.sh", "7")
    assert settled(server, "job")["state"] == "succeeded", run(server, "logs", "job")
    assert server.http.get("/v1/jobs/job/files/out/fit-7").text == "data\n"


@on_any
@pytest.mark.timeout(900)
def test_a_large_output_streams_to_the_next_attempt_and_back(kind, start, tmp_path):
    """With `OUTPUT_MB=1024` and `-s`, it prints the manual's figures."""
    size, server = int(os.environ.get("OUTPUT_MB", 128)), start()
    command = f"""[ -e out ] && exec md5sum -c out/sum
        mkdir out; head -c 1048583 /dev/urandom >part
        for _ in $(seq {size}); do cat part; done >out/big; ! md5sum out/big >out/sum"""

    def run_and_fetch(job_id, command):
        with Client(server.url, server.token) as client:
            client.submit([JobSpec(id=job_id, command=command, outputs=["out"], max_attempts=2)])
            assert client.wait([job_id], 600) == {job_id: "succeeded"}, server.log
            client.fetch(job_id, "out", tmp_path / job_id)

    def megabytes():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) // 1024

    run_and_fetch("small", "echo >out")
    memory, waits = [megabytes()], []
    with ThreadPoolExecutor() as pool:
        copying = pool.submit(run_and_fetch, "large", command)
        while not copying.done():
            waits.append(server.http.get("/v1/jobs").raise_for_status().elapsed.total_seconds())
            memory.append(megabytes())
            time.sleep(0.1)
        copying.result()
    print(f"\n{kind}: {memory[0]} to {max(memory)} MB; slowest of {len(waits)}: {max(waits):.2f} s")
    subprocess.run(["md5sum", "-c", "out/sum"], cwd=tmp_path / "large", check=True)
    assert max(memory) - memory[0] < 90


@pytest.mark.parametrize("kind", ["embedded", KUBERNETES])
def test_exec_runs_beside_the_task_with_or_without_a_terminal(start):
    server = start()
    command = "echo mine >file; echo ready; sleep 600"
    server.submit({"id": "job", "cpus": 0.1, "command": command, "env": {"A": "b"}})
    until_printed(server, "job", "ready")
    server.until(lambda: server.jobs()[0]["attempts"][0]["state"] == "running")
    text = "line\n" * 200_000
    done = server.cli("exec", "job", "--", "cat file -; echo $A >&2; exit 5", stdin=text)
    assert (done.returncode, done.stderr, done.stdout == f"mine\n{text}") == (5, "b\n", True)

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (31, 101))
    wiring = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    script = "trap 'exit 9' INT; until stty size | grep 101; do sleep 0.1; done; sleep 60 & wait"
    with subprocess.Popen([*OFFERPACK, "exec", "job", script], env=server.env, **wiring) as shell:
        os.close(theirs)
        shown = b""
        while b"31 101" not in shown:
            shown += os.read(ours, 1000)
        os.write(ours, b"\x03")
        assert shell.wait(60) == 9
    os.close(ours)

    waiting = ["sh", "-c", "echo; exec sleep 600"]
    with Client(server.url, server.token) as client, client.execute("job", waiting) as it:
        next(output := it.output())
        client.kill(["job"])
        assert (list(output), it.status in (137, 143)) == ([], True)
    settled(server, "job")
    assert "job job is not running" in server.cli("exec", "job", "true").stderr


@pytest.mark.parametrize("kind", [KUBERNETES])
def test_outputs_outlive_an_eviction_and_a_container_that_is_killed_whole(start, real_node):
    server = start()
    resume = "[ -e out ] && exit; trap 'echo saved >out; exit 1' TERM; echo ready; sleep 600 & wait"
    mark = f"sleep 600.{os.getpid()}"
    jobs = {"evicted": resume, "killed": f"echo saved >out; echo ready; {mark}"}
    server.submit(
        *({"id": it, "cpus": 0.1, "command": jobs[it], "outputs": ["out"]} for it in jobs)
    )
    for name in jobs:
        until_printed(server, name, "ready")
    real_node.delete("evicted.1")
    os.kill(first_process_of(mark), signal.SIGKILL)  # As the kernel does, when memory runs out.
    outcomes = {it: [each["outcome"] for each in settled(server, it)["attempts"]] for it in jobs}
    assert outcomes == {"evicted": ["preempted", "finished"], "killed": ["failed"]}
    for name in jobs:
        assert server.http.get(f"/v1/jobs/{name}/files/out").text == "saved\n"


def first_process_of(command):
    """Of the container whose job has this in its command."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_first = re.search(r"NSpid:.*\t.*\t1\n", (process / "status").read_text())
            if is_first and command.encode() in (process / "cmdline").read_bytes():
                return int(process.name)
    raise AssertionError("it is not running")


def template_with_python(file):
    """The node's image has none, so its pods borrow this machine's."""
    ours = "Python {}.{}.".format(*sys.version_info)
    if not subprocess.getoutput("/usr/bin/python3 -V").startswith(ours):
        pytest.skip("needs the same Python in /usr/bin")
    packages = Path(os.environ["KUBE_NODE"]).with_name("packages")
    shutil.copytree(cloudpickle.__path__[0], packages / "cloudpickle", dirs_exist_ok=True)
    lent = {"usr": "/usr", "lib": "/usr/lib", "lib64": "/usr/lib64", "packages": str(packages)}
    container = {
        "env": [{"name": "PYTHONPATH", "value": "/packages"}],
        "volumeMounts": [{"name": it, "mountPath": f"/{it}", "readOnly": True} for it in lent],
    }
    volumes = [{"name": name, "hostPath": {"path": path}} for name, path in lent.items()]
    file.write_text(json.dumps({"spec": {"containers": [container], "volumes": volumes}}))
    return f"kubernetes.pod_template={file}"


@on_any
def test_an_executors_large_result_arrives_whatever_its_function_prints(kind, start, tmp_path):
    def noisy(data):
        for _ in range(2000):
            print("noise" * 200, end="", file=sys.stderr)
            print("offerpack-outcome:,;")
        return data + data

    server = start(*[template_with_python(tmp_path / "pod.json")] if kind == "kubernetes" else [])
    data, python = os.urandom(3 * 2**20), "/usr/bin/python3" if kind == "kubernetes" else None
    with Executor(url=server.url, token=server.token, python=python) as pool:
        assert pool.submit(noisy, data).result(120) == data + data


@pytest.mark.parametrize("kind", [MESOS])
def test_an_agents_link_works_once_and_exec_is_refused(start, tmp_path_factory):
    server = start()
    run(server, "secret", "set", "TOKEN", stdin=TOKEN)
    server.submit({"id": "job", "command": "echo ready; sleep 600", "secrets": ["TOKEN"]})
    until_printed(server, "job", "ready")
    server.until(lambda: [a for a in server.jobs()[0]["attempts"] if a["started_at"]])
    master = server.args[server.args.index("--master") + 1]
    [agent] = httpx.get(f"http://{master}/master/slaves", trust_env=False).json()["slaves"]
    api = f"http://{master}/{agent['pid'].partition('@')[0]}/api/v1"
    told = httpx.post(api, json={"type": "GET_EXECUTORS"}, trust_env=False)
    [executor] = told.json()["get_executors"]["executors"]
    [uri] = executor["executor_info"]["command"]["uris"]
    assert "s3cret" not in told.text
    assert httpx.get(uri["value"], trust_env=False).status_code == 404
    assert "not on Mesos" in server.cli("exec", "job", "true").stderr


@pytest.mark.parametrize("kind", ["embedded"])
def test_files_can_live_in_s3_and_are_pruned_with_their_jobs(s3, start, project, tmp_path):
    server = start("files.url=s3://bucket/files")
    command = "[ -e out/big ] && exec md5sum -c out/sum; head -c 40M /dev/urandom >out/big"
    with Client(server.url, server.token) as client:
        job = {"upload": client.upload(project), "outputs": ["out"], "max_attempts": 2}
        client.submit([JobSpec(id="job", command=f"{command}; ! md5sum out/big >out/sum", **job)])
        assert client.wait(["job"], 90) == {"job": "succeeded"}, server.log
    shutil.rmtree(server.state / "embedded/sandboxes")
    run(server, "fetch", "job", "--to", tmp_path / "back")
    subprocess.run(["md5sum", "-c", "out/sum"], cwd=tmp_path / "back", check=True)
    assert (len(s3.glob("bucket/files/*.tar")), (server.state / "files").exists()) == (2, False)

    server.args += ["--set=store.keep_finished=0.001", "--set=store.prune_interval=0.1"]
    server.restart()
    server.until(lambda: not s3.glob("bucket/files/output*"))
