import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from placement.errors import InputError
from placement.model.devices import fit
from placement.model.resources import NOTHING, Resources
from placement.packing.table import HostTable
from tests.fixtures.packing import (
    FITNESSES,
    assert_fittest,
    draw,
    draw_devices,
    draw_gpus,
    fitness_of,
)

SEEDS = st.integers(0, 2**32)


def table_of(fitness, hosts):
    table = HostTable(fitness)
    table.grow(len(hosts))
    for row, host in enumerate(hosts):
        table.set(row, *host)
    return table


def place_and_check(rng, table, fitness, hosts, need):
    """Under a random mask and bonus. `hosts` holds (free, size), or None for no offer."""
    share = rng.choice([0.05, 0.5])
    allowed = rng.choice([None, np.array([rng.random() < share for _ in hosts], bool)])
    bonus = rng.choice([None, np.array([rng.choice([-8, 0, 0, 0.25]) for _ in hosts], float)])
    roomy = [bool(host and fit(host[0], need) is not None) for host in hosts]
    assert table.covering(need).tolist() == roomy
    scores = {
        row: fitness(*host, need) + Fraction(0 if bonus is None else bonus[row])
        for row, host in enumerate(hosts)
        if roomy[row] and (allowed is None or allowed[row])
    }
    row = table.place(need, allowed, bonus)
    assert_fittest(row, scores, nothing=-1)
    if row >= 0:
        assert table.held == fit(hosts[row][0], need)
        hosts[row] = hosts[row][0].minus(table.held), hosts[row][1]


@pytest.mark.parametrize("name", ["best-fit", "first-fit", "spread"])
@settings(max_examples=40)
@given(st.sampled_from([1, 2, 9, 150]), st.booleans(), SEEDS)
def test_every_choice_is_the_oracles_as_hosts_come_and_go(name, most_rows, shared, seed):
    rng, table, hosts = random.Random(seed), HostTable(name), []
    for step in range(40):
        if len(hosts) < most_rows and rng.random() < 0.3:
            hosts += [None] * rng.randint(1, most_rows - len(hosts))
            table.grow(len(hosts))
        for row in rng.sample(range(len(hosts)), min(len(hosts), rng.choice([0, 0, 1, 3, 150]))):
            if rng.random() < 0.2:
                hosts[row] = None
                table.clear(row)
            else:
                free = draw(rng, 12).plus(draw_devices(rng) if shared else NOTHING)
                hosts[row] = free, free.plus(rng.choice([NOTHING, draw(rng, 12)]))
                table.set(row, *hosts[row])
        need = draw(rng, 4, plain=step < 15)
        if shared and step >= 10:
            need = need._replace(gpus=draw_gpus(rng))
        place_and_check(rng, table, fitness_of(name), hosts, need)


@settings(max_examples=16)
@given(st.sampled_from([2, 9, 80]), st.booleans(), SEEDS)
def test_aligned_takes_the_host_that_loses_least_worth(rows, plain, seed):
    rng = random.Random(seed)
    sizes = [draw(rng, 30) for _ in range(rows)]
    needs = [draw(rng, 8, plain) for _ in range(50)]
    hosts = [(size, size) for size in sizes]
    table, fitness = table_of("aligned", hosts), fitness_of("aligned", needs, sizes)
    table.expect(needs)
    for need in needs:
        row = rng.randrange(rows)
        hosts[row] = sizes[row].least(draw(rng, 30)), sizes[row]
        table.set(row, *hosts[row])
        place_and_check(rng, table, fitness, hosts, need)


CPU_RICH, MEMORY_RICH = Resources.of(32, 16), Resources.of(16, 32)
CPU_HEAVY, MEMORY_HEAVY = Resources.of(4, 1), Resources.of(1, 4)


def test_aligned_sends_each_shape_to_the_host_with_that_to_spare():
    table = table_of("aligned", [(MEMORY_RICH, MEMORY_RICH), (CPU_RICH, CPU_RICH)])
    table.expect([CPU_HEAVY, MEMORY_HEAVY])
    assert [table.place(CPU_HEAVY), table.place(MEMORY_HEAVY)] == [1, 0]


def test_aligned_is_best_fit_until_it_has_seen_a_window():
    table = table_of("aligned", [(MEMORY_RICH, MEMORY_RICH), (CPU_RICH, CPU_RICH)])
    assert [table.place(CPU_HEAVY), table.place(MEMORY_HEAVY)] == [0, 0]


