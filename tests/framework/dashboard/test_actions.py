import re

import pytest
from playwright.sync_api import expect

from tests.fixtures.api import Person, http_client
from tests.fixtures.dashboard import card, go_to
from tests.fixtures.mesos import free_port


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def confirm(tab, name):
    press(tab.get_by_role("dialog"), name)
    expect(tab.get_by_role("dialog")).to_be_hidden()


@pytest.mark.slow
def test_only_its_owner_is_offered_to_kill_a_job_and_must_confirm(api, operator, alice, bob, visit):
    job = alice.running_job(name="nap")
    tab = visit(api, f"job?id={job}", bob.token)
    expect(tab.locator(".title .badge")).to_have_text("running")
    assert tab.locator("main button").count() == 0
    go_to(tab, "Hosts")
    assert tab.locator(".host button").count() == 0
    press(tab, "Sign out")

    page = visit(api, f"job?id={job}", alice.token).locator("main")
    press(page, "Kill")
    expect(tab.get_by_role("dialog")).to_contain_text(f"Kill {alice.name}'s job nap?")
    tab.keyboard.press("Enter")  # Cancel has the focus.
    expect(tab.get_by_role("dialog")).to_be_hidden()
    assert operator.job(job).state == "running"
    press(page, "Kill")
    confirm(tab, "Kill")

    expect(card(tab, "Attempts").locator(".badge")).to_have_text("killed")
    assert operator.job(job).reason == f"killed by {alice.name}"
    press(page, "Retry")
    press(tab.get_by_role("dialog"), "Retry")
    expect(tab.get_by_role("dialog")).to_contain_text("takes only the operator's jobs")


@pytest.mark.mesos
def test_an_owner_retries_and_the_operator_cordons_and_drains(mesos, start_server, visit, tmp_path):
    server = start_server("--master", mesos("cpus:1;mem:512", "cpus:1;mem:512").url)
    ann = Person(server, "ann")
    command = f"test -e {tmp_path}/mended && sleep 300"
    [job] = server.submit({"user": "ann", "command": command, "mem": 64})
    tab = visit(server, f"job?id={job}", ann.token)
    press(tab.locator("main"), "Retry")
    (tmp_path / "mended").touch()
    confirm(tab, "Retry")
    expect(card(tab, "Attempts").locator(".badge")).to_have_text(["failed", "running"])
    press(tab, "Sign out")

    visit(server, "hosts")
    hosts = tab.locator(".host")
    busy = tab.get_by_role("group", name=server.jobs()[0]["host"])
    press(busy, "Cordon")
    tab.keyboard.type("a failing fan\n")
    expect(busy).to_contain_text("Cordoned: a failing fan")
    expect(busy.get_by_role("link", name="test -e")).to_be_visible()
    press(busy, "Drain")
    confirm(tab, "Drain")
    expect(hosts.filter(has_not_text="a failing fan")).to_contain_text("test -e")
    assert [each["state"] for each in server.jobs()[0]["attempts"]][1] == "preempted"
    press(busy, "Uncordon")
    confirm(tab, "Uncordon")
    expect(hosts.locator(".badge")).to_have_count(0)


@pytest.mark.slow
def test_a_page_of_another_origin_can_do_nothing_with_a_signed_in_browser(api, alice, visit):
    job = alice.waiting_job()
    url, kill = f"{api.url}/v1/jobs/{job}", f"{api.url}/v1/jobs/kill"
    tab = visit(api)
    key = tab.evaluate("localStorage.getItem('session-key')")
    # Another port is another origin, yet its requests carry the session's cookie.
    elsewhere = f"http://127.0.0.1:{free_port()}/"
    form = f'<form method=post action="{api.url}/signin"><button name=signout value=1>Go</button>'
    tab.route(elsewhere, lambda route: route.fulfill(content_type="text/html", body=form))
    tab.goto(elsewhere)
    assert tab.evaluate("localStorage.length") == 0
    fetch = """([url, options]) => fetch(url, {...options, credentials: "include"})
        .then(() => "answered", () => "refused")"""
    headers = {"Content-Type": "application/json", "X-Session-Key": key}
    post = {"method": "POST", "headers": headers, "body": f'{{"ids": ["{job}"]}}'}
    for call in ([url, {}], [url, {"method": "DELETE"}], [kill, post]):
        assert tab.evaluate(fetch, call) == "refused"
    tab.evaluate(fetch, [kill, post | {"mode": "no-cors"}])
    with tab.expect_navigation() as sent:
        tab.get_by_role("button").click()
    assert sent.value.status == 403
    assert tab.goto(url).json()["state"] == "waiting"


def test_a_session_acts_only_with_its_own_key_and_only_as_the_page_does(api, alice, bob):
    def sign_in(browser, token):
        page = browser.post("/signin", data={"token": token}).text
        return {"X-Session-Key": re.search(r'data-key="(\w+)"', page)[1]}

    hers, his = ({"ids": [person.waiting_job()]} for person in (alice, bob))
    with http_client(api) as browser:
        earlier, key = sign_in(browser, alice.token), sign_in(browser, alice.token)

        def kill(jobs, headers):
            return browser.post("/v1/jobs/kill", json=jobs, headers=headers).status_code

        assert [kill(hers, {}), kill(hers, earlier), kill(his, key)] == [401, 401, 403]
        assert browser.put("/v1/hosts/localhost/cordon", headers=key).status_code == 403
        assert kill(hers, key) == 204
        for path in ("/", "/signin", "/signin?again"):
            assert key["X-Session-Key"] not in browser.get(path).text

        key = sign_in(browser, api.token)
        for path, body in (("/v1/tokens", {"user": "eve"}), ("/v1/jobs", {"jobs": []})):
            assert browser.post(path, json=body, headers=key).status_code == 401
