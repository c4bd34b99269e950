"""Uploads, outputs, secrets and `exec`: who may, and what is refused."""

import hashlib
import io

import pytest
from websockets import InvalidStatus
from websockets.sync.client import connect

from framework.client import ApiError, Client
from tests.fixtures.api import NOWHERE
from tests.fixtures.archives import tar_of


def test_a_sweep_sends_its_folder_once_and_a_second_sends_nothing(api, alice, offerpack, tmp_path):
    (tmp_path / "data").write_text("same")
    flags = ["--user", alice.name, "--upload", tmp_path, "--constraint=rack=nowhere", "--array=40"]
    for _ in range(2):
        assert offerpack("submit", *flags, "true").returncode == 0
    assert api.log.count(f"for {alice.name}") == 1


def test_a_script_runs_among_its_uploaded_neighbours_and_fetch_names_what_was_not_left(
    offerpack, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/go.sh").write_text('mkdir out; cat go.sh "${0%/*}/near" >out/seen')
    (tmp_path / "bin/near").write_text("near")
    (tmp_path / "go.sh").write_text("another, ")
    done = offerpack("run", "--upload=.", "--output=a", "--output=./out/seen", "bin/go.sh")
    fetched = offerpack("fetch", job_id := done.stderr.split("`")[1].split()[-1])
    assert (fetched.returncode, f"job {job_id} has left no a" in fetched.stderr) == (1, True)
    assert (tmp_path / "out/seen").read_text() == "another, near"


@pytest.mark.parametrize("typed", [b"v\xc3\xa9 ", b"v\xc3\xa9 \n", b"\xef\xbb\xbfv\xc3\xa9 \r\n"])
def test_a_secret_is_the_same_however_its_file_was_saved(
    offerpack, operator, alice, monkeypatch, typed
):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(typed)))
    assert offerpack("secret", "set", "KEY", "--user", alice.name).returncode == 0
    assert operator.read(alice.ended_job('echo "[$KEY]"', secrets=["KEY"])).decode() == "[vé ]\n"


def test_an_upload_is_only_its_owners(api, operator, alice, bob):
    digest = operator.upload_archive(io.BytesIO(tar_of(("a", b"hers"))), alice.name)
    assert operator.read(alice.ended_job("cat a", upload=digest)) == b"hers"
    with pytest.raises(ApiError, match=f"upload: {bob.name} has not uploaded it"):
        bob.job(upload=digest)
    assert bob.http.get(f"/v1/uploads/{digest}", params={"user": alice.name}).status_code == 403


@pytest.mark.parametrize(
    ("archive", "named", "cause"),
    [
        (tar_of(("../up", b"")), None, "'../up' is outside the sandbox"),
        (b"PK\x03\x04" * 300, None, "it is not a whole tar archive"),
        (tar_of(("a", b"")), b"another", "its SHA-256 is "),
    ],
    ids=["unsafe", "zip", "misnamed"],
)
def test_a_bad_upload_is_refused_and_leaves_nothing(api, archive, named, cause):
    path = f"/v1/uploads/{hashlib.sha256(named or archive).hexdigest()}"
    before = set(api.state.glob("files/upload*"))
    answer = api.http.put(path, content=archive)
    assert (answer.status_code, cause in answer.json()["error"]) == (400, True)
    assert api.http.get(path).status_code == 404
    assert set(api.state.glob("files/upload*")) == before


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"outputs": ["../x"]}, "outputs[0]: should be a path within the sandbox"),
        ({"outputs": ["/tmp/x"]}, "outputs[0]: should be a path within the sandbox"),
        ({"outputs": ["*.pt"]}, "outputs[0]: takes no pattern"),
        ({"secrets": ["A;B"]}, "secrets[0]: use letters, digits and _"),
        ({"secrets": ["ABSENT"]}, "has no secret ABSENT; give it with `offerpack secret set"),
        ({"secrets": ["A"], "env": {"A": ""}}, "secrets: A is in env too"),
        ({"grace": 301}, "grace: it may be at most 5 min, by limits.grace"),
    ],
)
def test_what_could_not_be_given_is_refused_at_submission(api, fields, cause):
    answer = api.http.post("/v1/jobs", json={"jobs": [{"command": "true", **fields}]})
    assert answer.status_code == 422
    assert cause in answer.json()["error"]


def test_a_secret_is_its_owners_and_is_never_shown(api, operator, alice, bob):
    with Client(api.url, alice.token) as hers, Client(api.url, bob.token) as his:
        hers.set_secret("KEY", "first")
        hers.set_secret("KEY", "hunter2")
        assert ([each.name for each in hers.secrets()], his.secrets()) == (["KEY"], [])
        with pytest.raises(ApiError, match=f"may not act for {alice.name}"):
            his.delete_secret("KEY", alice.name)
        with pytest.raises(ApiError, match="has no secret KEY"):
            bob.job(secrets=["KEY"])
        job_id = alice.ended_job("echo $KEY | tr a-z A-Z", secrets=["KEY"])
        assert (hers.read(job_id), his.job(job_id).secrets) == (b"HUNTER2\n", None)
        refused = alice.http.put("/v1/secrets/KEY", json={"value": "hunter2\0"})
        assert "hunter2" not in f"{hers.job(job_id)} {hers.secrets()} {refused.text} {api.log}"


def test_a_job_whose_secret_was_deleted_fails_without_running(operator, alice):
    operator.set_secret("KEY", "value", alice.name)
    gate = alice.job(constraints=[NOWHERE])
    job_id = alice.job("echo ran", secrets=["KEY"], after_any=[gate], max_attempts=3)
    operator.delete_secret("KEY", alice.name)
    operator.kill([gate])
    operator.wait([job_id], 90)
    job = operator.job(job_id)
    assert (job.reason, len(job.attempts)) == ("its secret KEY has been deleted", 1)
    assert operator.read(job_id) == b""


def test_outputs_and_exec_are_closed_to_others(api, alice, bob):
    ended, running = alice.ended_job("echo 1 >out", outputs=["out"]), alice.running_job()
    assert alice.http.get(f"/v1/jobs/{ended}/files/out").text == "1\n"
    assert bob.http.get(f"/v1/jobs/{ended}/files/out").status_code == 403
    # Here a command would run under the server's account, so not even the owner may.
    for person, cause in ((bob, f"belongs to {alice.name}"), (alice, "only the operator's")):
        with (
            Client(api.url, person.token) as client,
            pytest.raises(ApiError, match=cause),
            client.execute(running, ["true"]),
        ):
            pass
    url = f"{api.url.replace('http', 'ws')}/v1/jobs/{running}/exec?command=true"
    with pytest.raises(InvalidStatus, match="401"), connect(url, proxy=None):
        pass
