"""Teams on a real server, as an operator and their users meet them."""

import json
import signal

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.fixtures.api import Person

SETTINGS = """
[teams.lab]
[teams.vision]
parent = "lab"
members = ["ann", "both"]
guarantee.cpus = 2
"""


@pytest.fixture
def lab(start_server, tmp_path, monkeypatch, run_main):
    """The server, and a function that runs a command against it and gives its lines, squeezed."""
    (config := tmp_path / "offerpack.toml").write_text(SETTINGS)
    server = start_server("--config", config, "--set=preemption.grace=0")

    def run(words, status=0, token=None):
        monkeypatch.setenv("OFFERPACK_URL", server.url)
        monkeypatch.setenv("OFFERPACK_TOKEN", token or server.token)
        ended, printed = run_main(*words.split())
        assert ended == status, printed
        return [" ".join(line.split()) for line in (printed.out + printed.err).splitlines()]

    return server, run


def test_a_guarantee_is_lent_taken_back_and_shown_everywhere(lab, tmp_path):
    server, run = lab
    assert "founded team speech" in run("team speech --members bob,both --parent lab")
    run("submit --user bob --id b --array 4 --max-runtime 1d sleep 300")
    server.until(lambda: len(server.jobs("running")) == 4)
    assert "room borrowed: a team may take it back for its guarantee" in run("show b-0")
    assert "say which" in run("submit --user both true", 2)[0]
    assert "ann is not in a team speech" in run("submit --user ann --team speech true", 2)[0]

    run("submit --user both --team vision --no-borrow --id safe --cpus 2 sleep 300")
    server.until(lambda: "safe" in [job["id"] for job in server.jobs("running")])

    assert sorted((job["team"], job["borrowed"]) for job in server.jobs("running")) == [
        ("speech", True),
        ("speech", True),
        ("vision", False),
    ]
    assert "Team vision uses 2 cpus, all of its guarantee." in run("why safe")
    run("submit --user both --team speech --id later true")
    usage = run("usage")
    assert usage[0] == "TEAM POOL TASKS WAITING DRU GUARANTEE USED BORROWED REMEMBERED"
    assert usage[2].startswith("vision default 1 0 1.00 2 cpus 2 cpus, 128 MB -")
    assert usage[3].startswith("speech default 2 3 1.00 - 2 cpus, 256 MB 2 cpus, 256 MB")
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    samples = [(s.name, *s.labels.values(), s.value) for each in families for s in each.samples]
    assert len({sample[:-1] for sample in samples}) == len(samples)
    assert (
        "offerpack_team_resources",
        "lab",
        "borrowed",
        "default",
        "cpus",
        "speech",
        2,
    ) in samples
    rows = json.loads("".join(run("accounting --by team --json")))
    assert [(row["team"], row["parent"], row["attempts"], row["preemptions"]) for row in rows] == [
        ("lab", "", 5, 2),
        ("vision", "lab", 1, 0),
        ("speech", "lab", 4, 2),
    ]
    assert [line.split()[0] for line in run("accounting --team vision")] == ["USER", "both"]

    run("team vision --guarantee cpus=8 --pool default")
    assert "scaled down alike" in run("usage")[4]
    run("kill safe")
    server.until(lambda: server.http.get("/v1/jobs/safe").json()["attempts"][0]["ended_at"])
    run(f"export --what-if {tmp_path}/week")
    files = "{0}/jobs.csv --hosts {0}/hosts.json --config {0}/settings.toml".format(
        tmp_path / "week"
    )
    assert any(line.startswith("vision 1 ") for line in run(f"simulate {files} --capacity none"))


def test_an_operator_changes_teams_value_by_value_and_a_broken_tree_is_refused(lab, tmp_path):
    server, run = lab
    run("team vision --add amy --remove both --weight 3 --quota cpus=3,mem=1G")
    assert run("team vision --quota mem=")[1] == "vision default lab 3 2 cpus cpus 3 ann,amy -"
    for words, cause in [
        ("lab --parent vision", "a cycle: "),
        ("lab --guarantee cpus=1", "teams.lab.guarantee: 1 cpu is less than the 2 cpus of vision"),
        ("vision --guarantee gpu=1", "with one of cpus, mem, gpus"),
        ("vision --quota count=1.5", "not a valid integer"),
        ("vision --weight 0", "weight: should be greater"),
        ("vision --remove bob", "bob is not in team vision"),
        ("vision --members bob --pool default", "only amounts"),
        ("vison", "there is no team vison"),
        ("vison --reset", "did you mean vision?"),
        ("lab --reset", "nothing is set here"),
    ]:
        assert cause in run(f"team {words}", 2)[0]
    assert "operator's token" in run("team vision --add eve", 2, Person(server).token)[0]

    (tmp_path / "offerpack.toml").write_text(SETTINGS.replace("cpus = 2", "cpus = 1"))
    server.process.send_signal(signal.SIGHUP)
    server.until(lambda: "changed teams.vision.guarantee.cpus" in server.log)
    assert run("team vision")[1] == "vision default lab 3 1 cpu cpus 3 ann,amy -"
    assert run("team vision --reset")[1] == "vision default lab 1 1 cpu - ann,both -"
