import re

import pytest
from playwright.sync_api import expect

from tests.fixtures.api import NOWHERE
from tests.fixtures.dashboard import card, go_to

pytestmark = pytest.mark.slow

SECTIONS = ("Overview", "Queue", "Hosts", "Users", "History", "Preemptions", "Jobs")


def job(job_id, user, cpus, **more):
    return {"id": job_id, "user": user, "cpus": cpus, "mem": 1024, "command": "sleep 300"} | more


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
    expect(cpus.locator(".hatched")).to_have_attribute(
        "title", "small\ncat: 1 cpu, 1 GB, backfilled"
    )
    widths = [task.bounding_box()["width"] for task in cpus.locator("a").all()]
    whole = cpus.bounding_box()["width"]
    assert [width / whole for width in widths] == pytest.approx([0.75, 0.25], abs=0.01)
    expect(card(tab, "Hosts")).to_contain_text("4 of 4")
    expect(card(tab, "Hosts").get_by_role("listitem")).to_have_text(["first", "small"])
    expect(tab.get_by_label("Running")).to_contain_text("2on 1 of 1 host")
    for state, names in (("running", ["small", "first"]), ("waiting", ["big"])):
        tab.goto(f"{server.url}/#/jobs?state={state}")
        expect(card(tab, "Jobs").locator("tbody td:first-child")).to_have_text(names)
    tab.goto(f"{server.url}/#/job?id=small")
    expect(tab.locator(".title .badge")).to_have_text(["running", "backfilled"])
    go_to(tab, "Overview")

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
    expect(tab.locator(".log")).to_have_text("oops")
    card(tab, "Log of attempt 1").get_by_role("link", name="stdout").click()
    expect(card(tab, "Log of attempt 1")).to_contain_text("Nothing on stdout")

    tab.goto(f"{api.url}/#/job?id={alice.ended_job('echo only here; false')}")
    expect(tab.locator(".log")).to_have_text("only here")
    expect(tab.get_by_role("heading", level=1)).to_have_text("echo only here; false")


def test_another_user_sees_a_job_but_not_its_command_or_log(api, alice, bob, visit):
    tab = visit(api, f"job?id={alice.ended_job('echo hunter2')}", bob.token)
    expect(card(tab, "Log")).to_contain_text(f"belongs to {alice.name}")
    assert "hunter2" not in tab.content()
    running = alice.running_job("sleep 300 # hunter2")
    go_to(tab, "Hosts")
    expect(card(tab, "Hosts")).to_contain_text(running[:8])
    assert "hunter2" not in bob.http.get("/ui/hosts").text
    assert "hunter2" in alice.http.get("/ui/hosts").text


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

    tab.get_by_label("Part of a name").fill("N1")
    alice.waiting_job(name="latest")
    expect(names.first).to_have_text("latest")
    tab.keyboard.type("0\n")

    expect(names).to_have_text(["n104", "n103", "n102", "n101", "n100", "n10"])
    tab.get_by_label("User", exact=True).fill("no one")
    tab.keyboard.press("Enter")
    expect(card(tab, "Jobs")).to_contain_text("User: use letters")
    tab.get_by_label("User", exact=True).fill(f"{alice.name} ")
    tab.keyboard.press("Enter")
    expect(names).to_have_count(6)


def test_the_keyboard_keeps_its_place_as_rows_move_and_reaches_a_task(api, alice, visit):
    alice.running_job(name="mine")
    tab = visit(api, f"jobs?user={alice.name}")
    mine = tab.get_by_role("link", name="mine")
    mine.focus()
    alice.waiting_job(name="newer")
    expect(tab.locator("tbody tr").first).to_contain_text("newer")
    expect(mine).to_be_focused()

    go_to(tab, "Hosts")
    tab.get_by_role("button", name="Drain").focus()
    tab.keyboard.press("Tab")
    expect(mine).to_be_focused()
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("heading", level=1)).to_have_text("mine")


def test_on_a_phone_the_state_and_the_end_of_a_long_name_are_in_view(api, alice, tab, visit):
    alice.waiting_job(name=f"{'pretrain-' * 12}seed-00017")
    tab.set_viewport_size({"width": 360, "height": 740})
    row = visit(api, f"jobs?user={alice.name}").locator("tbody tr")
    for part in (row.locator(".badge"), row.get_by_text("seed-00017")):
        expect(part).to_be_in_viewport(ratio=0.99)
    for section in SECTIONS:
        go_to(tab, section)
        assert tab.evaluate("document.documentElement.scrollWidth") == 360, section


def test_a_jobs_page_leads_to_its_own_pool(start_server, visit):
    server = start_server("--set=pools.night.policy=fcfs")
    server.submit(job("late", "ann", 1, pool="night"))
    tab = visit(server, "job?id=late")
    go_to(tab, "Queue")
    expect(tab.get_by_label("pool").locator("[aria-current]")).to_have_text("night")


