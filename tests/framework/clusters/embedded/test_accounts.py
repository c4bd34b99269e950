"""`embedded.run_as_owner`, with real accounts that last as long as these tests."""

import os
import pwd
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

import pytest

from framework.client import ApiError, Client, JobSpec
from tests.fixtures.server import Server, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.geteuid(), reason="needs root")]


@pytest.fixture(scope="module")
def lab():
    """A server, and a client for each of two accounts."""
    with ExitStack() as stack:
        names = [f"offerpack-{uuid4().hex[:8]}" for _ in range(2)]
        for name in names:
            subprocess.run(["useradd", "--no-create-home", "--user-group", name], check=True)
            stack.callback(subprocess.run, ["userdel", "--force", name], check=True)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "state").mkdir()
        for open_to_all in (folder, folder / "state"):
            open_to_all.chmod(0o755)
        settings = ["run_as_owner=true", f"sandbox_folder={folder}/sandboxes"]
        flags = (f"--set=embedded.{setting}" for setting in settings)
        server = stack.enter_context(Server(folder / "state", *flags))
        yield server, *(stack.enter_context(client_of(server, name)) for name in names)


def client_of(server, user):
    return Client(server.url, server.http.post("/v1/tokens", json={"user": user}).json()["secret"])


def ended(client, command, **fields):
    [job_id] = client.submit([JobSpec(command=command, **fields)]).ids
    client.wait([job_id], 90)
    return client.job(job_id)


def test_a_task_its_files_and_exec_are_all_under_its_owners_account(lab, tmp_path):
    _, ann, _ = lab
    name = ann.whoami().user
    (tmp_path / "sent").write_text("text")
    command = 'echo $(id -un) $(id -Gn) $HOME $(stat -c %U sent) >"$PWD/out"; echo ok >/dev/stdout'
    job = JobSpec(command=f"{command}; sleep 600", upload=ann.upload(tmp_path), outputs=["out"])
    [job_id] = ann.submit([job]).ids
    wait_until(lambda: ann.job(job_id).host and ann.job(job_id).attempts[0].started_at)
    wait_until(lambda: ann.read(job_id))
    for terminal in (False, True):
        with ann.execute(job_id, ["id", "-Gn"], terminal=terminal) as execution:
            assert b"".join(data for _, data in execution.output()).decode().strip() == name
    ann.kill([job_id])
    wait_until(lambda: ann.job(job_id).attempts[0].outcome)
    assert ann.read(job_id, "out").decode().split() == [name, name, pwd.getpwnam(name).pw_dir, name]


def test_neither_can_read_or_kill_the_others_work_or_reach_the_servers(lab):
    server, ann, bob = lab
    ann.set_secret("KEY", "hers")
    [hers] = ann.submit([JobSpec(command="echo $$ $PWD; sleep 600", secrets=["KEY"])]).ids
    wait_until(lambda: ann.job(hers).attempts and ann.job(hers).attempts[0].started_at)
    pid, sandbox = wait_until(lambda: ann.read(hers)).decode().split()
    private = [f"{sandbox}/stdout", f"/proc/{pid}/environ", f"/proc/{pid}/cwd/stdout"]
    private += [server.state / name for name in ("token", "offerpack.db")]
    assert all(map(os.path.exists, private))
    tries = [*(f"cat {path}" for path in private), f"kill {pid}", f"kill -0 {server.process.pid}"]
    tries += ["ls ..", "touch ../new"]
    job = ended(bob, "; ".join(f"{each} && echo {each}" for each in tries))
    assert (bob.read(job.id), len(bob.read(job.id, "stderr").split(b"\n")) > 9) == (b"", True)

    links = f"ln -s {server.state}/token file; ln -s {server.state} folder"
    job = ended(bob, links, outputs=["file", "folder"])
    for path in ("file", "folder/token"):
        with pytest.raises(ApiError, match="outside the sandbox"):
            bob.read(job.id, path)
    job = ended(bob, "cat token", uris=[{"value": f"{server.state}/token"}])
    assert "cannot fetch URI 1: Permission denied" in job.reason
    for call in (lambda: bob.kill([hers]), lambda: bob.read(hers)):
        with pytest.raises(ApiError, match="belongs to"):
            call()
    assert ann.job(hers).attempts[0].state == "running"
    ann.kill([hers])


def test_a_task_far_over_its_memory_is_ended_with_that_reason(lab):
    _, ann, _ = lab
    holding = "(head -c {}M /dev/zero; sleep {}) | tail -n 1 >/dev/null"
    assert ended(ann, holding.format(40, 1.5), mem=32).state == "succeeded"
    job = ended(ann, holding.format(80, 600), mem=32)
    assert (job.state, job.reason[:20]) == ("failed", "it ran out of memory")


@pytest.mark.parametrize(("user", "cause"), [("root", "run as root"), ("no-such", "no account")])
def test_a_user_needs_an_account_that_is_not_root(lab, user, cause):
    with client_of(lab[0], user) as client, pytest.raises(ApiError, match=cause):
        client.submit([JobSpec(command="true")])


def test_a_start_without_the_setting_does_not_run_users_jobs_as_root(lab, start_server):
    server = start_server(*lab[0].args)
    server.stop()
    done = server.cli("serve", "--state", server.state, "--port=0")
    assert (done.returncode, "set embedded.run_as_owner again" in done.stderr) == (1, True)
