import random

import pytest

from placement.model.jobs import Job
from placement.model.resources import Resources
from placement.packing.columns import all_have, resources_of
from tests.fixtures.packing import draw

MANY = 1500


@pytest.mark.parametrize(
    "odd",
    [Resources(1, 2, 3, 4, 5), Resources(-1), Resources(2.0), Resources.of(scalars={"fpga": 1})],
)
def test_a_long_list_is_read_as_a_short_one_is_whatever_one_row_holds(odd):
    rng = random.Random(1)
    needs = [draw(rng, 99)._replace(scalars=()) for _ in range(MANY)]
    needs[-2] = odd
    amounts = resources_of([Job("j", need) for need in needs])
    assert [amounts.get(row) for row in range(amounts.rows)] == needs


@pytest.mark.parametrize("count", [2, MANY])
def test_fields_are_compared_by_value(count):
    jobs = [Job("j", Resources(), pool="AB".lower()) for _ in range(count)]
    assert all_have(jobs, "pool", "ab")
    assert not all_have([*jobs, jobs[0]._replace(pool="a")], "pool", "ab")


@pytest.mark.parametrize("stray", [None, (), ("j",), Job("j", None), Job("j", (1, 2))])
def test_what_is_no_job_raises_an_ordinary_error(stray):
    with pytest.raises((AttributeError, TypeError, ValueError)):
        resources_of([*[Job("j", Resources())] * MANY, stray])
