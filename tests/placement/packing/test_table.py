import random
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from placement.errors import InputError
from placement.model.devices import as_offered, fit, numbers, with_devices
from placement.model.resources import NOTHING, Resources
from placement.packing import table as table_module
from placement.packing.table import HostTable
from tests.fixtures.packing import (
    FITNESSES,
    assert_fittest,
    draw,
    draw_devices,
    draw_gpus,
    fitness_of,
    holdings,
)

SEEDS = st.integers(0, 2**32)


@pytest.fixture(params=["listed", "compiled", "changing over"], scope="module")
def either_way(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "compiled":
            patch.setattr(table_module, "_MOST_LISTED", 0)
        elif request.param == "changing over":
            patch.setattr(table_module, "_ROWS_PER_CALL", 0)
            patch.setattr(table_module, "_ROWS_PER_LOAD", 40)
        yield


def table_of(fitness, hosts):
    table = HostTable(fitness)
    table.grow(len(hosts))
    for row, host in enumerate(hosts):
        table.set(row, *host)
    return table


def place_and_check(rng, table, fitness, hosts, need, aligned=False):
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
        assert table.held in (
            holdings(hosts[row][0], need) if aligned else [fit(hosts[row][0], need)]
        )
        hosts[row] = hosts[row][0].minus(table.held), hosts[row][1]


@pytest.mark.parametrize("name", ["best-fit", "first-fit", "spread"])
@pytest.mark.usefixtures("either_way")
@settings(max_examples=15)
@given(st.sampled_from([1, 2, 9, 9, 150]), st.booleans(), SEEDS)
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
@given(st.sampled_from([2, 9, 80]), st.booleans(), st.booleans(), SEEDS)
def test_aligned_takes_the_host_that_loses_least_worth(rows, plain, with_parts, seed):
    rng = random.Random(seed)
    sizes = [draw(rng, 30) for _ in range(rows)]
    needs = [draw(rng, 8, plain) for _ in range(50)]
    if with_parts:
        sizes = [size.plus(draw_devices(rng)) for size in sizes]
        needs = [need._replace(gpus=draw_gpus(rng)) for need in needs]
    hosts = [(size, size) for size in sizes]
    table, fitness = table_of("aligned", hosts), fitness_of("aligned", needs, sizes)
    table.expect(needs)
    for need in needs:
        row = rng.randrange(rows)
        fewer = as_offered(sizes[row]).least(draw(rng, 30).plus(draw_devices(rng)))
        hosts[row] = with_devices(fewer), sizes[row]
        table.set(row, *hosts[row])
        place_and_check(rng, table, fitness, hosts, need, aligned=True)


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


@pytest.mark.usefixtures("either_way")
def test_a_thousandth_too_much_does_not_fit_the_largest_host():
    host = Resources.of(1e12, 1e12)
    table = table_of("best-fit", [(host, host)] * 2)
    assert table.place(host.plus(Resources(mem=1))) == -1
    assert table.place(host) == 0


@pytest.mark.usefixtures("either_way")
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


@pytest.mark.usefixtures("either_way")
def test_a_scalar_that_no_host_has_fits_nowhere_until_one_offers_it():
    table, need = table_of("best-fit", [(CPU_RICH, CPU_RICH)] * 3), Resources.of(scalars={"tpu": 1})
    assert table.place(need) == -1
    table.set(2, CPU_RICH.plus(need), CPU_RICH.plus(need))
    assert [table.place(need), table.place(need)] == [2, -1]


@pytest.mark.usefixtures("either_way")
@settings(max_examples=15)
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


@given(st.sampled_from([5, 300]), SEEDS)
@settings(max_examples=30)
def test_a_need_has_room_somewhere_just_if_one_of_the_roomiest_covers_it(rows, seed):
    rng = random.Random(seed)
    free = [Resources(rng.randrange(20), rng.randrange(20)) for _ in range(rows)]
    table = table_of("best-fit", [(each, each) for each in free])
    kept = rng.sample(range(rows), rng.randrange(6))
    for row in set(range(rows)).difference(kept):
        table.clear(row)
    rooms = [Resources(cpus, mem) for cpus, mem, _ in table.roomiest()]
    for need in (Resources(cpus, mem) for cpus in range(21) for mem in range(21)):
        assert any(room.covers(need) for room in rooms) == any(free[r].covers(need) for r in kept)


@pytest.mark.parametrize("rows", [1, 300])
def test_giving_back_to_a_row_without_an_offer_does_not_reopen_it(rows):
    table = table_of("best-fit", [(CPU_RICH, CPU_RICH)] * rows)
    row = table.place(CPU_HEAVY)
    table.clear(row)
    table.give_back(row, CPU_HEAVY)
    assert table.slots(NOTHING)[row] == 0


def test_a_small_cluster_is_packed_without_loading_numba():
    program = (
        "import sys; from placement import *; one = Resources.of(1, 1); "
        "print(pack([Host('a', one), Host('b', one)], [Job('j', one)]).assignments, "
        "'numba' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program], text=True) == "{'j': 'a'} False\n"
    )


def shared(cpus, *devices):
    scalars = {f"gpu{number}": free for number, free in enumerate(devices)}
    return with_devices(Resources.of(cpus, 1000, scalars=scalars))


def test_aligned_leaves_a_remainder_that_the_coming_parts_can_use():
    """The tightest device would be left with 0.4, which is too little for nearly every job."""
    hosts = [shared(64, 0.7, 0.9), shared(64, 0.7)]
    table = table_of("aligned", [(each, each) for each in hosts])
    table.expect([Resources.of(1, 1, gpus=0.6)] * 50 + [Resources.of(1, 1, gpus=0.3)])
    assert table.place(Resources.of(1, 1, gpus=0.3)) == 0
    assert numbers(table.held) == (1,)


def test_aligned_does_not_take_the_cpus_that_would_feed_the_other_gpus():
    hosts = [shared(16, 1, 1, 1, 1), shared(64, 1, 1, 1, 1)]
    table = table_of("aligned", [(each, each) for each in hosts])
    table.expect([Resources.of(4, 1, gpus=1)] * 50)
    assert table.place(Resources.of(12, 1, gpus=1)) == 1
    assert table.place(Resources.of(4, 1, gpus=1)) == 1
