import re
from uuid import uuid4

import pytest
from fastapi.routing import iter_route_contexts

from framework.server.app import create_app
from framework.store.codec import instance_id
from tests.fixtures.api import NOWHERE, Person, http_client

OPEN = {"/health", "/signin", "/supplies/{ticket}/{name}"}
SUBMITTING = {"/v1/jobs", "/jobs", "/rawscheduler"}


@pytest.fixture(scope="module")
def routes():
    """Every method and path that the server has, whether or not OpenAPI lists it."""
    found = iter_route_contexts(create_app(None).routes)
    found = [route for route in found if route.path and not route.path.endswith("/exec")]
    return sorted({(method, route.path) for route in found for method in route.methods or ["GET"]})


def test_every_route_turns_away_a_caller_with_no_good_token(routes, stranger, alice):
    alice.http.delete(f"/v1/tokens/{alice.token_id}")
    closed = [(method, path) for method, path in routes if path not in OPEN]
    assert {"/", "/ui/hosts", "/rawscheduler", "/openapi.json"} < {path for _, path in closed}
    for method, path in [*closed, ("GET", "/no/such/route"), ("GET", "/health/../metrics")]:
        for token in (None, "Bearer wrong", f"Bearer {alice.token}", "Basic !", "Basic Og=="):
            headers = {"Authorization": token} if token else {}
            answer = stranger.request(method, re.sub("{.*?}", "x", path), headers=headers)
            assert answer.status_code == 401, (method, path, token)
    assert stranger.get("/health").json()["ready"]


def test_no_route_lets_a_user_change_or_read_what_is_anothers(routes, api, operator, alice, bob):
    secret, group = uuid4().hex, str(uuid4())
    job = alice.running_job(f"echo {secret}; sleep 300", env={"KEY": secret}, group={"id": group})
    waiting = alice.waiting_job(uris=[{"value": f"/{secret}"}])
    instance = instance_id(operator.job(job).attempts[0].task_id)
    names = {"job_id": job, "uuid": job, "group_id": group, "user": alice.name, "pool": "default"}
    names |= {"host": operator.hosts()[0].name, "token_id": alice.token_id, "path": "stdout"}
    names |= {"name": "app.js", "digest": "0" * 64}
    change = {"user": alice.name, "reason": "none"}
    cook_job = {"uuid": str(uuid4()), "command": "true", "cpus": 1, "mem": 1, "max_retries": 1}
    bodies = {
        "/v1/jobs": {"jobs": [{"command": "true", "user": alice.name}]},
        "/v1/jobs/kill": {"ids": [job]},
        "/v1/jobs/retry": {"ids": [job]},
        "/v1/jobs/states": {"ids": [job]},
        "/v1/jobs/changes": {"jobs": [{"id": job, "state": None}]},
        "/v1/jobs/{job_id}/priority": {"priority": 1},
        "/v1/tokens": {"user": alice.name},
        "/jobs": {"jobs": [cook_job]},
        "/rawscheduler": {"jobs": [cook_job]},
        "/retry": {"jobs": [job], "increment": 1},
        "/share": change | {"share": {"cpus": 1}},
        "/quota": change | {"quota": {"cpus": 1}},
    }
    uuids = {"/group": group, "/instances": instance, "/instances/{uuid}": instance}
    query = {**change, "job": job, "state": "running", "prefix": job[:8]}
    query["path"] = f"/sandboxes/{instance}/stdout"
    queries = {"/v1/jobs": {"user": alice.name}}
    queries["/stats/instances"] = {"status": "running", "start": 0, "end": 1000}
    before = operator.job(job), operator.job(waiting), operator.tokens(), operator.quotas()

    exceptions = {
        ("POST", "/v1/jobs/states"): 200,
        ("POST", "/v1/jobs/changes"): 200,
        ("DELETE", "/v1/tokens/{token_id}"): 404,
        ("POST", "/signin"): 401,
        ("GET", "/supplies/{ticket}/{name}"): 404,
        ("GET", "/v1/pods/{namespace}/{name}"): 404,
        ("GET", "/v1/secrets"): 403,
        ("GET", "/v1/uploads/{digest}"): 403,
    }
    for method, path in routes:
        names["uuid"] = uuids.get(path, job)
        url = re.sub(r"{(\w+).*?}", lambda match: names.get(match[1], "x"), path)
        body = bodies.get(path, {}) if method in ("POST", "PUT") else None
        params = queries.get(path, query | {"uuid": uuids.get(path, job)})
        answer = bob.http.request(method, url, params=params, json=body)
        assert secret not in answer.text, (method, path)
        private = method not in ("GET", "HEAD") or "/files" in path
        expected = exceptions.get((method, path), 403 if private else 200)
        assert answer.status_code == expected, (method, path)
        if path not in SUBMITTING:  # Who may submit is tested on Mesos.
            assert "embedded host" not in answer.text, (method, path)

    assert secret not in bob.http.get("/v1/jobs", params={"user": alice.name}).text
    assert before == (
        operator.job(job),
        operator.job(waiting),
        operator.tokens(),
        operator.quotas(),
    )
    assert alice.http.get(f"/v1/jobs/{job}").json()["env"] == {"KEY": secret}
    assert secret not in api.log