def test_a_wrong_address_is_explained_and_leaves_a_way_on(api, visit):
    tab = visit(api, "job?id=absent")
    expect(tab.get_by_role("alert")).to_contain_text("there is no such job")
    tab.goto(f"{api.url}/#/hosts?pool=absent")
    expect(tab.locator("main")).to_have_text("Pool absent has no hosts and no jobs yet.")
    tab.get_by_role("navigation", name="pool").get_by_text("default").click()
    expect(card(tab, "Hosts")).to_contain_text("localhost")


def test_guarded_room_expected_starts_and_jobs_over_quota_are_shown(start_server, visit):
    server = start_server("--set=ranking=fifo", "--set=rebalancer.enabled=false")
    server.http.put("/v1/quotas/ann", json={"count": 1})
    first = job("first", "ann", 3, max_runtime=7200)
    server.submit(first, job("second", "ann", 1), job("big", "ben", 4, name="render"))
    tab = visit(server)
    expect(card(tab, "Guarded room").locator("tbody tr")).to_have_text(
        re.compile(r"^renderbenlocalhostuntil about .*\d\d:\d\d$")
    )
    expect(card(tab, "Hosts")).to_contain_text("Guarded for ben's render until about")
    expect(tab.get_by_label("Queued").locator("strong")).to_have_text("1")
    expect(tab.get_by_label("Over quota").locator("strong")).to_have_text("1")
    go_to(tab, "Queue")
    expect(card(tab, "Queue").locator("tbody tr")).to_contain_text(["in about 2 h"])
    expect(card(tab, "Queue")).to_contain_text("keep 1 job out of the queue")
    card(tab, "Queue").get_by_role("link", name="render").click()
    expect(card(tab, "Why")).to_contain_text("in about 2 h")


def test_a_gang_shows_its_members_on_their_gpus_and_opens_on_the_first_to_fail(
    start_server, visit, tmp_path
):
    server = start_server("--set=embedded.gpus=2")
    command = (
        "echo rank $OFFERPACK_RANK; [ $OFFERPACK_RANK = 1 ] || exec sleep 300; "
        f"until [ -e {tmp_path}/go ]; do sleep 0.1; done; exit 3"
    )
    server.submit(job("train", "ann", 1, gang=3, gpus=0.5, command=command))
    tab = visit(server, "hosts")
    host = tab.get_by_role("group", name="localhost")
    expect(host.get_by_role("listitem")).to_have_text([f"train #{rank}" for rank in range(3)])
    expect(host).to_contain_text(re.compile("gpu01 of 1gpu10.5 of 1|gpu00.5 of 1gpu11 of 1"))
    host.get_by_role("link", name="train").first.click()
    expect(card(tab, "Request")).to_contain_text("3 \N{MULTIPLICATION SIGN} 1 cpu, 1 GB, 0.5 gpus")

    (tmp_path / "go").touch()

    states = card(tab, "Attempts").locator("[data-heading=State]")
    expect(states).to_have_text(["killed", "failed first to fail", "killed"])
    expect(card(tab, "Log of member 1")).to_contain_text("rank 1")
    tab.get_by_role("link", name="Attempt 1, #2").click()
    expect(card(tab, "Log of attempt 1, member 2")).to_contain_text("rank 2")


def test_the_tree_of_teams_shows_guarantees_borrowing_and_guessed_starts(start_server, visit):
    server = start_server("--set=rebalancer.enabled=false")
    for name, team in {
        "lab": {},
        "s<i>peech": {"parent": "lab", "members": ["ann", "bob"], "guarantee": {"cpus": 2}},
        "vision": {"members": ["ann"], "guarantee": {"cpus": 6}},
    }.items():
        server.http.patch(f"/v1/teams/{name}", json=team).raise_for_status()
    server.submit(job("mine", "ann", 1, team="vision"), job("lent", "ann", 3, team="s<i>peech"))
    server.until(lambda: len(server.jobs("running")) == 2)
    server.submit(job("next", "bob", 2))
    tab = visit(server, "users")

    rows = card(tab, "Teams").locator("tbody tr")
    expect(rows.locator("td:first-child")).to_have_text(["lab", "s<i>peech", "vision"])
    cells = {
        "Guarantee": "1 cpu, scaled down from 2 cpus",
        "Using": "3 cpus, 1 GB",
        "Borrowed": "2 cpus",
        "Waiting": "1",
    }
    for heading, text in cells.items():
        expect(rows.nth(1).locator(f"[data-heading={heading}]")).to_have_text(text)
    lab, speech, _ = (
        name.bounding_box()["x"] for name in rows.locator("td:first-child span").all()
    )
    assert speech > lab
    teams = card(tab, "Usage against share").locator("[data-heading=Team]")
    expect(teams).to_have_text(["s<i>peech", "vision", "s<i>peech"])
    go_to(tab, "Queue")
    expect(card(tab, "Queue")).to_contain_text("(a guess)")
    assert "(a guess)" in server.cli("queue").stdout
    tab.goto(f"{server.url}/#/job?id=lent")
    expect(tab.locator(".title .badge")).to_have_text(["running", "borrowed"])
