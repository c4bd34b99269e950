import re

import pytest
from playwright.sync_api import expect

from tests.fixtures.api import NOWHERE
from tests.fixtures.mesos import free_port

pytestmark = pytest.mark.slow

SECTIONS = ("Overview", "Queue", "Hosts", "Users", "Jobs")


def card(tab, title):
    return tab.get_by_role("region", name=title, exact=True)


def go_to(tab, section):
    tab.get_by_role("navigation", name="pages").get_by_text(section).click()
    expect(tab).to_have_title(f"{section} · offerpack")


def job(name, user, cpus):
    return {"id": name, "user": user, "cpus": cpus, "mem": 1024, "command": "sleep 300"}


def test_the_overview_follows_a_blocked_head_and_a_backfilled_job_live(start_server, visit):
    server = start_server("--set=ranking=fifo", "--set=rebalancer.enabled=false")
    server.http.put("/v1/shares/ann", json={"cpus": 2})
    tab = visit(server)
    head, queue = card(tab, "Head of the queue"), card(tab, "Queue")
    expect(head).to_contain_text("No job is waiting")

    server.submit(job("first", "ann", 3), job("big", "ben", 3), job("small", "cat", 1))

    expect(head).to_contain_text("Waits for 3 cpus and 1 GB on one host")
    expect(head).to_contain_text("1 host: needs 3 cpus, most free is 0 cpus")
    expect(queue.locator("tbody tr")).to_have_text(
        [re.compile("^1bigben.*head$"), re.compile("^2smallcat.*backfilled localhost$")]
    )
    expect(card(tab, "Usage against share").locator("tbody tr").first).to_contain_text("ann150%")
    expect(
        card(tab, "Window").get_by_role("img", name=re.compile(r"is \d{1,3} of"))
    ).to_be_visible()
    expect(tab.locator(".chart .backfills")).to_have_attribute("d", re.compile("^M"))
    cpus = card(tab, "Hosts").locator(".packing").first
    expect(cpus.locator(".hatched")).to_have_attribute("title", "cat: 1 cpu, 1 GB, backfilled")
    widths = [task.bounding_box()["width"] for task in cpus.locator("a").all()]
    whole = cpus.bounding_box()["width"]
    assert [width / whole for width in widths] == pytest.approx([0.75, 0.25], abs=0.01)

    server.http.delete("/v1/jobs/first")

    expect(queue).to_contain_text("The queue is empty")
    expect(cpus.locator("a:not(.hatched)")).to_have_count(2)
    expect(card(tab, "Window").get_by_role("img")).to_have_accessible_name(
        "The window is 1000 of 1000"
    )


def test_a_job_page_shows_attempts_and_a_growing_log_to_its_owner(api, alice, visit, tmp_path):
    script = (
        f"cd {tmp_path}; mkdir tried || {{ echo one; until [ -e go ]; do sleep 0.1; done; "
        r"printf '\033[31mtwo\n'; exit 0; }; echo oops >&2; exit 3"
    )
    job_id = alice.job(script, max_attempts=2, name="twice")
    tab = visit(api, f"job?id={job_id[:8]}", alice.token)
    expect(tab.get_by_role("heading", level=1)).to_have_text("twice")
    expect(tab.locator(".log")).to_have_text("one")

    (tmp_path / "go").touch()

    expect(tab.locator(".log")).to_have_text("one two")
    expect(card(tab, "Why")).to_contain_text("It succeeded")
    expect(card(tab, "Attempts").locator(".badge")).to_have_text(["failed", "finished"])
    tab.get_by_role("link", name="Attempt 1").click()
    card(tab, "Log of attempt 1").get_by_role("link", name="stderr").click()
    expect(tab.locator(".log")).to_have_text("oops")


def test_another_user_sees_a_job_but_not_its_command_or_log(api, alice, bob, visit):
    tab = visit(api, f"job?id={alice.ended_job('echo hunter2')}", bob.token)
    expect(card(tab, "Log")).to_contain_text(f"belongs to {alice.name}")
    assert "hunter2" not in tab.content()


