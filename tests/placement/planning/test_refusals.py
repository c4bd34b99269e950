import pytest

from placement.model.resources import Resources
from placement.planning.refusals import Refusals


@pytest.mark.parametrize(
    ("terms", "need", "ends_at", "ruled_out"),
    [
        ("same", Resources.of(2, 200), 50, True),
        ("same", Resources.of(3, 200, gpus=1), 60, True),
        ("same", Resources.of(3, 199), 60, False),
        ("same", Resources.of(3, 300), 49, False),
        ("other", Resources.of(3, 300), 60, False),
    ],
)
def test_a_refusal_covers_as_much_for_as_long_on_the_same_terms(terms, need, ends_at, ruled_out):
    refusals = Refusals()
    refusals.add("same", Resources.of(2, 200), 50)
    refusals.add("same", Resources.of(9, 1), 10)
    assert refusals.rule_out(terms, need, ends_at) == ruled_out


def test_a_refused_part_of_a_gpu_covers_larger_parts_but_no_whole_gpu():
    refusals = Refusals()
    refusals.add("same", Resources.of(gpus=0.5), 50)
    assert refusals.rule_out("same", Resources.of(gpus=0.75), 50)
    assert not refusals.rule_out("same", Resources.of(gpus=1), 50)
