"""`serve` and `teardown` as an operator runs them."""

import json
import shutil
import signal
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.fixtures.mesos import free_port
from tests.fixtures.proxy import self_signed
from tests.fixtures.server import ROOT, Server, wait_until

pytestmark = pytest.mark.slow
EXAMPLE = ROOT / "examples/offerpack.toml"


def refusal(server, *args):
    done = server.cli(*args)
    assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.returncode, done.stderr


def gated(folder, name):
    wait = "until [ -e gate ]; do sleep 0.05; done"
    return {"id": name, "command": f"cd {folder}; echo $$ >> {name}; {wait}"}


def started(folder, name):
    """The process ids of each run of a gated job."""
    return (folder / name).read_text().split() if (folder / name).exists() else []


def test_the_state_is_private_the_log_is_json_without_secrets_and_a_stop_is_clean(server):
    issued = server.http.post("/v1/tokens", json={"user": "ann"}).raise_for_status().json()
    server.submit({"command": "exit 1", "env": {"PASSWORD": "swordfish"}})
    server.until(lambda: server.jobs("failed"))
    assert (server.state / "token").stat().st_mode & 0o777 == 0o600
    assert server.state.stat().st_mode & 0o777 == 0o700
    token = server.token
    assert server.stop() == 0
    assert not (server.state / "url").exists()
    assert json.loads(server.log.splitlines()[-1])["message"].startswith("stopped")
    assert all(json.loads(line)["level"] == "info" for line in server.log.splitlines())
    assert not [each for each in (token, issued["secret"], "swordfish") if each in server.log]
    assert server.start().token == token


def test_a_second_server_and_a_teardown_are_refused_while_the_first_runs(server):
    for command in (["serve", "--port=0"], ["teardown"]):
        status, line = refusal(server, *command)
        assert (status, "in use by another offerpack server" in line) == (2, True)
    assert (server.state / "url").read_text().strip() == server.url


@pytest.fixture
def refusal_here(run_main, tmp_path, monkeypatch, caplog):
    """As `refusal`, in this process, which has imported the server already."""
    monkeypatch.setenv("OFFERPACK_STATE", str(tmp_path / "state"))
    for lasting in ("framework.service.logs.log_to_stderr", "signal.signal"):
        monkeypatch.setattr(lasting, lambda *_: None)
    for logger in ("framework", "offerpack"):
        caplog.set_level("INFO", logger)

    def run(*args):
        status, printed = run_main(*args)
        assert (len(printed.err.splitlines()), caplog.text) == (1, ""), printed.err
        return status, printed.err

    return run


def test_what_stops_a_start_is_said_in_one_line(refusal_here, tmp_path):
    (tmp_path / "file").write_text("x" * 200)
    with socket.create_server(("127.0.0.1", 0)) as taken, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"postgresql://me:swordfish@127.0.0.1:{closed.getsockname()[1]}/db"
        for argument, expected_status, cause in [
            (f"--port={taken.getsockname()[1]}", 2, "already in use; choose another --port"),
            (f"--state={tmp_path}/file", 2, "file: it is not a folder"),
            (f"--db=sqlite:///{tmp_path}/file", 2, "file is corrupt"),
            (f"--db=sqlite:///{tmp_path}", 2, "is a folder; name a file"),
            ("--master=127.0.0.1:x", 2, "is not HOST:PORT"),
            ("--set=mesos.role=batch", 2, "did you mean mesos.roles?"),
            (f"--tls-cert={tmp_path}/file", 2, "file: not a PEM certificate"),
            ("--set=plugins=no_such:Plugin", 2, "no_such"),
            (f"--db={nowhere}", 1, "Connection refused"),
        ]:
            status, line = refusal_here("serve", "--port=0", argument)
            assert (status, cause in line) == (expected_status, True), line
            assert "swordfish" not in line