def test_a_user_kills_their_own_job_but_no_batch_that_holds_anothers(operator, alice, bob):
    hers, his = alice.waiting_job(), bob.waiting_job()
    assert alice.http.post("/v1/jobs/kill", json={"ids": [hers, his]}).status_code == 403
    assert operator.job(hers).state == "waiting"
    assert alice.http.delete(f"/v1/jobs/{hers}").status_code == 204
    assert operator.job(hers).reason == f"killed by {alice.name}"


def test_a_user_cannot_kill_anothers_instance(operator, alice, bob):
    job = alice.running_job()
    instance = instance_id(operator.job(job).attempts[0].task_id)
    assert bob.http.delete("/rawscheduler", params={"instance": instance}).status_code == 403
    assert operator.job(job).attempts[0].stop is None


def test_basic_names_the_owner_and_only_the_operator_may_name_another(api, stranger, alice, bob):
    def whoami(user, token):
        answer = stranger.get("/v1/whoami", auth=(user, token))
        return answer.json() if answer.is_success else answer.status_code

    assert whoami(alice.name, alice.token) == {"user": alice.name, "operator": False}
    assert whoami(bob.name, alice.token) == 403
    assert whoami(bob.name, api.token) == {"user": bob.name, "operator": True}
    assert whoami("0", api.token) == 400
    batch = {"jobs": [{"command": "true", "constraints": [NOWHERE]}]}
    [job] = stranger.post("/v1/jobs", json=batch, auth=(bob.name, api.token)).json()["ids"]
    assert bob.http.get(f"/v1/jobs/{job}").json()["user"] == bob.name


def test_the_embedded_host_takes_neither_jobs_nor_retries_from_a_user(alice):
    submitted = alice.http.post("/v1/jobs", json={"jobs": [{"command": "true"}]})
    retried = alice.http.post("/v1/jobs/retry", json={"ids": [alice.ended_job("false")]})
    assert (submitted.status_code, retried.status_code) == (403, 403)
    assert "only the operator's jobs" in submitted.json()["error"]


def test_tokens_are_kept_hashed_and_users_see_only_their_own(api, alice, bob):
    assert [token["user"] for token in alice.http.get("/v1/tokens").json()] == [alice.name]
    assert alice.token not in api.http.get("/v1/tokens").text + api.log
    for file in filter(lambda path: path.is_file(), api.state.iterdir()):
        assert alice.token.encode() not in file.read_bytes()


