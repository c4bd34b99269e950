import json
import re
import subprocess

import pytest

from tests.fixtures.server import OFFERPACK


def test_a_quota_is_set_shown_and_reset(offerpack, alice):
    def mem(*args, **options):
        done = offerpack("quota", alice.name, "--json", *args, **options)
        return json.loads(done.stdout)[0]["quota"]["mem"]

    assert mem("--mem", "2G") == mem(token=alice.token) == 2048
    assert mem("--reset") is None


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("share --cpus 1", "say whose it is"),
        ("share bob --cpus 0", "cpus: should be greater"),
        ("quota bob --cpus nan", "cpus: should be a finite number"),
        ("quota bob --count 1 --reset", "not both"),
        ("quota bob --count 1 --pool gpu", "there is no pool gpu"),
        ("drain ..", "there is no host .."),
        ("cordon \udcff", "there is no host"),
        ("jobs --name \udcff", "not valid Unicode"),
        ("export --out /absent/trace.csv", "/absent/trace.csv"),
        ("token create a/b", "user: use letters"),
        ("token revoke absent", "no token absent"),
    ],
    ids=lambda text: ascii(text),
)
def test_bad_input_gets_one_line_and_status_2(offerpack, line, message):
    done = offerpack(*line.split())
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr


def test_a_token_works_until_it_is_revoked_and_is_no_operators(offerpack):
    token = offerpack("token", "create", "carol", "--label", "laptop").stdout.removesuffix("\n")
    [listed] = json.loads(offerpack("token", "list", "--json", token=token).stdout)
    assert (listed["user"], listed["label"]) == ("carol", "laptop")
    assert "needs the operator's token" in offerpack("pause", token=token).stderr
    assert offerpack("token", "revoke", listed["id"]).returncode == 0
    assert "unknown or revoked" in offerpack("jobs", token=token).stderr


@pytest.mark.slow
def test_a_certificate_that_is_not_trusted_gets_advice(start_server, loopback_certificate):
    cert, key = loopback_certificate
    server = start_server("--tls-cert", cert, "--tls-key", key)
    refused = server.cli("jobs")
    assert (refused.returncode, "set SSL_CERT_FILE" in refused.stderr) == (1, True)
    assert server.cli("jobs", env={"SSL_CERT_FILE": str(cert)}).returncode == 0


@pytest.mark.slow
def test_bash_completes_commands_and_job_ids(api, alice):
    alice.waiting_job(id=f"{alice.name}-job")
    script = f"""
        PATH={OFFERPACK[0].rpartition("/")[0]}:$PATH
        eval "$(offerpack completion bash)"
        COMP_WORDS=(offerpack unco) COMP_CWORD=1; _offerpack_completion offerpack
        COMP_WORDS=(offerpack show {alice.name}) COMP_CWORD=2; _offerpack_completion offerpack
        echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run(["bash", "-c", script], env=api.env, capture_output=True, text=True)
    assert done.stdout.split() == ["uncordon", f"{alice.name}-job"], done.stderr


def test_replacing_a_quota_or_share_says_which_amounts_it_drops(offerpack, alice):
    assert offerpack("quota", alice.name, "--count", 5, "--mem", "2G", "--cpus", 3).stderr == ""
    assert "drops count 5, mem 2 GB; " in offerpack("quota", alice.name, "--cpus", 4).stderr
    assert offerpack("quota", alice.name, "--cpus", 5, "--gpus", 0).stderr == ""
    assert "drops cpus 5, gpus 0; " in offerpack("quota", alice.name, "--count", 1).stderr
    offerpack("share", alice.name, "--cpus", 2)
    assert "drops cpus 2; " in offerpack("share", alice.name, "--mem", 2).stderr


def test_the_operator_moves_a_waiting_job_ahead_of_everyones(offerpack, operator, alice, bob):
    ended = alice.ended_job()
    operator.pause()
    try:
        jobs = [alice.job(), bob.job(), bob.job()]
        assert "operator's token" in offerpack("front", jobs[2], token=bob.token).stderr
        assert offerpack("front", jobs[2][:8]).returncode == 0
        assert operator.queue()[0].id == jobs[2]
    finally:
        operator.resume()
    assert "only waiting jobs move" in offerpack("front", ended).stderr


def test_hosts_shows_why_a_host_was_cordoned(offerpack):
    offerpack("cordon", "localhost", "--reason", "bad disk")
    try:
        assert re.search(r"localhost .* cordoned .* bad disk", offerpack("hosts").stdout)
    finally:
        offerpack("uncordon", "localhost")
    assert "bad disk" not in offerpack("hosts").stdout
