"""That `bench` measures and reports. No speed is asserted."""

import json

import pytest
from click.testing import CliRunner

from framework.cli.benchmarking import bench
from placement.errors import InputError
from simulations.benchmarks.suite import SCRIPTS, SUITE


def run(*arguments):
    return CliRunner().invoke(bench, [*map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def broken_baselines(tmp_path):
    for script in SCRIPTS:
        (tmp_path / script).write_text("raise SystemExit('out of order')")
    return tmp_path


@pytest.mark.slow
def test_each_figure_stands_beside_its_target(shared):
    folders = "--baselines", shared / "baselines", "--data", shared / "data"
    result = run(*folders, "--repeats=1", "--json", "place-m", "constraints", "alibaba")
    speed, choices, constrained, *alibaba = json.loads(result.stdout)
    assert (speed["bound"], speed["target"], constrained["bound"]) == ("at least", 12, "at most")
    assert speed["met"] == (speed["value"] >= 12)
    assert constrained["met"] == (constrained["value"] <= 3)
    assert (choices["value"], [figure["met"] for figure in alibaba]) == (0, [True] * 4)
    assert len(result.stderr.splitlines()) == 7


@pytest.mark.slow
def test_it_runs_with_no_files_and_makes_the_choices_of_exhaustive_best_fit():
    speed, choices = json.loads(run("--repeats=1", "--json", "place-m").stdout)
    assert speed["value"] > 0
    assert choices["value"] == 0


def test_the_help_says_which_benchmarks_need_traces():
    with_data = "".join(run("--help").stdout.split()).partition("from--data:")[2].partition(".")[0]
    assert {name for name in SUITE if SUITE[name].data} == {
        *with_data.replace("and", ",").split(",")
    }


def test_the_help_names_every_benchmark():
    assert set(SUITE) <= {word.strip(".,:") for word in run("--help").stdout.split()}


def test_a_benchmark_that_fails_says_why_and_the_next_still_runs(broken_baselines):
    result = run("--baselines", broken_baselines, "place-m", "aligned")
    assert result.exit_code == 1
    assert "place-m: instances.py failed: out of order; aligned: " in result.stderr


@pytest.mark.parametrize(
    ("name", "message"),
    [("fast", "'fast' is no benchmark; choose from place-m"), ("kth", "kth: give --data")],
)
def test_a_benchmark_that_cannot_run_is_refused(broken_baselines, name, message):
    with pytest.raises(InputError, match=message):
        run("--baselines", broken_baselines, name)


def test_a_folder_without_the_baselines_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"it holds no instances\.py"):
        run("--baselines", tmp_path)
