"""Sweeps, history, preemptions and the live log, on the embedded host and on Kubernetes."""

import re

import pytest
from playwright.sync_api import expect

from tests.fixtures.dashboard import card, go_to

CLUSTERS = [
    pytest.param("embedded", marks=pytest.mark.slow),
    pytest.param("kubernetes", marks=pytest.mark.kubelet),
]


@pytest.fixture(params=CLUSTERS)
def server(request):
    """Asked for first, so that the node outlasts the server."""
    flags = request.getfixturevalue("real_node").flags() if request.param == "kubernetes" else ()
    settings = (
        "--set=rebalancer.interval=1",
        "--set=rebalancer.patience=1",
        "--set=preemption.grace=1",
    )
    return request.getfixturevalue("start_server")(*flags, *settings)


def act(tab, name):
    tab.locator("main").get_by_role("button", name=name).click()
    tab.get_by_role("dialog").get_by_role("button", name=name).click()
    expect(tab.get_by_role("dialog")).to_be_hidden()


def test_a_sweep_is_one_row_with_a_page_on_which_to_retry_and_kill_it(server, visit):
    command = "case $OFFERPACK_ARRAY_INDEX in 0) true;; 1|2) exit 3;; *) sleep 600;; esac"
    mine = ("submit", "--user=ann", "--cpus=0.1")
    server.cli(*mine, "--group=fit", "--name=seed", "--array=5%1", command)
    server.cli(*mine, "--id=reduce", "--after=fit", "true")
    server.cli(*mine, "--id=tidy", "--after-any=fit", "true")
    tab = visit(server, "jobs")
    rows = card(tab, "Jobs").locator("tbody tr")
    expect(rows).to_contain_text(["tidy", "reduce", "1 succeeded, 2 failed, 1 running, 1 waiting"])
    expect(rows).to_have_count(3)
    go_to(tab, "Overview")
    expect(tab.get_by_label("Capped").locator("strong")).to_have_text("1")
    expect(tab.get_by_label("Over quota")).to_have_count(0)

    tab.goto(f"{server.url}/#/job?id=tidy")
    expect(card(tab, "Why")).to_contain_text("It waits for 2 jobs of group fit to end")
    card(tab, "Request").get_by_role("link", name="fit").click()
    expect(card(tab, "Failures")).to_contain_text("Failed indices1-2")
    tab.get_by_role("navigation", name="state").get_by_text("failed").click()
    expect(rows.locator("td:first-child")).to_have_text(["seed [2]", "seed [1]"])

    act(tab, "Retry failures")
    expect(card(tab, "Progress")).to_contain_text("1 succeeded, 1 running, 3 waiting")
    act(tab, "Kill all")
    expect(card(tab, "Progress")).to_contain_text("1 succeeded, 4 killed")


def test_a_preemption_is_listed_and_the_use_around_it_is_charted(server, visit):
    [host] = server.until(lambda: server.http.get("/v1/hosts").json())
    half = {"cpus": host["size"]["cpus"] / 2}
    long = {"name": "long", "user": "ann", "command": "sleep 600", **half}
    server.submit(long, long)
    server.until(
        lambda: [a["state"] for j in server.jobs() for a in j["attempts"]] == ["running"] * 2
    )
    tab = visit(server, "preemptions")
    expect(card(tab, "Preemptions")).to_contain_text("No job has been preempted")

    server.submit({"id": "new", "user": "bob", "command": "sleep 600", **half})

    lost = re.compile(r"^longann\d+ \w+ of [\d.]+ cpus?, 128 MB.*bob's new.+")
    expect(card(tab, "Preemptions").locator("tbody tr")).to_have_text([lost])
    go_to(tab, "History")
    users = card(tab, "Who used it")
    expect(users.locator("[data-heading=User]")).to_have_text(["ann", "bob"])
    expect(users.locator("[data-heading='Jobs started']")).to_have_text(["2", "1"])
    chart = card(tab, "How full it was")
    expect(chart.locator(".hour")).to_have_count(24)
    expect(chart).to_contain_text(re.compile(r"% full\s+ann \d+%"))
    tab.get_by_role("link", name="Last week").click()
    expect(card(tab, "How long jobs waited").locator(".hour")).to_have_count(168)


def test_a_live_log_keeps_the_readers_place_and_draws_a_progress_bar_once(server, visit):
    # Each round is more than the page keeps.
    rounds = (
        r"while :; do n=$((n + 1)); yes $n-padding-padding-padding-padding | head -n 2500; "
        r"printf '1%%\r50%%\rround %s\r\n' $n; sleep 1; done"
    )
    server.submit({"id": "talker", "command": rounds, "cpus": 0.1})
    tab = visit(server, "job?id=talker")
    log = tab.locator(".log")
    expect(log).to_contain_text(re.compile(r"padding\nround \d+\n"))

    log.evaluate("box => box.scrollBy(0, -500)")
    expect(card(tab, "Log")).to_contain_text("Held while you read")
    held = log.evaluate("box => [box.scrollTop, box.textContent]")
    last = max(map(int, re.findall(r"(\d+)-padding", held[1])))
    for _ in range(3):
        tab.wait_for_event("response", lambda response: "/files/stdout" in response.url)
    assert log.evaluate("box => [box.scrollTop, box.textContent]") == held

    log.evaluate("box => box.scrollTo(0, 0)")
    expect(log).not_to_contain_text(re.compile(f"^{last}-padding", re.M))


@pytest.mark.slow
def test_search_finds_part_of_a_user_and_of_ones_own_commands_only(api, alice, bob, visit):
    word = f"Needle{alice.name[::-1]}"
    alice.waiting_job(f"python train.py --tag {word}", name="hers")
    bob.waiting_job(f"echo {word}", name="his")
    tab = visit(api, "jobs", alice.token)
    for text, name in ((word[2:].upper(), "hers"), (bob.name[1:], "his")):
        tab.get_by_label("Part of a name").fill(text)
        tab.keyboard.press("Enter")
        expect(card(tab, "Jobs").locator("tbody td:first-child")).to_have_text([name])
