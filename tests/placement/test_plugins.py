"""A user's own rules: how they are loaded, what they see, and what a broken one can do."""

import re
import sys
from pathlib import Path

import pytest

from placement.errors import InputError
from placement.plugins import ConstraintPlugin, FitnessPlugin
from tests.fixtures.cluster import Cluster, job

MANUAL = Path(__file__).parents[2] / "docs" / "constraints.md"

ODD_PLUGINS = """
from placement.plugins import ConstraintPlugin, FitnessPlugin

class Unfinished(ConstraintPlugin):
    pass

class Deaf(ConstraintPlugin):
    wakes_on = {"host add"}
    def refuse(self, job, host): ...

class Endless(FitnessPlugin):
    weight = float("inf")
    def score(self, job, host): ...
"""


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The manual's example as the module `site_rules`, with an entry point, and some bad ones."""
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    (tmp_path / "site_rules.py").write_text(example)
    (tmp_path / "odd_rules.py").write_text(ODD_PLUGINS)
    package = tmp_path / "site_rules-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: site-rules\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[offerpack.plugins]\nowned = site_rules:Owned\n")
    monkeypatch.syspath_prepend(tmp_path)


def named(*names):
    cluster = Cluster(fitness="first-fit")
    cluster.settings = cluster.settings.model_copy(update={"plugins": names})
    cluster.restart()
    return cluster


@pytest.mark.parametrize("name", ["site_rules:Owned", "owned"])
def test_the_manuals_example_works_by_its_class_and_by_its_entry_point(installed, name):
    cluster = named(name, "site_rules:NearData")
    cluster.add_host("private", 1, owner="alice")
    cluster.submit(job("b", user="bob"))
    assert "1 host: it belongs to alice" in cluster.why("b").summary
    cluster.add_host("far", 2)
    cluster.add_host("near", 3, dataset="genome")
    cluster.submit(job("a", user="alice"), job("g", labels=(("dataset", "genome"),)))
    cluster.wait(1)
    assert cluster.live() == {"a": "private", "b": "far", "g": "near"}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent", "neither module:Class nor an entry point"),
        ("absent:Rule", "No module named 'absent'"),
        ("site_rules:Absent", "has no attribute 'Absent'"),
        ("site rules:Owned", "neither module:Class nor an entry point"),
        ("collections:Counter", "neither a ConstraintPlugin nor a FitnessPlugin"),
        ("odd_rules:Unfinished", "abstract"),
        ("odd_rules:Deaf", "wakes_on must be a set of ChangeKind"),
        ("odd_rules:Endless", "weight must be a finite number"),
    ],
)
def test_a_plugin_that_cannot_be_used_stops_the_start(installed, name, cause):
    with pytest.raises(InputError, match=f"^plugins: .*{name}.*{cause}"):
        named(name)


class Refuser(ConstraintPlugin):
    def __init__(self, refuse, applies_to=lambda job: True):
        self._refuse, self.applies_to = refuse, applies_to

    def refuse(self, job, host):
        return self._refuse(job, host)


class Scorer(FitnessPlugin):
    def __init__(self, scores, weight=1):
        self._scores, self.weight = scores, weight

    def score(self, job, host):
        return self._scores[host.name]


def two_hosts(*plugins, **settings):
    """Best fit alone would choose a."""
    cluster = Cluster(plugins, fitness="best-fit", **settings)
    cluster.add_host("a", 4)
    cluster.add_host("b", 5)
    return cluster


def test_a_plugin_sees_the_tasks_placed_earlier_in_the_cycle():
    cluster = two_hosts(Refuser(lambda job, host: "busy" if host.used.cpus else None))
    cluster.submit(job("j0"), job("j1"), job("j2"))
    assert cluster.live() == {"j0": "a", "j1": "b"}
    cluster.finish("j1")
    cluster.wait(1)
    assert cluster.live() == {"j0": "a", "j2": "b"}


def test_a_plugin_is_not_asked_about_jobs_that_it_does_not_apply_to():
    cluster = two_hosts(Refuser(lambda job, host: "never", lambda job: job.id == "mine"))
    cluster.submit(job("mine"), job("other"))
    assert cluster.live() == {"other": "a"}


def test_a_plugin_that_cannot_say_whether_it_applies_is_applied():
    cluster = two_hosts(Refuser(lambda job, host: host.name == "a", lambda job: 1 / 0))
    cluster.submit(job("j"))
    assert (cluster.live(), cluster.view.counters().plugin_errors) == ({"j": "b"}, 1)


@pytest.mark.parametrize(
    ("scorers", "host"),
    [
        ([Scorer({"a": 0, "b": 0.5})], "b"),
        ([Scorer({"a": 0, "b": 0.5}, weight=0.01)], "a"),
        ([Scorer({"a": 1, "b": 1e9})], "a"),
        ([Scorer({"a": float("nan"), "b": 0.5})], "b"),
        ([Scorer({"a": 1, "b": 0}), Scorer({"a": 0, "b": 0.5}, weight=3)], "b"),
        ([Scorer({"a": 1}), Scorer({"a": 1, "b": None}), Scorer({"a": 0, "b": 0.5})], "b"),
    ],
)
def test_scores_are_bounded_weighted_and_summed_and_broken_ones_left_out(scorers, host):
    cluster = two_hosts(*scorers)
    cluster.submit(job("j"))
    assert cluster.live() == {"j": host}


def raising(broken):
    """It raises for the job `bad`, on the hosts named in `broken`."""
    return Refuser(lambda job, host: job.id == "bad" and host.name in broken and 1 / 0)


@pytest.mark.parametrize("policy", ["window", "lookahead", "fcfs"])
def test_a_plugin_that_raises_holds_up_only_that_job_and_only_while_it_does(policy):
    broken = {"a", "b"}
    cluster = two_hosts(raising(broken), policy=policy)
    cluster.submit(job("bad"), job("good"))
    cluster.wait(20)
    assert cluster.live() == {"good": "a"}
    assert not cluster.attempt("good").backfilled
    message = "Refuser raised ZeroDivisionError: division by zero"
    assert cluster.logs("error") == [("bad", message)]
    assert message in cluster.why("bad").summary
    broken.clear()
    cluster.wait(10)
    assert (set(cluster.live()), cluster.outcomes("bad")) == ({"good", "bad"}, [None])


@pytest.mark.parametrize("policy", ["window", "lookahead"])
@pytest.mark.parametrize(("broken", "host"), [("a", "b"), ("b", "a")])
def test_a_job_behind_the_head_still_gets_a_host_on_which_its_plugin_works(policy, broken, host):
    cluster = two_hosts(raising({broken}), policy=policy, ranking="fifo")
    cluster.submit(job("first", where="hostname=b"), job("head", 5), job("bad"), job("good"))
    assert (cluster.live()["bad"], set(cluster.live())) == (host, {"first", "bad", "good"})
    assert [job_id for job_id, _ in cluster.logs("error")] == ["bad"]


def test_a_plugin_that_exits_is_reported_like_one_that_raises():
    cluster = two_hosts(Refuser(lambda job, host: sys.exit(3)))
    cluster.submit(job("bad"))
    assert cluster.logs("error") == [("bad", "Refuser raised SystemExit: 3")]