def test_it_serves_https_and_takes_a_renewed_certificate(
    start_server, loopback_certificate, tmp_path
):
    cert, key = loopback_certificate
    server = start_server("--tls-cert", cert, "--tls-key", key)
    assert server.url.startswith("https://127.0.0.1:")
    assert server.jobs() == []
    with pytest.raises(httpx.TransportError):
        httpx.get(f"{server.url.replace('https', 'http')}/health", trust_env=False)

    def presented():
        return ssl.get_server_certificate(("127.0.0.1", httpx.URL(server.url).port))

    old = presented()
    key.write_text("half written")
    server.process.send_signal(signal.SIGHUP)
    server.until(lambda: "not a PEM certificate" in server.log)
    assert presented() == old
    self_signed(tmp_path, "IP:127.0.0.1")
    server.process.send_signal(signal.SIGHUP)
    server.until(lambda: presented() == cert.read_text() != old)


def test_embedded_tasks_are_accounted_for_after_a_crash(server, tmp_path):
    failing = {"id": "fails", "command": gated(tmp_path, "fails")["command"] + "; exit 3"}
    server.submit(gated(tmp_path, "ends"), failing, {"id": "later", "command": "true", "cpus": 4})
    wait_until(lambda: started(tmp_path, "ends") and started(tmp_path, "fails"))
    server.kill()
    (tmp_path / "gate").touch()
    server.start().until(lambda: not server.jobs("waiting", "running"))
    ends = {job["id"]: [each["exit_code"] for each in job["attempts"]] for job in server.jobs()}
    assert ends == {"ends": [0], "fails": [3], "later": [0]}
    assert len(started(tmp_path, "ends")) == 1


def test_embedded_tasks_bar_a_move_to_mesos_until_a_teardown_that_keeps_their_jobs(
    server, tmp_path
):
    server.submit(gated(tmp_path, "a"))
    (pid,) = wait_until(lambda: started(tmp_path, "a"))
    server.stop()
    assert Path("/proc", pid).exists()
    status, line = refusal(server, "serve", "--port=0", f"--master=127.0.0.1:{free_port()}")
    assert (status, "has tasks running on this machine" in line) == (2, True)
    assert server.cli("teardown").returncode == 0
    wait_until(lambda: not Path("/proc", pid).exists())
    (tmp_path / "gate").touch()
    server.start().until(lambda: server.jobs("succeeded"))
    assert len(started(tmp_path, "a")) == 2


