import json
import signal
import subprocess

import pytest

from framework.clusters.recorder import appending_to
from placement.actions import Kill
from placement.errors import InputError
from placement.events import AgentsReported
from placement.model.lifecycle import TaskState
from placement.model.offers import Part
from placement.model.resources import Resources
from placement.wire.mesos.events import read_event
from tests.fixtures.mesos import free_port
from tests.fixtures.server import OFFERPACK, wait_until


def recorded_offers(text):
    readings = [read_event(json.loads(line)["event"]) for line in text.splitlines()]
    events = [event for reading in readings for event in reading.events]
    return [offer for event in events for offer in getattr(event, "offers", ())]


def test_a_trace_shows_supply_as_if_our_own_work_were_not_there(connect, tmp_path):
    trace = tmp_path / "trace.jsonl"
    scheduler = connect(record=trace)
    scheduler.take(AgentsReported)
    scheduler.start("sleep 600", "long", Resources.of(1, 64, ports=2), env=(("A", "hunter2"),))
    short = scheduler.start("sleep 600", "short", Resources.of(2, 64, ports=1))
    scheduler.follow("short.1", until=TaskState.RUNNING)
    scheduler.offer()  # Before it ends, so that what it frees is offered apart.
    scheduler.send(Kill("short.1", short.agent_id, 0))
    scheduler.follow("short.1")
    while scheduler.offer().parts[0].resources.mem != 64_000:
        pass
    scheduler.stop()
    whole = Part(Resources.of(4, 4096, 10000, ports=100), ((31000, 31099),))
    offers = recorded_offers(trace.read_text())
    assert len(offers) >= 3
    assert {offer.parts for offer in offers} == {(whole,)}
    assert "hunter2" not in trace.read_text()


def test_a_trace_that_cannot_be_written_stops_only_the_start(tmp_path, caplog):
    folder = tmp_path / "traces"
    with pytest.raises(InputError, match="No such file"):
        appending_to(folder / "trace")
    folder.mkdir()
    write = appending_to(folder / "trace")
    folder.rename(tmp_path / "moved")
    write("lost\n")
    write("lost\n")
    folder.mkdir()
    write("kept\n")
    assert (folder / "trace").read_text() == "kept\n"
    assert caplog.text.count("has a gap") == 1


def replay(trace, cpus):
    """Simulate jobs of these sizes, each an hour long, so that they outlast the trace."""
    rows = [f"job{number},{size},512,0,3600" for number, size in enumerate(cpus)]
    jobs = trace.with_name("jobs.csv")
    jobs.write_text("\n".join(["job,cpus,mem,submit,runtime", *rows]))
    command = [*OFFERPACK, "simulate", jobs, "--offers", trace, "--json"]
    summary = json.loads(subprocess.check_output(command, cwd=trace.parent))
    return {name: summary[name] for name in ("finished", "unplaceable")}


def record(*args):
    return [*OFFERPACK, "record", *map(str, args)]


@pytest.mark.mesos
def test_record_declines_everything_and_its_trace_replays(mesos, tmp_path):
    cluster = mesos("cpus:2;cpus(batch):6;mem:1024@rack:r1", "cpus:1;mem:1024;gpus:1")
    trace = tmp_path / "trace.jsonl"
    options = "--out", trace, "--interval=100ms", "--set=mesos.roles=batch"
    with subprocess.Popen(record("--master", cluster.url, *options)) as recorder:
        try:
            wait_until(lambda: trace.exists() and trace.read_text().count('"agent0.local') > 2)
            cluster.mark_gone(1)
            wait_until(lambda: "FAILURE" in trace.read_text())
        finally:
            recorder.send_signal(signal.SIGINT)
    assert recorder.returncode == 0
    assert not cluster.frameworks()

    assert replay(trace, cpus=(8, 9)) == {"finished": 1, "unplaceable": 1}


@pytest.mark.mesos
def test_a_busy_servers_trace_replays_with_the_whole_agent(mesos, site, tmp_path):
    trace = tmp_path / "trace.jsonl"
    run = site(mesos("cpus:4;mem:4096").url, flags=["--record", trace])
    for name in ("first", "second"):
        run.submit(name, held=True)
        run.until_running(name)
    assert run.server.stop() == 0
    assert len(recorded_offers(trace.read_text())) >= 2
    assert replay(trace, cpus=(4, 4, 5)) == {"finished": 2, "unplaceable": 1}


@pytest.mark.mesos
def test_record_writes_only_the_trace_to_standard_output(mesos):
    done = subprocess.run(
        record("--master", mesos().address, "--duration=2"), capture_output=True, text=True
    )
    assert [offer.hostname for offer in recorded_offers(done.stdout)] == ["agent0.localhost"]
    assert (done.returncode, done.stderr) == (0, "offers recorded: 1, agents: 1\n")


def test_record_gives_up_on_a_master_that_is_not_there():
    command = record("--master", f"127.0.0.1:{free_port()}", "--set=mesos.call_timeout=0.1")
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.endswith("offerpack: no master took our subscription; check --master\n")
