"""From the settings, over HTTP, to where jobs run."""

import csv
import json
import socket
import subprocess
import sys
from random import Random

import pytest

from framework.extenders.client import ask_blocking
from placement.wire.extenders import encode_request, node_list
from tests.fixtures.extenders import VERBS, extender_call
from tests.fixtures.traces import entry, host, simulated

HOSTS = [host("open"), host("anns", owner="ann"), host("bobs", owner="bob")]


def run(jobs, hosts, *extenders, **options):
    settings = {"extenders": extenders, "queue": {"backoff": 3600, "max_backoff": 3600}}
    return simulated(jobs, hosts, settings, ask_extender=ask_blocking, **options)


def placements(finished):
    return {stint.job.id: stint.attempt.host for stint in finished.stints}


def test_with_5000_hosts_names_alone_are_a_tenth_the_size_and_place_alike(
    start_example_extender, saved
):
    random = Random(1)
    owners = [{}, {"owner": "ann"}, {"owner": "bob"}]
    hosts = [
        host(f"agent-{n:04}.example.org", random.randint(2, 64), **random.choice(owners))
        for n in range(5000)
    ]
    jobs = [entry(f"{user}{n}", cpus=n, user=user) for user in ("ann", "cat") for n in (1, 2)]
    nodes = saved(json.dumps(node_list(hosts))).as_uri()
    placed, sizes = {}, {}
    for names_only in (False, True):
        url = start_example_extender(*["--nodes", nodes] * names_only)
        settings = {"node_cache_capable": names_only, "http_timeout": 120}
        extender = {"url_prefix": url, **VERBS, **settings}
        placed[names_only] = placements(run(jobs, hosts, extender, instant=True, validate=False))
        sizes[names_only] = len(encode_request(extender_call(hosts=hosts, **settings)))
    assert sizes[True] <= sizes[False] / 10
    assert placed[True] == placed[False]
    owner = {each.name: each.values("owner") for each in hosts}
    assert [owner[placed[True][job.job.id]] for job in jobs] == [("ann",), ("ann",), (), ()]


def test_the_example_keeps_hosts_for_their_owners_in_the_simulator(start_example_extender, saved):
    hosts = saved("host,cpus,mem,owner\nopen,4,1G,\nanns,8,1G,ann\n")
    rows = "a,ann,0,9,1,1\nb,bob,0,9,1,1\nbig,bob,0,9,8,1\n"
    jobs = saved(f"job,user,submit,runtime,cpus,mem\n{rows}")
    verbs = "".join(f'{key} = "{verb}"\n' for key, verb in VERBS.items())
    config = saved(f'[[extenders]]\nurl_prefix = "{start_example_extender()}"\n{verbs}')
    out = config.with_suffix(".out")
    arguments = ["simulate", jobs, "--hosts", hosts, "--config", config, "--out", out]
    subprocess.run([sys.executable, "-m", "framework.cli", *arguments], check=True)
    attempts = csv.DictReader((out / "attempts.csv").read_text().splitlines())
    assert {row["job"]: row["host"] for row in attempts} == {"a": "anns", "b": "open"}
    assert "another user owns it" in (out / "unplaceable.csv").read_text()


@pytest.mark.parametrize("names_only", [False, True])
@pytest.mark.parametrize(("attributes", "preempted"), [({}, True), ({"owner": "ann"}, False)])
def test_the_example_lets_nothing_be_preempted_on_an_owned_host(
    start_example_extender, saved, names_only, attributes, preempted
):
    hosts = [host(**attributes)]
    url = start_example_extender("--nodes", saved(json.dumps(node_list(hosts))).as_uri())
    sizes = {"first": (0, 100, 3), "head": (1, 10, 4), "backfilled": (2, 500, 1)}
    jobs = [entry(name, *size, user="ann") for name, size in sizes.items()]
    settings = {
        "extenders": [{"url_prefix": url, **VERBS, "node_cache_capable": names_only}],
        "window": {"scaleback": 1},
        "ranking": "fifo",
    }
    finished = simulated(jobs, hosts, settings, ask_extender=ask_blocking, instant=True)
    assert (finished.counters.extender_errors, finished.unplaceable) == (0, {})
    assert len(finished.records["backfilled"].attempts) == 1 + preempted


def test_the_example_says_when_it_has_no_node_list(start_example_extender):
    answer = ask_blocking(extender_call(url=start_example_extender(), node_cache_capable=True))
    assert "--nodes" in answer.error


@pytest.mark.slow
def test_the_example_fills_its_cache_from_a_running_server(start_server, start_example_extender):
    with socket.socket() as reserved:  # Each of the two must know the other's address.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        keys = f'url_prefix="http://127.0.0.1:{port}", filter_verb="filter"'
        server = start_server(f"--set=extenders=[{{{keys}, node_cache_capable=true}}]")
        [job_id] = server.submit({"command": "true"})
        server.until(lambda: "cannot be reached" in server.cli("why", job_id).stdout)
        start_example_extender("--nodes", f"{server.url}/v1/nodes", port=port, token=server.token)
    assert server.cli("wait", job_id).returncode == 0


@pytest.mark.parametrize(("weights", "winner"), [((1, 3), "bobs"), ((3, 1), "anns")])
def test_the_heavier_extender_wins(start_extender, weights, winner):
    extenders = [
        {
            "url_prefix": start_extender(lambda _, name=name: [{"Host": name, "Score": 10}]).url,
            "prioritize_verb": "prioritize",
            "weight": weight,
        }
        for name, weight in zip(("anns", "bobs"), weights, strict=True)
    ]
    assert placements(run([entry("job")], HOSTS, *extenders)) == {"job": winner}


@pytest.mark.parametrize("ignorable", [False, True])
def test_a_broken_extender_stops_only_the_jobs_that_it_manages_unless_ignorable(
    start_extender, ignorable
):
    server = start_extender(lambda _: {"Error": "no licence server"})
    extender = {
        "url_prefix": server.url,
        "filter_verb": "filter",
        "ignorable": ignorable,
        "managed_resources": [{"name": "nvidia.com/gpu"}],
    }
    finished = run([entry("gpu", gpus=1), entry("plain")], [host(gpus=1)], extender)
    assert {json.loads(each.body)["Pod"]["metadata"]["name"] for each in server.received} == {"gpu"}
    assert set(placements(finished)) == ({"gpu", "plain"} if ignorable else {"plain"})
    assert ignorable or "no licence server" in finished.unplaceable["gpu"]
