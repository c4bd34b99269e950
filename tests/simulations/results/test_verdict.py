from dataclasses import replace

import pytest

from simulations.results.summary import summarise
from simulations.results.verdict import verdict as verdict_for
from simulations.study import Outcome
from tests.fixtures.traces import entry, simulated


def verdict(results):
    return verdict_for(results, target=300)


@pytest.fixture(scope="module")
def run():
    usual = replace(summarise(simulated([entry("a")])), finished=10, mean_wait=600, max_wait=3600)

    def make(label, hosts=1, **figures):
        return Outcome(label, replace(usual, **figures), hosts, (), None)

    return make


def test_the_choice_comes_with_its_cost(run):
    quick = run("quick", mean_wait=300, max_wait=7200, wasted_fraction=0.02)
    assert verdict([run("a"), quick, run("b", mean_wait=900)]) == [
        "Choose quick: it has the shortest mean wait, 5 min, against 10 min for a.",
        "It costs a longest wait of 2 h, against 60 min for a and b; "
        "2.0% of work lost, against 0.0% for a and b.",
    ]


def test_a_tie_is_named_and_goes_to_the_cheaper_run(run):
    choice, _ = verdict([run("large", max_wait=7200), run("small")])
    assert choice == "Choose small: it has the shortest mean wait, 10 min, in a tie with large."
    assert verdict([run("a"), run("b")]) == [
        "The runs tie: they differ in none of the main figures."
    ]


def test_the_fewest_hosts_that_meet_the_target_beat_a_shorter_wait(run):
    sizes = [run(f"hosts={n}", n, mean_wait=wait) for n, wait in ((2, 900), (11, 240), (102, 1))]
    assert verdict(sizes) == [
        "Choose hosts=11: it has the fewest hosts that meet the target of 5 min, "
        "with a mean wait of 240.0 s."
    ]


def test_hosts_that_buy_next_to_nothing_are_not_chosen(run):
    [line] = verdict([run("few", 2), run("many", 10, mean_wait=599)])
    assert line.startswith("Choose few")
    assert line.endswith("No run meets the target of 5 min.")


def test_leaving_jobs_out_does_not_win(run):
    assert verdict([run("capped", finished=7, mean_wait=1), run("whole")]) == [
        "Choose whole: it finished the most jobs, with a mean wait of 10 min.",
        "capped finished fewer jobs (7, against 10), and so cannot be best.",
    ]
