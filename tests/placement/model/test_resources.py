from hypothesis import given
from hypothesis import strategies as st

from placement import Part, Resources
from placement.model.offers import carve, port_numbers
from placement.model.resources import NOTHING, total

amounts = st.integers(0, 8)
resources = st.builds(
    Resources.of, amounts, amounts, scalars=st.dictionaries(st.sampled_from("xyz"), amounts)
)


def test_amounts_are_rounded_once_to_thousandths_and_never_drift():
    assert Resources.of(0.0005, 0.1 + 0.2) == Resources(1, 300)
    assert total([Resources.of(0.1)] * 10_000) == Resources.of(1000)


@given(resources, resources)
def test_arithmetic_agrees_with_that_of_each_amount(left, right):
    names = left.amounts().keys() | right.amounts().keys()
    pairs = {name: (left.amounts().get(name, 0), right.amounts().get(name, 0)) for name in names}
    assert left.covers(right) == all(a >= b for a, b in pairs.values())
    for result, combine in ((left.plus, sum), (left.most, max), (left.least, min)):
        found = result(right).amounts()
        assert all(found.get(name, 0) == combine(pair) for name, pair in pairs.items())
    assert left.plus(right).minus(right) == left


@given(st.lists(st.tuples(resources, amounts, st.sampled_from(["", "a", "b"]))), resources, amounts)
def test_carving_takes_exactly_the_need_reserved_parts_first_and_loses_nothing(specs, wish, ports):
    parts = [
        Part(whole._replace(ports=count), ((10 * n, 10 * n + count - 1),) if count else (), name)
        for n, (whole, count, name) in enumerate(specs)
    ]
    offered = total(part.resources for part in parts)
    need = wish._replace(ports=ports).least(offered)
    taken, left = carve(parts, need)

    assert total(part.resources for part in taken) == need
    assert all(part.resources.covers(NOTHING) for part in left)
    assert sorted(port_numbers([*taken, *left])) == sorted(port_numbers(parts))
    for name in ("", "a", "b"):
        before = total(part.resources for part in parts if part.reservation == name)
        assert total(p.resources for p in (*taken, *left) if p.reservation == name) == before
    if any(part.resources.cpus for part in taken if not part.reservation):
        assert not any(part.resources.cpus for part in left if part.reservation)