def test_aligned_keeps_cpus_for_the_gpus_that_need_them():
    with_gpus, plain = Resources.of(8, 8, gpus=4), Resources.of(64, 64)
    table = table_of("aligned", [(with_gpus, with_gpus), (plain, plain)])
    table.expect([Resources.of(4, 4), Resources.of(3, 3, gpus=1)])
    assert table.place(Resources.of(4, 4)) == 1


def test_aligned_follows_a_workload_that_changes():
    with_gpus, plain = Resources.of(8, 8, gpus=4), Resources.of(64, 64)
    table = table_of("aligned", [(with_gpus, with_gpus), (plain, plain)])
    table.expect([Resources.of(1, 1)] * 1000)
    assert table.place(Resources.of(1, 1)) == 0
    for _ in range(10):
        table.expect([Resources.of(3, 3, gpus=1)] * 100)
    assert table.place(Resources.of(1, 1)) == 1


@pytest.mark.parametrize("fitness", FITNESSES)
def test_a_bonus_of_one_outweighs_any_fitness(fitness):
    tight, loose = Resources.of(1, 1), Resources.of(1000, 4000)
    for favourite in (0, 1):
        table = table_of(fitness, [(tight, loose), (loose, loose)])
        table.expect([tight, CPU_HEAVY])
        assert table.place(tight, bonus=np.eye(2)[favourite]) == favourite


@pytest.mark.parametrize("fitness", ["best-fit", "first-fit", "aligned"])
def test_identical_hosts_fill_in_order(fitness):
    host, need = Resources.of(2, 2), Resources.of(1, 1)
    table = table_of(fitness, [(host, host)] * 500)
    table.expect([need])
    assert [table.place(need) for _ in range(1001)] == [*(n // 2 for n in range(1000)), -1]


def test_a_thousandth_too_much_does_not_fit_the_largest_host():
    host = Resources.of(1e12, 1e12)
    table = table_of("best-fit", [(host, host)] * 2)
    assert table.place(host.plus(Resources(mem=1))) == -1
    assert table.place(host) == 0


def test_a_read_only_mask_is_taken_and_one_of_the_wrong_length_refused():
    table = table_of("best-fit", [(CPU_RICH, CPU_RICH)] * 3)
    mask = np.array([False, False, True])
    mask.flags.writeable = False
    assert table.place(CPU_HEAVY, mask) == 2
    with pytest.raises(ValueError, match="each of the 3 rows"):
        table.place(CPU_HEAVY, mask[:2])


def test_an_unknown_fitness_is_refused():
    with pytest.raises(InputError, match="'tight' is none of best-fit"):
        HostTable("tight")


def test_a_scalar_that_no_host_has_fits_nowhere_until_one_offers_it():
    table, need = table_of("best-fit", [(CPU_RICH, CPU_RICH)] * 3), Resources.of(scalars={"tpu": 1})
    assert table.place(need) == -1
    table.set(2, CPU_RICH.plus(need), CPU_RICH.plus(need))
    assert [table.place(need), table.place(need)] == [2, -1]


@settings(max_examples=30)
@given(st.sampled_from([1, 5]), SEEDS)
def test_a_table_takes_as_many_tasks_as_it_has_slots_and_again_once_they_are_given_back(rows, seed):
    rng = random.Random(seed)
    sizes = [draw(rng, 12).plus(draw_devices(rng)) for _ in range(rows)]
    table = table_of("best-fit", [(size, size) for size in sizes])
    need = Resources(1000, gpus=draw_gpus(rng))
    slots, rounds = table.slots(need).tolist(), [[], []]
    for placed in rounds:
        while (row := table.place(need)) >= 0:
            placed.append((row, table.held))
        for row, held in placed:
            table.give_back(row, held)
    assert rounds[0] == rounds[1]
    assert slots == [sum(row == each for row, _ in rounds[0]) for each in range(rows)]


@pytest.mark.parametrize("rows", [1, 3])
def test_giving_back_to_a_row_without_an_offer_does_not_reopen_it(rows):
    table = table_of("best-fit", [(CPU_RICH, CPU_RICH)] * rows)
    row = table.place(CPU_HEAVY)
    table.clear(row)
    table.give_back(row, CPU_HEAVY)
    assert table.slots(NOTHING)[row] == 0