def test_no_path_leaves_the_sandbox(api, alice):
    job = alice.ended_job(f"ln -s {api.state}/token link; ln -s {api.state} folder")
    for path in ("link", "folder/token", "..%2F" * 12 + f"{api.state}/token", f"{api.state}/token"):
        answer = alice.http.get(f"/v1/jobs/{job}/files/{path}")
        assert answer.status_code in (400, 404), path
    for path in ("..", "/", "folder"):
        answer = alice.http.get(f"/v1/jobs/{job}/files", params={"path": path})
        assert answer.status_code in (400, 404), path


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "empty"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_a_page_of_another_origin_can_do_nothing_even_with_a_token(alice, headers):
    job = alice.waiting_job()
    for method in ("GET", "DELETE", "OPTIONS"):
        answer = alice.http.request(method, f"/v1/jobs/{job}", headers=headers)
        assert answer.status_code == 403
        assert "access-control-allow-origin" not in answer.headers


def test_a_link_from_another_site_opens_but_its_form_does_not(alice):
    navigation = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert alice.http.get("/v1/pools", headers=navigation).status_code == 200
    assert alice.http.post("/v1/jobs/kill", headers=navigation).status_code == 403


def test_a_browsers_session_only_reads_and_ends_with_its_token(routes, api, alice):
    job = alice.waiting_job()
    with http_client(api) as browser:
        assert browser.get("/", headers={"Accept": "text/html"}).headers["location"] == "/signin"
        cookie = browser.post("/signin", data={"token": alice.token}).headers["set-cookie"]
        assert "httponly" in cookie.lower()
        assert alice.token not in cookie
        assert browser.get(f"/v1/jobs/{job}").status_code == 200
        for method, path in routes:
            if method not in ("GET", "HEAD") and path not in OPEN:
                assert browser.request(method, re.sub("{.*?}", job, path)).status_code == 401, path
        alice.http.delete(f"/v1/tokens/{alice.token_id}")
        assert browser.get(f"/v1/jobs/{job}").status_code == 401


@pytest.mark.mesos
def test_on_mesos_users_run_their_own_jobs_and_root_needs_leave(mesos, start_server):
    cluster = mesos("cpus:2;mem:1024")
    server = start_server("--master", cluster.url)
    alice, bob, root = Person(server, "alice"), Person(server, "bob"), Person(server, "root")

    def submit(person, **fields):
        return person.http.post("/v1/jobs", json={"jobs": [{"command": "echo hi", **fields}]})

    assert submit(alice, id="hers", group={"id": "theirs"}, env={"A": "secret"}).status_code == 201
    assert server.cli("wait", "hers", env={"OFFERPACK_TOKEN": alice.token}).returncode == 0
    assert "hi\n" in alice.http.get("/v1/jobs/hers/files/stdout").text
    for fields, status in [
        ({"user": "alice"}, 403),
        ({"user": "root"}, 403),
        ({"image": "debian"}, 403),
        ({"id": "hers"}, 409),
        ({"group": {"id": "theirs"}}, 201),
        ({"after": ["group:absent"]}, 422),
        ({"after": ["hers"]}, 201),
    ]:
        answer = submit(bob, **fields)
        assert (answer.status_code, "secret" in answer.text) == (status, False), fields
    cook_job = {"uuid": str(uuid4()), "command": "true", "cpus": 1, "mem": 1, "max_retries": 1}
    for path in ("/jobs", "/rawscheduler"):
        batch, as_alice = {"jobs": [cook_job]}, {"X-Cook-Impersonate": "alice"}
        assert bob.http.post(path, json=batch, headers=as_alice).status_code == 403
        assert root.http.post(path, json=batch).status_code == 403
    assert "server.allow_root" in submit(root).json()["error"]
    assert submit(server, user="root", image="debian").status_code == 201

    server.args += ["--set=mesos.run_as_owner=false", "--set=mesos.user=root"]
    server.restart()
    assert "would run as root" in submit(Person(server, "alice")).json()["error"]

    server.args += ["--set=server.allow_root=true", "--set=mesos.user_images=true"]
    server.restart()
    assert submit(Person(server, "root"), image="debian").status_code == 201
