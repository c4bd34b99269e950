import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from placement.errors import InputError
from placement.model.resources import NOTHING, Resources
from placement.packing.shapes import typical_shapes
from placement.packing.table import HostTable

RULES = ["best-fit", "first-fit", "spread"]


def fill(free, size, need):
    """The mean of cpu and memory fill after placing. What a host has none of counts as full."""
    return sum(1 - Fraction(free[r] - need[r], size[r] or 1) for r in (0, 1)) / 2


def oracle(fitness, hosts, need, allowed=None, bonus=None):
    """The rule in plain words and exact fractions. `hosts` holds (free, size), or None."""
    scores = {}
    for row, host in enumerate(hosts):
        if host and host[0].covers(need) and (allowed is None or allowed[row]):
            filled = fill(*host, need)
            score = {"best-fit": filled, "first-fit": 0, "spread": 1 - filled}[fitness]
            scores[row] = score + Fraction(0 if bonus is None else bonus[row])
    return max(scores, key=scores.get, default=-1)


def table_of(fitness, hosts):
    table = HostTable(fitness)
    table.grow(len(hosts))
    for row, host in enumerate(hosts):
        table.set(row, *host)
    return table


def draw(rng, most):
    """Few distinct amounts, so that ties and exact fits are common."""
    extras = [rng.choice([0, 0, 0, rng.randint(0, most)]) for _ in range(5)]
    named = {"fpga": extras[3], "licence": extras[4]}
    return Resources.of(rng.randint(0, most), rng.randint(0, most), *extras[:3], named)


@settings(max_examples=120)
@given(st.sampled_from(RULES), st.sampled_from([1, 2, 9, 150]), st.integers(0, 2**32))
def test_every_choice_is_the_oracles_as_hosts_come_and_go(fitness, most_rows, seed):
    rng, table, hosts = random.Random(seed), HostTable(fitness), []
    for _ in range(40):
        if len(hosts) < most_rows and rng.random() < 0.3:
            hosts += [None] * rng.randint(1, most_rows - len(hosts))
            table.grow(len(hosts))
        for row in rng.sample(range(len(hosts)), min(len(hosts), rng.choice([0, 0, 1, 3, 150]))):
            if rng.random() < 0.2:
                hosts[row] = None
                table.clear(row)
            else:
                free = draw(rng, 12)
                hosts[row] = free, free.plus(rng.choice([NOTHING, draw(rng, 12)]))
                table.set(row, *hosts[row])
        need, share = draw(rng, 4), rng.choice([0.05, 0.5])
        allowed = rng.choice([None, np.array([rng.random() < share for _ in hosts], bool)])
        bonus = rng.choice([None, np.array([rng.choice([-8, 0, 0, 0.25]) for _ in hosts], float)])
        assert table.covering(need).tolist() == [bool(h and h[0].covers(need)) for h in hosts]
        row = table.place(need, allowed, bonus)
        assert row == oracle(fitness, hosts, need, allowed, bonus)
        if row >= 0:
            hosts[row] = hosts[row][0].minus(need), hosts[row][1]


def aligned_cost(shapes, free, size, need):
    """The worth that the job takes from the host, for each unit of its volume; then best fit."""
    lost = 0
    for rates in shapes.yields.tolist():
        work, scarcest = min((free[r] * rate, r) for r, rate in enumerate(rates) if rate)
        lost += need[scarcest] * rates[scarcest] if work else 0
    volume = shapes.unit @ need[:5]
    return (lost / volume if volume else 0) + 0.07 * (1 - fill(free, size, need))


@settings(max_examples=15)
@given(st.integers(0, 2**32))
def test_aligned_takes_the_host_that_loses_least_worth(seed):
    rng = random.Random(seed)
    sizes = [draw(rng, 30)._replace(scalars=()) for _ in range(40)]
    needs = [draw(rng, 8)._replace(scalars=()) for _ in range(50)]
    free, table = list(sizes), table_of("aligned", [(size, size) for size in sizes])
    shapes = typical_shapes(*(np.array([r[:5] for r in rows]).T for rows in (needs, sizes)))
    table.expect(needs)
    for need in needs:
        rows = [row for row in range(40) if free[row].covers(need)]
        costs = {row: aligned_cost(shapes, free[row], sizes[row], need) for row in rows}
        row = table.place(need)
        assert (row >= 0) == bool(costs)
        if costs:
            assert costs[row] == pytest.approx(min(costs.values()), abs=1e-9)
            free[row] = free[row].minus(need)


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


@pytest.mark.parametrize("fitness", [*RULES, "aligned"])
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