def test_users_text_stays_text_and_nothing_is_fetched_from_outside(api, alice, tab, visit):
    text = '<img src="/planted"><b id="planted">'
    ended = alice.ended_job(f"echo '{text}'", name=text, labels={"<b>": text})
    waiting = alice.job(name=text, constraints=[{"attribute": "rack", "values": [text]}])
    fetched = []
    tab.on("request", lambda request: fetched.append(request.url))
    visit(api)
    for section in SECTIONS:
        go_to(tab, section)
    expect(card(tab, "Jobs")).to_contain_text(text)
    for job_id, title in ((ended, "Log"), (waiting, "Why")):
        tab.get_by_label("Go to job id").fill(job_id)
        tab.keyboard.press("Enter")
        expect(card(tab, title)).to_contain_text(text)
        assert tab.locator("#planted").count() == 0
    assert [url for url in fetched if not url.startswith(api.url) or "planted" in url] == []


def test_jobs_are_filtered_and_paged_and_typing_outlasts_a_refresh(api, alice, visit):
    for start in range(0, 105, 35):
        spec = {"command": "true", "user": alice.name, "constraints": [NOWHERE]}
        api.submit(*(spec | {"name": f"n{number}"} for number in range(start, start + 35)))
    tab = visit(api, f"jobs?user={alice.name}")
    names = card(tab, "Jobs").locator("tbody td:first-child")
    expect(names).to_have_count(100)
    tab.get_by_role("link", name="Older").click()
    expect(names).to_have_text(["n4", "n3", "n2", "n1", "n0"])
    tab.get_by_role("link", name="Newest").click()
    expect(names).to_have_count(100)

    tab.get_by_label("Name").fill("n10")
    alice.waiting_job(name="latest")
    expect(names.first).to_have_text("latest")
    tab.keyboard.type("*\n")

    expect(names).to_have_text(["n104", "n103", "n102", "n101", "n100", "n10"])


def test_a_wrong_address_is_explained_and_leaves_a_way_on(api, visit):
    tab = visit(api, "job?id=absent")
    expect(tab.get_by_role("alert")).to_contain_text("there is no such job")
    tab.goto(f"{api.url}/#/hosts?pool=absent")
    expect(tab.locator("main")).to_have_text("Pool absent has no hosts and no jobs yet.")
    tab.get_by_role("navigation", name="pool").get_by_text("default").click()
    expect(card(tab, "Hosts")).to_contain_text("localhost")


def test_a_session_needs_a_good_token_and_ends_by_signing_out_or_revoking(api, alice, tab, visit):
    tab.goto(api.url)
    tab.get_by_label("Token").fill("wrong")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("alert")).to_contain_text("unknown or revoked")

    visit(api, token=alice.token).get_by_role("button", name="Sign out").click()
    expect(tab).to_have_title("Sign in · offerpack")

    visit(api, token=alice.token)
    alice.http.delete(f"/v1/tokens/{alice.token_id}")
    expect(tab).to_have_title("Sign in · offerpack")


def test_a_page_of_another_origin_gets_nothing_from_a_signed_in_browser(api, alice, visit):
    url = f"{api.url}/v1/jobs/{alice.waiting_job()}"
    tab = visit(api)
    # Another port is another origin, yet its requests carry the session's cookie.
    elsewhere = f"http://127.0.0.1:{free_port()}/"
    form = f'<form method=post action="{api.url}/signin"><button name=signout value=1>Go</button>'
    tab.route(elsewhere, lambda route: route.fulfill(content_type="text/html", body=form))
    tab.goto(elsewhere)
    fetch = """([url, method]) =>
        fetch(url, {method, credentials: "include"}).then(() => "answered", () => "refused")"""
    assert [tab.evaluate(fetch, [url, method]) for method in ("GET", "DELETE")] == ["refused"] * 2
    with tab.expect_navigation() as sent:
        tab.get_by_role("button").click()
    assert sent.value.status == 403
    assert tab.goto(url).json()["state"] == "waiting"


def test_it_says_when_the_server_is_away_and_carries_on_once_it_is_back(start_server, visit):
    server = start_server(f"--port={free_port()}")
    tab = visit(server, "hosts")
    server.stop()
    expect(tab.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(card(tab, "Hosts")).to_contain_text("localhost")
    server.start()
    expect(tab.get_by_role("alert")).to_be_hidden()
    expect(tab).to_have_title("Hosts · offerpack")
