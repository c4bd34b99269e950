"""The page when the server, the cluster or the session is away."""

import signal
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.fixtures.api import NOWHERE, Person, http_client
from tests.fixtures.dashboard import card, go_to
from tests.fixtures.mesos import free_port

pytestmark = pytest.mark.slow

SIGN_IN = "Sign in · offerpack"


def test_a_session_needs_a_good_token_and_says_why_it_ended(api, alice, tab, visit):
    alert = tab.get_by_role("alert")
    tab.goto(api.url)
    tab.get_by_label("Token").fill("wrong")
    tab.keyboard.press("Enter")
    expect(alert).to_contain_text("unknown or revoked")

    visit(api, token=alice.token)
    [cookie] = tab.context.cookies()
    tab.get_by_role("button", name="Sign out").click()
    expect(tab).to_have_title(SIGN_IN)
    expect(alert).to_be_hidden()
    tab.context.add_cookies([cookie])
    tab.goto(api.url)
    expect(alert).to_contain_text("was signed out")

    visit(api, f"job?id={alice.waiting_job()}", alice.token).evaluate("localStorage.clear()")
    for place in (tab.locator("main"), tab.get_by_role("dialog")):
        place.get_by_role("button", name="Kill").click()
    expect(alert).to_contain_text("lost the key")
    tab.get_by_label("Token").fill(alice.token)
    tab.keyboard.press("Enter")
    expect(tab).to_have_title("Job · offerpack")

    alice.http.delete(f"/v1/tokens/{alice.token_id}")
    expect(alert).to_contain_text("revoked or replaced")


def test_the_page_says_when_the_server_hangs_or_is_away_and_then_carries_on(start_server, visit):
    server = start_server(f"--port={free_port()}")
    server.submit({"id": "stuck", "command": "true", "constraints": [NOWHERE]})
    tab = visit(server, "job?id=stuck")
    alert = tab.get_by_role("alert")
    expect(card(tab, "Why")).to_be_visible()
    server.process.send_signal(signal.SIGSTOP)
    expect(alert).to_contain_text("is not answering. This is how things stood at")
    server.kill()
    expect(alert).to_contain_text("cannot be reached")
    expect(card(tab, "Request")).to_contain_text("stuck")

    server.start()
    expect(alert).to_be_hidden()
    for place in (tab.locator("main"), tab.get_by_role("dialog")):
        place.get_by_role("button", name="Kill").click()
    expect(tab.locator(".title .badge")).to_have_text("killed")

    server.stop()
    with closing(sqlite3.connect(server.state / "offerpack.db")) as db, db:
        db.execute(
            "UPDATE entries SET value = json_set(value, '$.expires_at', 1) WHERE kind = 'session'"
        )
    server.start()
    expect(alert).to_contain_text("Your session ended after 12 hours")


def test_every_page_keeps_in_view_that_the_master_is_away(start_server, visit):
    server = start_server(f"--master=http://127.0.0.1:{free_port()}", wait=False)
    server.until(lambda: server.http.get("/v1/pools").is_success)
    server.submit(*[{"command": "true"}] * 60)
    tab = visit(server)
    for section in ("Overview", "Queue", "Hosts", "Users", "Jobs"):
        go_to(tab, section)
        expect(tab.get_by_role("alert")).to_contain_text("Scheduling is held up: not connected")
    tab.locator("tbody tr").last.scroll_into_view_if_needed()
    expect(tab.get_by_role("navigation", name="pages")).not_to_be_in_viewport()
    expect(tab.get_by_role("alert")).to_be_in_viewport()


def test_a_jobs_page_does_not_wait_for_its_log(api, alice, tab, visit):
    job = alice.running_job("echo at last; sleep 300")
    held = []
    tab.route("**/files/*", lambda route: held.append(route))
    visit(api, f"job?id={job}")
    expect(card(tab, "Log")).to_contain_text("Reading the log")
    alice.http.delete(f"/v1/jobs/{job}")
    expect(card(tab, "Attempts").locator(".badge")).to_have_text("killed")
    [request] = held
    request.continue_()
    expect(tab.locator(".log")).to_have_text("at last")


def test_a_session_outlasts_a_takeover(postgres, start_server):
    arguments = "--db", postgres.new_database(), f"--master=http://127.0.0.1:{free_port()}"
    leader = start_server(*arguments, wait=False)
    leader.until(lambda: leader.http.get("/v1/pools").is_success)
    standby = start_server(*arguments, wait=False)
    balancer = {"Host": "offerpack.example"}
    with http_client(leader, headers=balancer) as browser:
        answer = browser.post("/signin", data={"token": Person(leader, "ann").token})
    cookie = {"Cookie": answer.headers["set-cookie"].partition(";")[0]}
    with http_client(standby, headers=balancer | cookie) as browser:
        waiting = browser.get("/signin")
        assert (waiting.status_code, waiting.headers["refresh"]) == (503, "2; url=/")
        leader.stop()
        standby.until(lambda: standby.http.get("/v1/pools").is_success)
        assert browser.get("/signin").headers["location"] == "/"
        assert browser.get("/v1/whoami").json()["user"] == "ann"
