import json

import pytest

from framework.addresses import is_allowed
from tests.fixtures.server import wait_until


def answering(*statuses, headers=b""):
    """With each status in turn, and then always with the last."""
    left = list(statuses)

    def answer(_):
        status = left.pop(0) if left[1:] else left[0]
        return [b"HTTP/1.1 %d X\r\n%bContent-Length: 0\r\n\r\n" % (status, headers)]

    return answer


def allowing(hook):
    return f'--set=notify.allow=["{hook.url}/hooks"]'


def test_an_address_is_allowed_only_at_or_below_one_that_is_listed():
    allowed = ["https://chat.example/hooks/a", "http://ci.example:8080"]
    for url in ("CHAT.example:443/hooks/a", "chat.example/hooks/a/b?c=1"):
        assert is_allowed(f"https://{url}", allowed)
    assert is_allowed("http://ci.example:8080/any", allowed)
    for url in (
        "/hooks/ab",
        "/hooks/a/../b",
        "/hooks/a/%2e%2e/b",
        ".other.example/hooks/a",
        ":444/hooks/a",
        "/?/hooks/a",
    ):
        assert not is_allowed(f"https://chat.example{url}", allowed)
    assert not is_allowed("http://chat.example/hooks/a", allowed)
    for url in (
        "https://chat.example/hooks/a/%2e%2e%2fb",
        "https://chat.example@a.example",
        "file:/a",
    ):
        with pytest.raises(ValueError, match=r"must not hold|write it as"):
            is_allowed(url, allowed)


def test_by_default_no_address_is_allowed(offerpack, operator, alice, start_extender):
    done = offerpack("submit", "--user", alice.name, "--notify", start_extender(dict).url, "true")
    assert done.returncode == 2 and "notify.allow" in done.stderr
    assert not list(operator.jobs(user=alice.name))


@pytest.mark.slow
def test_a_job_and_a_whole_group_are_each_told_once(start_server, start_extender, tmp_path):
    hook = start_extender(answering(200), raw=True)
    server = start_server(allowing(hook))
    gate = f"until [ -e {tmp_path}/go ]; do sleep 0.1; done"
    last = f"[ $OFFERPACK_ARRAY_INDEX != 2 ] || {{ {gate}; false; }}"
    server.cli("submit", "--id=fit", "--array=3", "--notify", f"{hook.url}/hooks/group", last)
    server.cli("wait", "fit-0", "fit-1")
    server.submit(
        {"id": "one", "user": "ann", "command": "true", "notify": f"{hook.url}/hooks/job"}
    )
    wait_until(lambda: hook.received)
    (tmp_path / "go").touch()
    wait_until(lambda: hook.received[1:])
    server.cli("retry", "--group=fit")
    wait_until(lambda: hook.received[2:])

    assert [post.path for post in hook.received] == ["/hooks/job", "/hooks/group", "/hooks/group"]
    job, group, _ = (json.loads(post.body) for post in hook.received)
    assert (job["job"], job["text"]) == ("one", "Job one of ann has ended: succeeded")
    assert (group["group"], group["states"]) == ("fit", {"succeeded": 2, "failed": 1})
    token = server.http.post("/v1/tokens", json={"user": "bob"}).json()["secret"]
    seen = server.http.get("/v1/jobs/one", headers={"Authorization": f"Bearer {token}"})
    assert seen.json()["notify"] is None


@pytest.mark.slow
def test_a_post_is_owed_through_a_restart_and_follows_no_redirect(start_server, start_extender):
    elsewhere = start_extender(answering(200), raw=True)
    moved = b"Location: %b\r\n" % elsewhere.url.encode()
    hook = start_extender(answering(307, 200, headers=moved), raw=True)
    server = start_server(allowing(hook))
    server.submit({"command": "true", "notify": f"{hook.url}/hooks/hunter2"})
    server.until(lambda: "it answered 307" in server.log)
    server.kill()
    server.start()
    wait_until(lambda: hook.received[1:])
    assert not elsewhere.received and "hunter2" not in server.log