def test_a_full_disk_refuses_new_work_and_recovers_with_nothing_lost(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = f'mount -t tmpfs -o size=8m none {disk} && exec "$@"'
    launcher = ["unshare", "--mount", "sh", "-c", mount, "sh"]  # Only the server sees this disk.
    if not shutil.which("unshare") or subprocess.run([*launcher, "true"]).returncode:
        pytest.skip("needs the right to mount a small disk")
    with Server(tmp_path / "state", f"--db=sqlite:///{disk}/db", launcher=launcher) as server:
        server.submit(gated(tmp_path, "a"))
        wait_until(lambda: started(tmp_path, "a"))
        ballast = Path(f"/proc/{server.process.pid}/root{disk}/ballast")
        with pytest.raises(OSError, match="No space left"):
            ballast.write_bytes(bytes(8 * 2**20))
        (tmp_path / "gate").touch()
        refused = server.http.post("/v1/jobs", json={"jobs": [gated(tmp_path, "refused")]})
        assert (refused.status_code, "disk is full" in refused.text) == (503, True)
        server.until(lambda: not server.healthy())
        ballast.unlink()
        server.until(server.healthy)
        server.submit(gated(tmp_path, "b"))
        server.until(lambda: len(server.jobs("succeeded")) == len(server.jobs()) == 2)
        assert [len(started(tmp_path, name)) for name in ("a", "b", "refused")] == [1, 1, 0]


def test_a_lost_database_refuses_new_work_and_recovers(start_server, postgres, tmp_path):
    server = start_server("--db", postgres.new_database(), "--set=store.lease=3")
    server.submit(gated(tmp_path, "a"))
    wait_until(lambda: started(tmp_path, "a"))
    postgres.crash()
    try:
        (tmp_path / "gate").touch()
        refused = server.http.post("/v1/jobs", json={"jobs": [gated(tmp_path, "refused")]})
        assert (refused.status_code, "the store cannot be" in refused.text) == (503, True)
        server.until(lambda: "left the master" in server.log)
        assert not server.healthy()
    finally:
        postgres.start()
    server.until(server.healthy)
    server.submit(gated(tmp_path, "b"))
    server.until(lambda: len(server.jobs("succeeded")) == len(server.jobs()) == 2)
    assert len(started(tmp_path, "a")) == 1
    assert "hunter2secret" not in server.log + refused.text


def test_sighup_takes_what_can_change_names_the_rest_and_survives_a_bad_file(
    start_server, tmp_path
):
    (config := tmp_path / "offerpack.toml").write_text("[quotas.default]\ncount = 1")
    server = start_server("--config", config)
    server.submit(gated(tmp_path, "a"), gated(tmp_path, "b"))
    wait_until(lambda: started(tmp_path, "a"))

    def reload(text, expected):
        config.write_text(text)
        server.process.send_signal(signal.SIGHUP)
        server.until(lambda: expected in server.log)

    reload("window.max = 'many'", "kept the old settings: ")
    assert "window.max: it should be" in server.log
    assert server.http.get("/v1/quotas").json()[0]["quota"]["count"] == 1
    assert not started(tmp_path, "b")
    good = "ranking = 'fifo'\nlimits.batch = 1\nruntime.max = '1h'\nstore.lease = 9"
    reload(good, "until a restart: ranking, store.lease")
    assert "changed quotas.default.count, runtime.max, limits.batch" in server.log
    wait_until(lambda: started(tmp_path, "b"))
    assert server.http.post("/v1/jobs/states", json={"ids": ["a", "b"]}).status_code == 413
    too_long = {"jobs": [{"command": "true", "max_runtime": 7200}]}
    assert server.http.post("/v1/jobs", json=too_long).status_code == 422
    assert "run time: 60 min by default, 60 min at most" in server.cli("queue").stdout
    assert "ranking" not in server.http.get("/v1/settings").json()


def test_check_finds_what_would_stop_a_start_and_touches_nothing(run_in_folder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = f"--port={taken.getsockname()[1]}", "--record=trace", "--config", EXAMPLE
        assert "are good" in run_in_folder("serve --check", *flags).out
    for argument, cause in [
        ("--set=window.max=0", "window.max"),
        ("--set=plugins=no_such:Plugin", "no_such"),
        ("--master=127.0.0.1:x", "is not HOST:PORT"),
        ("--db=mysql://db", "--db: write"),
        ("--tls-cert=absent", "absent"),
    ]:
        assert cause in run_in_folder("serve --check", argument, status=2).err
    assert list(tmp_path.iterdir()) == []


def test_the_systemd_unit_is_valid(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    unit = tmp_path / "offerpack.service"
    text = (ROOT / "examples" / unit.name).read_text()
    unit.write_text(text.replace("/opt/offerpack/bin/offerpack", sys.executable))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (done.returncode, unit.name in done.stderr) == (0, False), done.stderr


def test_it_works_through_pgbouncer_in_transaction_mode(start_server, pgbouncer):
    server = start_server("--db", pgbouncer)
    for number in range(12):  # The driver would prepare a statement at its sixth use.
        server.submit({"command": "true", "name": str(number)})
    server.until(lambda: len(server.jobs("succeeded")) == 12)
    server.restart()
    assert len(server.jobs("succeeded")) == 12
    assert {json.loads(line)["level"] for line in server.log.splitlines()} == {"info"}
